"""Puts the engine's findings into words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gputool.emulator import causes
from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Action, Cause, Gap, Kind, Layout
from gputool.emulator.kernel import Kernel
from gputool.emulator.memory import AddressSpace, Allocation
from gputool.emulator.ptx.addresses import TENSOR_MEMORY, split
from gputool.emulator.ptx.externals import readable
from gputool.source.line_marks import Line

VERBS = {Action.READS: "reads", Action.WRITES: "writes", Action.UPDATES: "atomically updates"}
PAST = {Action.READS: "read", Action.WRITES: "wrote", Action.UPDATES: "atomically updated"}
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
    Kind.EXHAUSTED: "the launch has more blocks, barriers or atomics than the emulator can follow",
    Kind.BAD_COPY_SIZE: "bad copy at {here}: {thread} gives cp.async a source size of {number}, "
    "which is more than it copies. The PTX ISA leaves that undefined",
}
# What ends the message of a race between blocks.
_GAPS = {
    Gap.NOT_HANDED_OVER: "and nothing orders the two. That thread must arrive at a barrier or an "
    "mbarrier after its access, and this one must wait for that. Check each wait's parity",
    Gap.NO_CLUSTER_BARRIER: "with no cluster.sync() or mbarrier between them",
    Gap.NO_SIGNAL: "with no __threadfence() and atomic between them",
    Gap.NO_RELEASE: "with no __threadfence() between that and the signal that its block then gave",
    Gap.OUTSIDE_RELEASE: "and the fence and signal of its block do not cover that. The access "
    "needs a __threadfence() after it, and a __syncthreads() before another thread signals",
    Gap.NARROW_SCOPE: "and one of the two has the scope of a block, such as atomicAdd_block or "
    ".cta. Between blocks, both need the scope of the device",
    Gap.ONLY_VOLATILE: "and volatile neither orders them nor makes them atomic. Use an atomic, "
    "or a __threadfence() on each side of a signal",
}
_TRITONS_GAPS = {
    Gap.NARROW_SCOPE: 'and one of the two has scope="cta". Between programs, both need "gpu"',
    **dict.fromkeys(
        (Gap.NO_SIGNAL, Gap.NO_RELEASE, Gap.OUTSIDE_RELEASE),
        "and nothing orders them. That takes a tl.debug_barrier() and an atomic whose `sem` "
        'releases, and then one whose `sem` acquires, both with scope="gpu"',
    ),
}
_FENCES_OF_LOCKS = {
    Gap.LOCK_OF_BLOCK: "__threadfence_block()",
    Gap.LOCK_OF_DEVICE: "__threadfence()",
}
_WITH_OTHER_ACCESS = (
    Kind.RACE,
    Kind.NO_ACQUIRE,
    Kind.UNFENCED_VOLATILE,
    Kind.STALE_READ,
    Kind.HIDDEN_RACE,
)


@dataclass(frozen=True)
class Finding:
    kind: Kind
    line: Line
    # Those that called it, and those of a race's other access or of the other barrier.
    other_lines: Sequence[Line]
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
    runs_tiles: bool
    # For an allocation's index, what this kernel calls it.
    names: Mapping[int, str] = field(default_factory=dict)

    def tell(self, found: abi.Finding) -> Finding:
        kind, site = Kind(found.kind), self.kernel.sites[found.line]
        others = site.callers
        if kind in (*_WITH_OTHER_ACCESS, Kind.DIVERGENT_BARRIER) or (
            found.cause and found.other_line
        ):
            others += self.kernel.sites[found.other_line].lines
        facts = (found.is_harmful, found.is_fault, self._is_in_memory(found))
        return Finding(kind, site.line, others, self._message(kind, found), *facts)

    def _is_in_memory(self, found: abi.Finding) -> bool:
        return bool(found.address) and split(found.address)[0] != Layout.LOCAL_WINDOW

    def _message(self, kind: Kind, found: abi.Finding) -> str:
        here = self._at(found.line)
        thread, verb = self._thread(found.thread, found.block), VERBS[Action(found.action)]
        place, extent = self._place(found.address, found.size)
        if kind is Kind.STREAM_RACE:
            # The other line is another kernel's, which only the owner of the streams knows.
            return f"{thread} {verb} {place} at {here}"
        there, used = self._at(found.other_line), "The value is not used"
        if found.line_of_use:
            used = f"The value is used at {self._at(found.line_of_use)}"
        if found.cause:
            return causes.MESSAGES[Cause(found.cause)].format(
                **{"thread": thread, "verb": verb, "place": place, "here": here, "there": there},
                other=self._thread(found.other_thread, None),
                doing="reading" if found.other_action == Action.READS else "writing",
                block=f"block {_coordinates(found.other_block, self.grid)}",
                own_block=f"block {_coordinates(found.block, self.grid)}",
                number=f"{found.size - (found.size >> 31 << 32):,}",
                bits=f"{found.size:#x}",
                arrivals=found.other_block,
            )
        if fence := _FENCES_OF_LOCKS.get(Gap(found.gap)):
            return (
                f"{thread} takes a lock at {here}, and uses memory at {there} with no acquire "
                f"between them: add a {fence} after the lock is taken"
            )
        if kind in _WITH_OTHER_ACCESS:
            return self._pair(kind, found, f"{thread} {verb} {place} at {here}")
        match kind:
            case Kind.OUT_OF_BOUNDS:
                unused = "" if found.is_harmful and not found.line_of_use else f". {used}"
                return f"out of bounds at {here}: {thread} {verb} {place}{extent}{unused}"
            case Kind.BAD_AXIS:
                return (
                    f"out of bounds at {here}: {thread} uses the index {_signed(found.address)}, "
                    f"and its axis of the array has the length {found.size:,}"
                )
            case Kind.MISALIGNED:
                offset = f"{found.address % found.size} past a multiple of {found.size}"
                access = f"{thread} {verb} {found.size} bytes at {place}"
                return f"misaligned at {here}: {access}, whose address is {offset}"
            case Kind.UNPROMISED_ALIGNMENT:
                return (
                    f"alignment at {here}: {thread} {verb} {place}, which needs {found.size}-byte "
                    f"alignment. Nothing promises that: declare the array __align__({found.size}), "
                    "and keep offsets into it to multiples of that"
                )
            case Kind.MISALIGNED_LOCAL:
                return (
                    f"alignment at {here}: {thread} {verb} {found.size} bytes at {place}, which is "
                    f"no multiple of {found.size}. That faults unless it is kept in registers"
                )
            case Kind.PAST_SHARED_MEMORY:
                return (
                    f"out of bounds at {here}: {thread} reads {place}, which is past all of the "
                    "block's shared memory. A card may fault there, even if the value is not used"
                )
            case Kind.COPY_OVERWRITTEN if self.memory.holder_of(found.address):
                return (
                    f"{place} changes while the cp.async of {thread} at {here} may still be "
                    "reading it. Wait for the copy first"
                )
            case Kind.COPY_OVERWRITTEN:
                return (
                    f"{thread} writes {place} at {here} while a cp.async to it is under way, "
                    "which may land later. Wait for the copy first"
                )
            case Kind.BAD_BARRIER:
                threads, name = divmod(found.address, 2**32)
                return (
                    f"bad barrier at {here}: {thread} names barrier {name} with {threads} threads. "
                    "A block has the barriers 0 to 15, and they count whole warps"
                )
            case Kind.ENDLESS_LOOP if found.size:
                return (
                    f"deadlock: {thread} loops at {here}, and the blocks that could end it cannot "
                    f"start. A card holds {found.size:,} of these {math.prod(self.grid):,} at once"
                )
            case Kind.PARTLY_WRITTEN:
                return (
                    f"uninitialised at {here}: {thread} reads a word at {place}, and the host's "
                    "copy or memset ended before that word's last byte"
                )
            case Kind.INPUT_WRITTEN:
                return f"{thread} writes {place} at {here}, and that is an input"
            case Kind.UNINITIALISED:
                what = (
                    place if found.address else _variable(self.kernel.variables_read.get(found.pc))
                )
                used = used if found.line_of_use or not found.is_harmful else "It uses the value"
                if self.runs_tiles and self.memory.holder_of(found.address):
                    used += ". If another warp stores it, put a tl.debug_barrier() before the load"
                return (
                    f"uninitialised at {here}: {thread} reads {what} before it has a value. {used}"
                )
            case Kind.PENDING_COPY:
                early = "before its cp.async has been waited for"
                return f"uninitialised at {here}: {thread} reads {place} {early}. {used}"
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
        number = _signed(found.address)
        mask_text = f"{found.address:#010x}"
        return _PLAIN[kind].format(
            here=here, there=there, thread=thread, number=number, mask=mask_text
        )

    def _pair(self, kind: Kind, found: abi.Finding, opening: str) -> str:
        is_near = found.other_block == found.block
        other = self._thread(found.other_thread, None if is_near else found.other_block)
        there = self._at(found.other_line)
        both = f"{opening}, and {other} {PAST[Action(found.other_action)]} it at {there}"
        match kind:
            case Kind.STALE_READ:
                return (
                    f"{both}. A read-only load (__ldg, or const __restrict__) may miss that write"
                )
            case Kind.HIDDEN_RACE:
                return (
                    f"{both}, and nothing orders the two. With this input the write leaves the "
                    "value as it was. With another input it may not"
                )
            case Kind.NO_ACQUIRE if self.runs_tiles:
                return f"{both}. The atomic that reads the signal needs a `sem` that acquires"
            case Kind.NO_ACQUIRE:
                fence = "__threadfence_block()" if is_near else "__threadfence()"
                return (
                    f"{both}. A signal lies between them, but no acquire: add a {fence} after the "
                    "atomic or the loop that reads the signal"
                )
            case Kind.UNFENCED_VOLATILE if found.gap == Gap.OUTSIDE_LOCK:
                return f"{both}. The reader holds a lock, and the writer did not"
            case Kind.UNFENCED_VOLATILE:
                return (
                    f"{both}. Only volatile and a later signal order them: add a __threadfence() "
                    "before the signal is given, and another after it is read"
                )
        if found.gap != Gap.NO_BARRIER:
            gaps = _GAPS | _TRITONS_GAPS if self.runs_tiles else _GAPS
            return f"{both}, {gaps[Gap(found.gap)]}"
        is_same_warp = found.other_thread // 32 == found.thread // 32
        barrier = "__syncwarp()" if is_same_warp else "__syncthreads()"
        barrier = "tl.debug_barrier()" if self.runs_tiles else barrier
        is_scatter = found.line == found.other_line and self.memory.holder_of(found.address)
        advice = ". If both are meant to update it, use an atomic" if is_scatter else ""
        return f"{both}, with no {barrier} between them{advice}"

    def _at(self, index: int) -> str:
        return str(self.kernel.sites[index]) if index else "an unknown line"

    def _thread(self, thread: int, block: int | None) -> str:
        description = f"thread {_coordinates(thread, self.block)}"
        return (
            description
            if block is None
            else f"{description} of block {_coordinates(block, self.grid)}"
        )

    def _place(self, address: int, size: int) -> tuple[str, str]:
        """What is there, and how large that is."""
        if name := self.memory.name_at(address):
            index, offset = self.memory.locate(address) or (0, 0)
            name = self.names.get(index, name)
            if allocation := self.memory.holder_of(address):
                return _place_in(allocation, name, offset - allocation.shift, size)
            return f"byte {offset} of {name}", ", which was freed"
        window, index, offset = split(address)
        is_shared = window == Layout.SHARED_WINDOW
        if is_shared and (located := self.kernel.shared.locate(address, self.dynamic_bytes)):
            (name, _, nbytes, *_), offset = located
            if name == TENSOR_MEMORY:
                column, lane = divmod(offset // 4, 128)
                return f"lane {lane} of column {column} of tensor memory", ", which has 512 columns"
            room = self.dynamic_bytes if nbytes is None else nbytes
            key = " by `shared_memory`" if nbytes is None else ""
            return f"byte {offset} of shared {readable(name)}", f", which has {room:,} bytes{key}"
        if window == Layout.LOCAL_WINDOW:
            variables = self.kernel.frame.variables
            if 0 <= index < len(variables) and (local := variables[index]).name:
                return (
                    f"byte {offset} of {_variable(local.name)}",
                    f", which has {local.nbytes:,} bytes",
                )
            return "local memory", " outside its variables"
        return f"the address {address:#x}", ", which is in no array"


def _signed(word: int) -> int:
    return word - (word >> 63 << 64)


def _variable(name: str | None) -> str:
    """clang's own names for temporaries have a dot."""
    if name == "retval":
        return "the function's result"
    return f"the local variable {name}" if name and name.isidentifier() else "a local variable"


def _place_in(allocation: Allocation, name: str, offset: int, size: int) -> tuple[str, str]:
    itemsize, nbytes = allocation.itemsize, allocation.data.size
    if (offset % itemsize or itemsize == 1) and offset < nbytes < offset + size:
        return f"bytes {offset} to {offset + size - 1} of {name}", f", which has {nbytes:,} bytes"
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
