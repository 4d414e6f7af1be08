"""Finds a problem that a variant can compute, where the kernel's defaults are not one."""

from collections.abc import Mapping
from typing import Any

from gputool.devices.protocol import DeviceInfo
from gputool.devices.suitability import variant_obstacle
from gputool.probes.plan.sizes import SizeChooser
from gputool.spec.model import Configuration, Variant
from gputool.spec.planning import unmet_requirement
from gputool.spec.problem import Problem
from gputool.spec.request import Request, every_problem


def suited(problem: Problem, variant: Variant, device: Mapping[str, Any]) -> Problem:
    """For a variant that needs special shapes, the nearest of them to the problem's sizes."""
    if not unmet_requirement(problem, variant, device):
        return problem
    first = Configuration(variant.name, variant.first_values)
    return SizeChooser(problem, first, device, 0, constrained=False).nearest({})


def first_suited(request: Request, variant: Variant, device: DeviceInfo) -> Problem | str:
    """With the first dtype and options that the variant takes, or why it takes none."""
    reasons = []
    for base in every_problem(request.spec, request.dtype, request.options):
        problem = base.resized(request.problems[0].sizes)
        if device.runs(variant.language.name) and not request.has_sizes:
            problem = suited(problem, variant, device.facts)
        if not (obstacle := variant_obstacle(problem, variant, device)):
            return problem
        reasons.append(obstacle)
    return reasons[0]
