"""Runs one launch, on as many of the host's threads as it is worth."""

import ctypes
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gputool.emulator import printing
from gputool.emulator.architectures import rounded_up
from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Kind, Layout, Origin, Role, Schedule, Special, Stop
from gputool.emulator.findings import Narrator
from gputool.emulator.kernel import Kernel
from gputool.emulator.memory import AddressSpace
from gputool.emulator.ptx.addresses import extents_end, promised_alignment
from gputool.emulator.report import Report, Traffic
from gputool.source.line_marks import Line

# Each block takes a page of stamps, and another for every 64 barriers. A stamp has 32 bits.
SPARE_PAGES, MAX_PAGES = 2**22, 2 ** (32 - Layout.PAGE_BITS)
# With less in its arrays, a launch runs on one thread, and so the same way every time.
PARALLEL_BYTES = 2**18


@dataclass(frozen=True)
class LaunchOrder:
    kernel: Kernel
    grid: Sequence[int]
    block: Sequence[int]
    # For each parameter, a device address or the bytes of a value.
    arguments: Sequence[int | bytes]
    shared_bytes: int = 0
    # For a compiler that deals a block's work to its threads, and lets several handle one element.
    runs_tiles: bool = False
    # For each line, a bit for each kind of finding that is no fault there, or in what it calls.
    allowed: Mapping[Line, int] = field(default_factory=dict)
    schedule: Schedule = Schedule.IN_ORDER
    seed: int = 0
    # Set to run only these blocks, and to measure how far into each allocation they reach.
    only_blocks: Sequence[int] = ()

    @property
    def blocks_to_run(self) -> int:
        return len(self.only_blocks) or math.prod(self.grid)


def pages_needed(order: LaunchOrder) -> int:
    return min(order.blocks_to_run + SPARE_PAGES, MAX_PAGES - 1)


class _HostThread:
    """The engine's record of one thread of the host, and the arrays that it points to."""

    def __init__(self, state: abi.LaunchState) -> None:
        self.traffic = np.zeros((state.lines, len(abi.Traffic._fields_)), np.uint64)
        self.reached = np.zeros(state.lines, np.uint8)
        self._known = np.zeros(state.lines * len(Kind), np.uint8)
        self.state = abi.HostThread(
            launch=ctypes.pointer(state),
            findings=(abi.Finding * Layout.FINDINGS_END)(),
            traffic=self.traffic.ctypes.data,
            reached=self.reached.ctypes.data,
            known=self._known.ctypes.data,
            findings_end=Origin.FIRST_FINDING,
        )

    @property
    def findings(self) -> list[abi.Finding]:
        return list(self.state.findings[Origin.FIRST_FINDING : self.state.findings_end])


class RunningLaunch:
    def __init__(
        self,
        order: LaunchOrder,
        memory: AddressSpace,
        first_page: int,
        owners: NDArray[np.uint32],
        report: Report,
    ) -> None:
        """`owners` is room for an entry for each page that it needs."""
        self._order, self._kernel, self._memory, self._report = order, order.kernel, memory, report
        # The arrays that the engine's state points to.
        self._kept: list[NDArray[np.generic]] = []
        self._state = self._new_state(first_page, owners)

    @property
    def pages_used(self) -> int:
        return int(min(self._state.pages_used, self._state.pages))

    def run(self, threads: Executor, cores: int, deadline: float) -> None:
        state, engine = self._state, self._kernel.native.engine
        state.host_threads = self._useful_threads(cores)
        state.resident_blocks = max(state.resident_blocks // state.host_threads, 1)
        hosts = [_HostThread(state) for _ in range(state.host_threads)]
        running: list[Future[bool]] = []
        try:
            running += (threads.submit(engine.work, ctypes.byref(host.state)) for host in hosts)
            wait(running, None if deadline == math.inf else deadline - time.monotonic())
        finally:
            if state.stop == Stop.RUNNING:
                state.stop = Stop.TIMED_OUT
            wait(running)
        # The callback for printf keeps this object alive, and must not keep its arrays too.
        self._kept.clear()
        if not all(work.result() for work in running):
            raise MemoryError("the emulator has no memory for another block")
        self._add_to_report(hosts)

    def _useful_threads(self, cores: int) -> int:
        # Clocks are not shared between threads, and a schedule must be the same every time.
        if self._state.has_signals or self._state.schedule or self._state.measures_reach:
            return 1
        passed = set(filter(None, map(self._memory.holder_of, self._addresses_passed())))
        nbytes = sum(allocation.data.size for allocation in passed)
        nbytes += sum(variable.nbytes for variable in self._kernel.globals.variables)
        return int(min(cores, self._state.blocks_to_run)) if nbytes >= PARALLEL_BYTES else 1

    def _addresses_passed(self) -> Iterator[int]:
        """Also each word of a struct, which may be one."""
        for argument in self._order.arguments:
            if isinstance(argument, int):
                yield argument
            else:
                yield from np.frombuffer(argument, np.uint64, len(argument) // 8).tolist()

    def _add_to_report(self, hosts: Sequence[_HostThread]) -> None:
        order, report, lines = self._order, self._report, self._kernel.lines
        narrator = Narrator(
            order.kernel,
            self._memory,
            order.grid,
            order.block,
            order.shared_bytes,
            order.runs_tiles,
        )
        report.has_split_lanes |= self._state.schedule == Schedule.SPLIT
        for host in hosts:
            report.has_dropped_notes |= host.state.has_dropped_notes
            report.steps += host.state.steps
            report.findings += map(narrator.tell, host.findings)
            report.reached.update(lines[index] for index in np.flatnonzero(host.reached))
            for index in np.flatnonzero(host.traffic.any(axis=1)):
                counted = Traffic(*host.traffic[index].tolist())
                report.traffic.setdefault(lines[index], Traffic()).add(counted)
        if not self._kernel.is_optimised:
            report.lines.update(lines[index] for index in self._kernel.working_lines)

    def _new_state(self, first_page: int, owners: NDArray[np.uint32]) -> abi.LaunchState:
        order, kernel = self._order, self._kernel
        traits, shared = kernel.traits, self._shared_regions()
        static = [extent for extent in kernel.shared.variables if extent.nbytes is not None]
        local = [
            abi.Region(
                size=variable.nbytes,
                start=variable.start,
                granule_bits=variable.granule.bit_length() - 1,
                role=Role.IN_LOCAL,
            )
            for variable in kernel.frame.variables
        ]
        groups = Layout.GROUPS if traits.has_strong_accesses else 1
        self._memory.prepare(traits.global_granule_bits, groups)
        schedule = order.schedule
        if schedule is Schedule.SPLIT and not traits.reads_active_mask:
            # Nothing else can tell whether lanes run together.
            schedule = Schedule.SHUFFLED
        allowed = np.zeros(len(kernel.sites), np.uint32)
        if order.allowed:
            for i, site in enumerate(kernel.sites):
                for line in site.lines:
                    allowed[i] |= order.allowed.get(line, 0)
        resident_blocks = kernel.globals.architecture.resident_blocks(
            math.prod(order.block), kernel.shared.static_bytes + order.shared_bytes
        )
        state = abi.LaunchState(
            instructions=ctypes.addressof(kernel.instructions),
            constants=self._keep(self._constants()),
            poison=kernel.poison.ctypes.data,
            allocations=self._memory.regions,
            shared=(abi.Region * len(shared))(*shared),
            locals=(abi.Region * len(local))(*local),
            allowed=self._keep(allowed),
            owners=self._keep(owners),
            print=abi.Print(self._print),
            slots=kernel.slots,
            constant_slots=len(kernel.constants),
            lines=len(kernel.lines),
            allocation_count=len(self._memory),
            shared_count=len(shared),
            local_count=len(local),
            grid=(*order.grid, 1, 1)[:3],
            block=(*order.block, 1, 1)[:3],
            blocks=min(math.prod(order.grid), 2**32 - 1),
            blocks_to_run=min(order.blocks_to_run, MAX_PAGES),
            shared_bytes=extents_end(static) + rounded_up(order.shared_bytes, 16),
            dynamic_shared_bytes=order.shared_bytes,
            shared_granule_bits=traits.shared_granule_bits,
            first_page=first_page,
            pages=pages_needed(order),
            resident_blocks=resident_blocks,
            groups=groups,
            seed=order.seed % 2**32,
            schedule=schedule,
            is_optimised=kernel.is_optimised,
            measures_reach=bool(order.only_blocks),
            polls=traits.polls,
            has_signals=traits.has_signals,
            orders_partly=traits.orders_partly,
            runs_tiles=order.runs_tiles,
            is_printing=len(self._report.printed) < printing.MAX_CHARACTERS,
        )
        if (block_ids := self._block_ids(resident_blocks)) is not None:
            state.block_ids = self._keep(block_ids.astype(np.uint32))
        return state

    def _block_ids(self, resident_blocks: int) -> NDArray[np.int64] | None:
        order = self._order
        if order.only_blocks:
            return np.array(order.only_blocks)
        # Code such as CUB's scan relies on earlier blocks having started, and cards honour that.
        must_start_in_order = self._kernel.traits.polls and order.blocks_to_run > resident_blocks
        if order.schedule is Schedule.IN_ORDER or must_start_in_order:
            return None
        if order.schedule is Schedule.REVERSED:
            return np.arange(order.blocks_to_run)[::-1]
        return np.random.default_rng(order.seed).permutation(order.blocks_to_run)

    def _shared_regions(self) -> list[abi.Region]:
        variables = self._kernel.shared.variables
        static = [extent for extent in variables if extent.nbytes is not None]
        regions = []
        for extent in variables:
            if extent.nbytes is None:
                region = abi.Region(size=self._order.shared_bytes, start=extents_end(static))
            else:
                region = abi.Region(size=extent.nbytes, start=extent.start)
                neighbours = (other.nbytes or 0 for other in static if other is not extent)
                region.alignment = promised_alignment(extent.alignment, neighbours)
            region.role = Role.IN_SHARED
            regions.append(region)
        return regions

    def _keep(self, array: NDArray[np.generic]) -> int:
        self._kept.append(array)
        return int(array.ctypes.data)

    def _constants(self) -> NDArray[np.uint32]:
        """The kernel's own, with the arguments in the frame of every lane."""
        constants = self._kernel.constants.copy()
        for parameter, argument in zip(self._kernel.parameters, self._order.arguments, strict=True):
            value = argument.to_bytes(8, "little") if isinstance(argument, int) else argument
            padded = value[: parameter.nbytes].ljust(rounded_up(parameter.nbytes, 4), b"\0")
            words, first = np.frombuffer(padded, np.uint32), Special.FRAME + parameter.start // 4
            constants[first : first + words.size] = words[:, None]
        return constants

    def _print(self, warp: int, lane: int, template: int, arguments: int) -> int:
        peek = printing.reader(self._kernel.native.engine, warp, lane)
        text, taken = printing.formatted(peek, template, arguments)
        self._report.printed += text
        self._state.is_printing = len(self._report.printed) < printing.MAX_CHARACTERS
        return taken
