"""Runs a kernel's launches, each on as many of the host's threads as it is worth."""

import ctypes
import functools
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gputool.emulator import printing
from gputool.emulator.architectures import Architecture, in_three, rounded_up
from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Kind, Layout, Origin, Role, Schedule, Stop
from gputool.emulator.findings import Narrator
from gputool.emulator.kernel import Kernel
from gputool.emulator.memory import AddressSpace
from gputool.emulator.ptx.addresses import FLAT_STEP, extents_end, promised_alignment
from gputool.emulator.report import Report, Traffic
from gputool.emulator.stamps import MAX_PAGES, Stamps
from gputool.source.line_marks import Line

# Each block takes a page of stamps, and another for every 64 barriers.
SPARE_PAGES = 2**22
NO_LIMIT = 2**64 - 1
_RUNNING, _NO_FINDINGS = int(Stop.RUNNING), int(Origin.FIRST_FINDING)
_resident_blocks = functools.lru_cache(256)(Architecture.resident_blocks)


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
    # Empty for the kernel's own shape, or for no clusters.
    cluster: Sequence[int] = ()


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
            findings_end=_NO_FINDINGS,
        )
        self.reference = ctypes.byref(self.state)

    def take_findings(self) -> list[abi.Finding]:
        """They are good until its next launch."""
        state = self.state
        if state.findings_end == _NO_FINDINGS:
            return []
        findings = list(state.findings[_NO_FINDINGS : state.findings_end])
        state.findings_end, state.has_fault = _NO_FINDINGS, False
        self._known.fill(0)
        return findings


def _fit_shadow(memory: AddressSpace, index: int, granule_bits: int, groups: int) -> bool:
    try:
        memory.fit_shadow(index, granule_bits, groups)
    except MemoryError:
        return False
    return True


def _clusters_with(blocks: Sequence[int], grid: Sequence[int], cluster: Sequence[int]) -> list[int]:
    """All are given by their indices, in which x runs fastest."""
    clusters = []
    for block in blocks:
        index, step = 0, 1
        for extent, each in zip(grid, cluster, strict=True):
            block, place = divmod(block, extent)
            index, step = index + place // each * step, step * (extent // each)
        clusters.append(index)
    return list(dict.fromkeys(clusters))


class Launcher:
    """The engine's state for one kernel. It lasts from launch to launch, so that one is quick.

    A launch takes `set_geometry`, unless that is as before, then `start`, and then `run`.
    """

    def __init__(
        self, kernel: Kernel, memory: AddressSpace, stamps: Stamps, threads: Executor
    ) -> None:
        self.kernel, self._memory, self._stamps, self._threads = kernel, memory, stamps, threads
        self._work = kernel.native.engine.work
        self.grid: Sequence[int] = ()
        self.block: Sequence[int] = ()
        self.pages_needed = self._resident_blocks = 0
        self.printed: list[str] = []
        self._printed_characters = 0
        # What the engine's state points to.
        self._arguments = ctypes.create_string_buffer(kernel.argument_bytes)
        self._allowed = np.zeros(len(kernel.sites), np.uint64)
        self._block_ids = self._touched = np.zeros(0, np.uint32)
        self._memory_version = -1
        self.state = self._new_state()
        self._hosts = [_HostThread(self.state)]

    def _new_state(self) -> abi.LaunchState:
        kernel, traits = self.kernel, self.kernel.traits
        local = [
            abi.Region(
                size=variable.nbytes,
                start=variable.start,
                granule_bits=variable.granule.bit_length() - 1,
                role=Role.IN_LOCAL,
            )
            for variable in kernel.frame.variables
        ]
        shared = self._shared_regions()
        return abi.LaunchState(
            instructions=ctypes.addressof(kernel.instructions),
            constants=kernel.constants.ctypes.data,
            poison=kernel.poison.ctypes.data,
            arguments=ctypes.addressof(self._arguments),
            shared=(abi.Region * len(shared))(*shared),
            locals=(abi.Region * len(local))(*local),
            allowed=self._allowed.ctypes.data,
            print=abi.Print(self._print),
            fit_shadow=abi.FitShadow(functools.partial(_fit_shadow, self._memory)),
            steps_to_pause=NO_LIMIT,
            most_steps=NO_LIMIT,
            slots=kernel.slots,
            constant_slots=len(kernel.constants),
            lines=len(kernel.lines),
            shared_count=len(shared),
            local_count=len(local),
            argument_words=kernel.argument_bytes // 4,
            first_window=self._memory.first_window,
            global_granule_bits=traits.global_granule_bits,
            shared_granule_bits=traits.shared_granule_bits,
            groups=Layout.GROUPS if traits.has_strong_accesses else 1,
            is_optimised=kernel.is_optimised,
            polls=traits.polls,
            has_signals=traits.has_signals,
            has_clocks=traits.has_clocks,
            has_asynchronous_work=traits.has_asynchronous_work,
            has_flat_addresses=kernel.shared.is_flat,
            has_ranks=kernel.globals.module.has_ranks,
            orders_partly=traits.orders_partly,
            is_printing=True,
        )

    def _shared_regions(self) -> list[abi.Region]:
        """That of the dynamic shared memory has no size yet."""
        variables = self.kernel.shared.variables
        static = [extent for extent in variables if extent.nbytes is not None]
        self._static_end, regions = extents_end(static), []
        for extent in variables:
            if extent.nbytes is None:
                # Its address is aligned no better than on a card.
                region = abi.Region(start=self._static_end, declared_alignment=FLAT_STEP)
            else:
                region = abi.Region(size=extent.nbytes, start=extent.start)
                neighbours = (other.nbytes or 0 for other in static if other is not extent)
                region.alignment = promised_alignment(extent.alignment, neighbours)
                region.declared_alignment = min(
                    max(extent.alignment, region.alignment or 16), FLAT_STEP
                )
            region.role, region.address = Role.IN_SHARED, extent.address
            regions.append(region)
        return regions

    def follow(self, order: LaunchOrder) -> None:
        """Takes all that an order says, but for its arguments."""
        self.set_geometry(
            order.grid, order.block, order.shared_bytes, order.cluster, order.only_blocks
        )
        self.set_schedule(order.schedule, order.seed)
        self.state.runs_tiles, self.state.counts_traffic = (
            order.runs_tiles,
            self.kernel.is_optimised,
        )
        if order.allowed:
            for i, site in enumerate(self.kernel.sites):
                for line in site.lines:
                    self._allowed[i] |= order.allowed.get(line, 0)

    def set_geometry(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        cluster: Sequence[int] = (),
        only_blocks: Sequence[int] = (),
    ) -> None:
        state, kernel, blocks = self.state, self.kernel, math.prod(grid)
        self.grid, self.block = grid, block
        state.grid, state.block = in_three(grid), in_three(block)
        state.cluster = cluster = in_three(cluster or kernel.cluster)
        state.cluster_size = size = math.prod(cluster)
        only_clusters = _clusters_with(only_blocks, in_three(grid), cluster)
        state.blocks = min(blocks, 2**32 - 1)
        state.blocks_to_run = min(len(only_clusters) or blocks // size, MAX_PAGES)
        state.pages = self.pages_needed = min(
            size * state.blocks_to_run + SPARE_PAGES, MAX_PAGES - 1
        )
        state.shared_bytes = self._static_end + rounded_up(shared_bytes, 16)
        state.dynamic_shared_bytes = shared_bytes
        for i, extent in enumerate(kernel.shared.variables):
            if extent.nbytes is None:
                state.shared[i].size = shared_bytes
        resident = _resident_blocks(
            kernel.globals.architecture, math.prod(block), kernel.shared.static_bytes + shared_bytes
        )
        self._resident_blocks = resident // size
        state.measures_reach = bool(only_blocks)
        self._set_block_ids(np.array(only_clusters) if only_blocks else None)

    def set_schedule(self, schedule: Schedule, seed: int) -> None:
        """After the geometry."""
        state, traits = self.state, self.kernel.traits
        # Nothing else can tell whether lanes run together.
        can_split = schedule is not Schedule.SPLIT or traits.reads_active_mask
        state.schedule, state.seed = schedule if can_split else Schedule.SHUFFLED, seed % 2**32
        # Code such as CUB's scan relies on earlier blocks having started, and cards honour that.
        must_start_in_order = traits.polls and state.blocks_to_run > self._resident_blocks
        if schedule is Schedule.IN_ORDER or must_start_in_order or state.measures_reach:
            return
        if schedule is Schedule.REVERSED:
            self._set_block_ids(np.arange(state.blocks_to_run)[::-1])
        else:
            self._set_block_ids(np.random.default_rng(seed).permutation(state.blocks_to_run))

    def _set_block_ids(self, ids: NDArray[np.int64] | None) -> None:
        self.state.block_ids = None
        if ids is not None:
            self._block_ids = ids.astype(np.uint32)
            self.state.block_ids = self._block_ids.ctypes.data

    def start(self, arguments: bytes, first_page: int) -> None:
        """`arguments` are as the kernel has `packed` them."""
        state = self.state
        self._arguments.raw = arguments
        state.first_page, state.owners = first_page, self._stamps.owners_address
        state.next_block = state.pages_used = state.touched_count = state.has_early_dependents = 0
        state.stop, state.has_changed_memory = _RUNNING, False
        if self._memory_version != self._memory.version:
            self._point_to_memory()

    def _point_to_memory(self) -> None:
        state, memory = self.state, self._memory
        state.allocations, state.allocation_count = ctypes.addressof(memory.regions), len(memory)
        state.host_ranges = memory.host_ranges.ctypes.data
        state.host_range_count = memory.host_range_count
        if self._touched.size < memory.mapped_count:
            self._touched = np.empty(2 * memory.mapped_count, np.uint32)
            state.touched = self._touched.ctypes.data
        self._memory_version = memory.version

    def take_over(self, paused: "Launcher") -> None:
        """Goes on with the launch of another build of the kernel, in place of `start`."""
        self.start(paused._arguments.raw, paused.state.first_page)
        for name in (
            "next_block",
            "pages_used",
            "has_changed_memory",
            "streams",
            "overlapped_page",
        ):
            setattr(self.state, name, getattr(paused.state, name))

    def run(self, cores: int, deadline: float | None = None) -> int:
        """Until it ends, stops or pauses. Returns the steps that it took.

        With a deadline, even an infinite one, the caller only waits, and can be interrupted.
        """
        state = self.state
        # Clocks are not shared between threads, and a schedule must be the same every time.
        if cores > 1 and (state.has_signals or state.schedule or state.measures_reach):
            cores = 1
        if cores == 1 and deadline is None:
            host = self._hosts[0]
            state.host_threads, state.resident_blocks = 1, self._resident_blocks
            host.state.steps = 0
            has_memory, steps = self._work(host.reference), host.state.steps
        else:
            has_memory, steps = self._run_on_threads(cores, deadline or math.inf)
        if not has_memory:
            raise MemoryError("the emulator has no memory for another block")
        return int(steps)

    def _run_on_threads(self, cores: int, deadline: float) -> tuple[bool, int]:
        state = self.state
        state.host_threads = max(min(cores, state.blocks_to_run - state.next_block), 1)
        state.resident_blocks = max(self._resident_blocks // state.host_threads, 1)
        while len(self._hosts) < state.host_threads:
            self._hosts.append(_HostThread(state))
        hosts, running = self._hosts[: state.host_threads], list[Future[bool]]()
        try:
            for host in hosts:
                host.state.steps = 0
                running.append(self._threads.submit(self._work, host.reference))
            wait(running, None if deadline == math.inf else deadline - time.monotonic())
        finally:
            if state.stop == Stop.RUNNING and not all(work.done() for work in running):
                state.stop = Stop.TIMED_OUT
            wait(running)
        return all(work.result() for work in running), sum(host.state.steps for host in hosts)

    @property
    def pages_used(self) -> int:
        return int(min(self.state.pages_used, self.pages_needed))

    def take_findings(self) -> list[abi.Finding]:
        return [found for host in self._hosts for found in host.take_findings()]

    def take_printed(self) -> str:
        text, self.printed, self._printed_characters = "".join(self.printed), [], 0
        self.state.is_printing = True
        return text

    def take_touched(self) -> dict[int, bool]:
        """The index of each allocation of the host's that it used, and whether it wrote there."""
        touched = {}
        for index in self._touched[: self.state.touched_count].tolist():
            region = self._memory.regions[index]
            touched[index], region.actions = region.actions != 1 << abi.Action.READS, 0
        self.state.touched_count = 0
        return touched

    @property
    def reached(self) -> set[Line]:
        """By all its launches."""
        indices = (index for host in self._hosts for index in np.flatnonzero(host.reached))
        return {self.kernel.lines[index] for index in indices}

    def narrator(self) -> Narrator:
        geometry = (self.grid, self.block, self.state.dynamic_shared_bytes)
        return Narrator(self.kernel, self._memory, *geometry, self.state.runs_tiles)

    def add_to(self, report: Report) -> None:
        lines = self.kernel.lines
        report.has_split_lanes |= self.state.schedule == Schedule.SPLIT
        report.findings += map(self.narrator().tell, self.take_findings())
        report.reached |= self.reached
        report.printed += self.take_printed()[: printing.MAX_CHARACTERS - len(report.printed)]
        for host in self._hosts:
            report.has_dropped_notes |= host.state.has_dropped_notes
            report.steps += host.state.steps
            for index in np.flatnonzero(host.traffic.any(axis=1)):
                counted = Traffic(*host.traffic[index].tolist())
                report.traffic.setdefault(lines[index], Traffic()).add(counted)
        if not self.kernel.is_optimised:
            report.lines.update(lines[index] for index in self.kernel.working_lines)

    def _print(self, warp: int, lane: int, template: int, arguments: int) -> int:
        peek = printing.reader(self.kernel.native.engine, warp, lane)
        text, taken = printing.formatted(peek, template, arguments)
        self.printed.append(text)
        self._printed_characters += len(text)
        self.state.is_printing = self._printed_characters < printing.MAX_CHARACTERS
        return taken
