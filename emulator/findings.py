"""Puts the engine's findings into words."""

from collections.abc import Sequence
from dataclasses import dataclass

from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Action, Kind, Layout
from gputool.emulator.kernel import Kernel
from gputool.emulator.memory import AddressSpace, Allocation
from gputool.emulator.ptx.addresses import split
from gputool.emulator.ptx.externals import readable
from gputool.source.line_marks import Line

_VERBS = {Action.READS: "reads", Action.WRITES: "writes", Action.UPDATES: "atomically updates"}
_PAST = {Action.READS: "read", Action.WRITES: "wrote", Action.UPDATES: "atomically updated"}
_PLAIN = {
    Kind.BARRIER_AFTER_EXIT: "some threads of the block have exited before the barrier at {here}",
    Kind.DIVERGENT_BARRIER: "divergent barrier: {thread} waits at {here}, and others of its block "
    "at {there}. All must reach the same __syncthreads()",
    Kind.OWN_LANE_MISSING: "bad mask at {here}: {thread} is not in its own mask, {mask}",
    Kind.PARTIAL_WARP: "a whole warp must run {here}, but only the lanes {mask} are left",
    Kind.BAD_INDEX: "out of bounds at {here}: {thread} uses the index {number}, which is outside "
    "the length that the array is declared with",
    Kind.BAD_SHIFT: "a shift by {number} at {here}, which C++ leaves undefined",
    Kind.ENDLESS_LOOP: "deadlock: {thread} loops at {here}, and nothing is left that could end it",
    Kind.OUT_OF_TIME: "{thread} was still running at {here} when its time was up",
    Kind.ASSERTION: "the assertion at {here} fails in {thread}",
    Kind.TRAP: "{thread} traps at {here}",
    Kind.TOO_DEEP: "the call at {here} recurses too deeply, or goes through a pointer that the "
    "emulator cannot follow",
    Kind.EXHAUSTED: "the launch has more blocks or barriers than the emulator can follow",
}


@dataclass(frozen=True)
class Finding:
    kind: Kind
    line: Line
    # The other access of a race, or the other barrier.
    other_line: Line | None
    message: str
    # Whether it could change a result, and whether it also was not allowed.
    is_harmful: bool
    is_fault: bool
    # For one that is about a value: whether that was in memory, and not in a variable.
    is_in_memory: bool


@dataclass(frozen=True)
class Narrator:
    """Knows what the numbers in one launch's findings stand for."""

    kernel: Kernel
    memory: AddressSpace
    grid: Sequence[int]
    block: Sequence[int]
    dynamic_bytes: int

    def tell(self, found: abi.Finding) -> Finding:
        kind, lines = Kind(found.kind), self.kernel.lines
        other = lines[found.other_line] if kind in (Kind.RACE, Kind.DIVERGENT_BARRIER) else None
        facts = (found.is_harmful, found.is_fault, bool(found.address))
        return Finding(kind, lines[found.line], other, self._message(kind, found), *facts)

    def _message(self, kind: Kind, found: abi.Finding) -> str:
        here, there = self._at(found.line), self._at(found.other_line)
        thread, verb = self._thread(found.thread, found.block), _VERBS[Action(found.action)]
        place, extent = self._place(found.address, found.size)
        used = f"The value is used at {there}" if found.other_line else "The value is not used"
        match kind:
            case Kind.OUT_OF_BOUNDS:
                unused = "" if found.is_harmful and not found.other_line else f". {used}"
                return f"out of bounds at {here}: {thread} {verb} {place}{extent}{unused}"
            case Kind.MISALIGNED:
                offset = f"{found.address % found.size} past a multiple of {found.size}"
                access = f"{thread} {verb} {found.size} bytes at {place}"
                return f"misaligned at {here}: {access}, whose address is {offset}"
            case Kind.INPUT_WRITTEN:
                return f"{thread} writes {place} at {here}, and that is an input"
            case Kind.UNINITIALISED:
                what = place if found.address else "a local variable, or a function's result,"
                used = used if found.other_line or not found.is_harmful else "It uses the value"
                return (
                    f"uninitialised at {here}: {thread} reads {what} before it has a value. {used}"
                )
            case Kind.PENDING_COPY:
                early = "before its cp.async has been waited for"
                return f"uninitialised at {here}: {thread} reads {place} {early}. {used}"
            case Kind.RACE:
                return self._race(found, f"{thread} {verb} {place} at {here}", there)
            case Kind.ABSENT_LANE:
                mask, lane = divmod(found.address, 256)
                why = (
                    "has exited, or is past the block's end"
                    if mask >> lane & 1
                    else f"is not in the mask {mask:#010x}"
                )
                return (
                    f"bad mask at {here}: {thread} shuffles from lane {lane}, which {why}. {used}"
                )
            case Kind.DEADLOCK:
                mask_text = f" for the lanes {found.address:#010x}" if found.address else ""
                others = f", but {self._thread(found.other_thread, None)} waits at {there}"
                others = others if found.other_line else ""
                return f"deadlock: {thread} waits at {here}{mask_text}{others}"
        number = found.address - (found.address >> 63 << 64)
        mask_text = f"{found.address:#010x}"
        return _PLAIN[kind].format(
            here=here, there=there, thread=thread, number=number, mask=mask_text
        )

    def _race(self, found: abi.Finding, opening: str, there: str) -> str:
        is_near = found.other_block == found.block
        other = self._thread(found.other_thread, None if is_near else found.other_block)
        remedy = (
            "__syncwarp()" if found.other_thread // 32 == found.thread // 32 else "__syncthreads()"
        )
        remedy = remedy if is_near else "__threadfence() and atomic"
        earlier = f"{other} {_PAST[Action(found.other_action)]} it at {there}"
        return f"{opening}, and {earlier}, with no {remedy} between them"

    def _at(self, index: int) -> str:
        return str(self.kernel.lines[index]) if index else "an unknown line"

    def _thread(self, thread: int, block: int | None) -> str:
        description = f"thread {_coordinates(thread, self.block)}"
        return (
            description
            if block is None
            else f"{description} of block {_coordinates(block, self.grid)}"
        )

    def _place(self, address: int, size: int) -> tuple[str, str]:
        """What is there, and how large that is."""
        window, index, offset = split(address)
        if allocation := self.memory.holder_of(address):
            return _place_in(allocation, offset, size)
        if freed := self.memory.name_at(address):
            return f"byte {offset} of {freed}", ", which was freed"
        if window == Layout.SHARED_WINDOW and 0 <= index < len(self.kernel.shared.variables):
            name, _, nbytes = self.kernel.shared.variables[index]
            room = self.dynamic_bytes if nbytes is None else nbytes
            key = " by `shared_memory`" if nbytes is None else ""
            return f"byte {offset} of shared {readable(name)}", f", which has {room:,} bytes{key}"
        if window == Layout.LOCAL_WINDOW:
            return "local memory", " outside its variables"
        return f"the address {address:#x}", ", which is in no array"


def _place_in(allocation: Allocation, offset: int, size: int) -> tuple[str, str]:
    name, itemsize, nbytes = allocation.name, allocation.itemsize, allocation.data.size
    if itemsize == 1:
        return f"byte {offset} of {name}", f", which has {nbytes:,} bytes"
    first, count, length = offset // itemsize, size // itemsize, nbytes // itemsize
    index = f"{first}:{first + count}" if count > 1 else first
    elements = "element" if length == 1 else "elements"
    return f"{name}[{index}]", f", and {name} has {length:,} {elements}"


def _coordinates(index: int, extents: Sequence[int]) -> str:
    places = []
    for extent in extents:
        index, place = divmod(index, extent)
        places.append(str(place))
    return places[0] if len(places) == 1 else f"({', '.join(places)})"
