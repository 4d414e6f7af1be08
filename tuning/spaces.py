"""Finds the spaces that a sweep searches."""

from gputool.devices.protocol import DeviceInfo
from gputool.devices.suitability import default_of, preferred_variants, variant_obstacle
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem
from gputool.spec.request import Request
from gputool.spec.space import EmptySpace, Space

# By the default of each.
Spaces = dict[Configuration, Space]


def find_spaces(problem: Problem, device: DeviceInfo, request: Request) -> tuple[Spaces, list[str]]:
    """The space of each variant to search, and why others were left out."""
    spaces, notes, chosen, fixed = {}, [], request.variant, request.parameters
    preferred = request.variants if chosen else preferred_variants(problem, device)
    empty = None
    for variant in request.variants:
        if obstacle := variant_obstacle(problem, variant, device):
            is_news = device.runs(variant.language.name) and device.kind in variant.suits
            if is_news or chosen or not preferred:
                notes.append(f"The variant {variant.name} was left out: {obstacle}.")
        elif variant in preferred and set(fixed) <= set(variant.parameters):
            space = Space(problem, variant, device.facts, fixed)
            try:
                spaces[default_of(space, problem, device)] = space
            except EmptySpace as error:
                notes.append(f"The variant {variant.name} was left out: {error}")
                empty = error
    if empty and not spaces:
        raise empty
    return spaces, notes
