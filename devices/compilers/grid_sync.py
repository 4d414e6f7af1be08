"""Tells from a kernel's PTX whether it syncs its grid, and so needs a cooperative launch."""

import re

from gputool.devices.status import KernelFault, Status
from gputool.spec.plan import Launch

# The driver gives a cooperative launch its barrier through these registers.
ON_A_CARD = re.compile(r"%envreg[12]\b")
# The barrier in the emulator's cooperative_groups.h.
ON_THE_EMULATOR = re.compile(r"__grid_arrivals")


def syncing_functions(ptx: str, sign: re.Pattern[str]) -> set[str]:
    """Those that have the sign, and those that call them."""
    if not sign.search(ptx):
        return set()
    starts = [found.start() for found in re.finditer(r"\.(?:entry|func)\b", ptx)]
    bodies = {}
    for start, end in zip(starts, [*starts[1:], len(ptx)], strict=True):
        if found := re.match(r"\.\w+\s*(?:\([^)]*\))?\s*([\w$]+)[^{;]*\{", ptx[start:end]):
            # Variables may be declared after its closing brace.
            bodies[found[1]] = ptx[start + found.end() : end].rpartition("\n}")[0]
    syncing, count = {name for name, body in bodies.items() if sign.search(body)}, 0
    while count < len(syncing):
        count = len(syncing)
        syncing |= {name for name in bodies if syncing & {*re.findall(r"[\w$]+", bodies[name])}}
    return syncing


def check_cooperative(launch: Launch, syncs_grid: bool) -> None:
    if syncs_grid and launch.cooperative is False:
        problem = f"{launch.entry} syncs its grid, which traps unless the launch is cooperative"
        raise KernelFault(Status.LAUNCH_FAILED, f"{problem}. Remove `cooperative: false`.")
