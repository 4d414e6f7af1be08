"""What a kernel's instructions can do, which decides what the engine must keep track of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from gputool.emulator.engine.abi import Action, Flag, Flow, Space
from gputool.emulator.ptx.code import Instruction

ALL_LANES = 2**32 - 1
WIDEST_GRANULE = 4
# The engine's handlers that start asynchronous work or wait for it, and others that need clocks.
_ASYNCHRONOUS = """load_bulk store_bulk store_asynchronously wait_for_bulk_groups
    multiply_in_warpgroup wait_for_products multiply_in_tensor_memory commit_tensor_products
    allocate_tensor_memory free_tensor_memory"""
_OF_MBARRIERS = "initialise_mbarrier arrive_at_mbarrier test_mbarrier"


@dataclass(frozen=True)
class Traits:
    has_strong_accesses: bool
    # Whether one thread can release what another acquires.
    has_signals: bool
    has_asynchronous_work: bool
    # Whether barriers alone cannot tell what comes before what.
    has_clocks: bool
    # Whether it can order some threads of a block, or of a warp, and not the rest.
    orders_partly: bool
    # Whether one block could wait for another.
    polls: bool
    reads_active_mask: bool
    # No write to that memory is narrower than this.
    shared_granule_bits: int
    global_granule_bits: int


def traits_of(code: Sequence[Instruction], has_ranks: bool) -> Traits:
    accesses = [instruction for instruction in code if instruction.action is not None]
    watching = list(filter(_sees_others, accesses))
    releases = any(instruction.flags & Flag.RELEASES.value for instruction in code)
    has_signals = releases and bool(watching)
    writes = [access for access in accesses if access.action is not Action.READS]
    handlers = {instruction.handler for instruction in code}
    has_asynchronous_work = not handlers.isdisjoint(_ASYNCHRONOUS.split())
    has_mbarriers = not handlers.isdisjoint(_OF_MBARRIERS.split())
    orders_by_clocks = has_signals or has_asynchronous_work or has_mbarriers or has_ranks
    to_global = [write for write in writes if _space(write) != Space.SHARED]
    return Traits(
        has_strong_accesses=any(map(_is_strong, accesses)),
        has_signals=has_signals,
        has_asynchronous_work=has_asynchronous_work,
        has_clocks=orders_by_clocks or "wait_for_dependencies" in handlers,
        orders_partly=orders_by_clocks or any(map(_may_join_only_some, code)),
        polls=any(_space(access) != Space.SHARED for access in watching),
        reads_active_mask=any(instruction.handler == "active_lanes" for instruction in code),
        shared_granule_bits=_granule_bits([w for w in writes if _space(w) != Space.GLOBAL]),
        # The edge of a tensor can cut a row of a box after any element.
        global_granule_bits=0 if "store_bulk" in handlers else _granule_bits(to_global),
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
        cast(int, write.details.get("size", 2)) * cast(int, write.details.get("count") or 1)
        for write in writes
    )
    return min([WIDEST_GRANULE, *widths]).bit_length() - 1
