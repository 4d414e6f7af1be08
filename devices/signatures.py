"""Checks that a kernel takes the arguments that its `kernel.yaml` lists.

A mismatch would otherwise show as garbage or a crash, far from its cause.
"""

from collections.abc import Iterable

from gputool.devices.status import KernelFault, Status
from gputool.messages.errors import unknown
from gputool.spec.plan import Array, Formal


def missing_entry(entry: str, present: Iterable[str]) -> KernelFault:
    return KernelFault(Status.MISMATCHED, f"entry: {unknown('entry point', entry, present)}")


def mismatch(problem: str) -> KernelFault:
    return KernelFault(Status.MISMATCHED, f"arguments: {problem}. Make the two agree.")


def check_order(names: list[str], listed: list[str], declared: str) -> None:
    if names != listed and sorted(names) == sorted(listed):
        raise mismatch(f"they are listed as {', '.join(listed)}, but the order is {declared}")


def check_symbol_room(formal: Formal, array: Array, room: int) -> None:
    if room < array.nbytes:
        needed = f"{formal} of shape {list(array.shape)} has {array.nbytes} bytes"
        raise mismatch(f"{needed}, but the source's has {room}. A size may need a `max`")
