"""What a kernel's instructions can do, which decides what the engine must keep track of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from gputool.emulator.engine.abi import Action, Flag, Flow, Space
from gputool.emulator.ptx.code import Instruction

ALL_LANES = 2**32 - 1
WIDEST_GRANULE = 4


@dataclass(frozen=True)
class Traits:
    has_strong_accesses: bool
    # Whether one thread can release what another acquires.
    has_signals: bool
    # Whether it can order some threads of a block, or of a warp, and not the rest.
    orders_partly: bool
    # Whether one block could wait for another.
    polls: bool
    reads_active_mask: bool
    # No write to that memory is narrower than this.
    shared_granule_bits: int
    global_granule_bits: int


def traits_of(code: Sequence[Instruction]) -> Traits:
    accesses = [instruction for instruction in code if instruction.action is not None]
    watching = list(filter(_sees_others, accesses))
    releases = any(instruction.flags & Flag.RELEASES.value for instruction in code)
    has_signals = releases and bool(watching)
    writes = [access for access in accesses if access.action is not Action.READS]
    return Traits(
        has_strong_accesses=any(map(_is_strong, accesses)),
        has_signals=has_signals,
        orders_partly=has_signals or any(map(_may_join_only_some, code)),
        polls=any(_space(access) != Space.SHARED for access in watching),
        reads_active_mask=any(instruction.handler == "active_lanes" for instruction in code),
        shared_granule_bits=_granule_bits([w for w in writes if _space(w) != Space.GLOBAL]),
        global_granule_bits=_granule_bits([w for w in writes if _space(w) != Space.SHARED]),
    )


def _space(access: Instruction) -> object:
    return access.details.get("space", Space.GENERIC)


def _is_strong(access: Instruction) -> bool:
    return bool(access.flags & (Flag.VOLATILE | Flag.ATOMIC))


def _sees_others(access: Instruction) -> bool:
    if access.action is Action.READS:
        return _is_strong(access)
    return bool(access.flags & Flag.RESULT_IS_USED)


def _may_join_only_some(instruction: Instruction) -> bool:
    if instruction.flow is Flow.BARRIER:
        _, threads, *_ = instruction.slots
        return threads.value != 0 or bool(instruction.flags & Flag.ONLY_ARRIVES)
    return instruction.handler == "sync_warp" and instruction.slots[0].value != ALL_LANES


def _granule_bits(writes: Sequence[Instruction]) -> int:
    widths = (
        cast(int, write.details["size"]) * cast(int, write.details.get("count", 1))
        for write in writes
    )
    return min([WIDEST_GRANULE, *widths]).bit_length() - 1
