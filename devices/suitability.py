"""Which of a kernel's variants and configurations a device can and should run."""

import contextlib
import itertools

from gputool.devices.capacity import check_plan, check_types
from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import KernelFault
from gputool.messages.errors import DeviceError, UsageError
from gputool.spec.model import Configuration, Variant
from gputool.spec.planning import make_plan, unmet_requirement
from gputool.spec.problem import Problem
from gputool.spec.space import EmptySpace, Space


def variant_obstacle(problem: Problem, variant: Variant, device: DeviceInfo) -> str | None:
    """Why this variant cannot compute this problem on this device."""
    if not device.runs(variant.language.name):
        return f"{device.id} cannot run {variant.language} source"
    if condition := unmet_requirement(problem, variant, device.facts):
        return f"it requires {condition}"
    return None


def fits(problem: Problem, configuration: Configuration, device: DeviceInfo) -> bool:
    try:
        check_plan(make_plan(problem, configuration, device.facts), device)
    except (UsageError, KernelFault):
        return False
    return True


def default_of(space: Space, problem: Problem, device: DeviceInfo) -> Configuration:
    """The first values, or the nearest to them that are valid and, if any is, fit the device."""
    nearest = (space.configuration_at(point) for point in space.outwards_from_default())
    first = next(nearest)
    with contextlib.suppress(KernelFault):
        check_types((array.dtype for array in problem.arrays), device)
        candidates = itertools.chain([first], nearest)
        return next(
            (candidate for candidate in candidates if fits(problem, candidate, device)), first
        )
    return first


def default_configuration(
    problem: Problem, device: DeviceInfo, variant_name: str | None = None
) -> Configuration:
    """That of the first variant that suits the device and can run on it."""
    try:
        check_types((array.dtype for array in problem.arrays), device)
    except KernelFault as lack:
        raise DeviceError(f"{problem} cannot run: {lack}.") from None
    named = [problem.spec.variant(variant_name)] if variant_name else []
    reasons = [
        variant_obstacle(problem, v, device) for v in named or problem.spec.variants.values()
    ]
    for variant in named or preferred_variants(problem, device):
        if variant_obstacle(problem, variant, device):
            continue
        try:
            found = default_of(Space(problem, variant, device.facts), problem, device)
            if fits(problem, found, device):
                return found
            reasons.append(f"{variant.name} is past the device's limits")
        except EmptySpace as error:
            reasons.append(str(error).removesuffix("."))
    because = "; ".join(dict.fromkeys(filter(None, reasons)))
    what = f"{problem}, as the variant {variant_name}," if variant_name else problem
    raise UsageError(f"No configuration of {what} can run on {device}: {because}.")


def preferred_variants(problem: Problem, device: DeviceInfo) -> list[Variant]:
    """Those that suit this kind of device or, failing that, any that run on it."""
    variants = problem.spec.variants.values()
    usable = [variant for variant in variants if not variant_obstacle(problem, variant, device)]
    return [variant for variant in usable if device.kind in variant.suits] or usable
