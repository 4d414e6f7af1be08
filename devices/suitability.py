"""Which of a kernel's variants a device can and should run."""

from gputool.devices.protocol import DeviceInfo
from gputool.spec.model import Variant
from gputool.spec.planning import unmet_requirement
from gputool.spec.problem import Problem


def variant_obstacle(problem: Problem, variant: Variant, device: DeviceInfo) -> str | None:
    """Why this variant cannot compute this problem on this device."""
    if not device.runs(variant.language):
        return f"{device.id} cannot run {variant.language} source"
    if condition := unmet_requirement(problem, variant, device.facts):
        return f"it requires {condition}"
    return None


def preferred_variants(problem: Problem, device: DeviceInfo) -> list[Variant]:
    """Those that suit this kind of device or, failing that, any that run on it."""
    variants = problem.spec.variants.values()
    usable = [variant for variant in variants if not variant_obstacle(problem, variant, device)]
    return [variant for variant in usable if device.kind in variant.suits] or usable
