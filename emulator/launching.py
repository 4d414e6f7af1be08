"""Runs one launch, on as many threads as it is worth."""

import ctypes
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputool.emulator import printing
from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Kind, Layout, Role, Special
from gputool.emulator.findings import Finding, Witness
from gputool.emulator.kernel import Kernel
from gputool.emulator.memory import Array
from gputool.emulator.ptx.addresses import array_address, extents_end, rounded_up
from gputool.emulator.ptx.builder import MULTIPROCESSORS
from gputool.emulator.ptx.syntax import Line

# Each block takes a page of stamps, and another for every 64 barriers.
SPARE_PAGES, MAX_PAGES = 2**22, 2**26
# Blocks on one multiprocessor of an A100, at most, and threads.
RESIDENT_BLOCKS, RESIDENT_THREADS = 32, 2048
# With less in its arrays, a launch runs on one thread, and so the same way every time.
PARALLEL_BYTES = 2**18
_TIME_IS_UP = 2


@dataclass(frozen=True)
class Launch:
    grid: Sequence[int]
    block: Sequence[int]
    # An array, or the bytes of a value, for each parameter.
    arguments: Sequence[Array | bytes]
    shared_bytes: int = 0
    # For a compiler that deals a block's work to its threads, and lets several handle one element.
    trusts_blocks: bool = False


@dataclass
class Traffic:
    shared_requests: int = 0
    # Passes through shared memory beyond the first, and the most that one request took.
    bank_conflicts: int = 0
    worst_ways: int = 0
    global_requests: int = 0
    # Sectors of 32 bytes beyond the fewest that hold what was asked for.
    excess_sectors: int = 0

    def add(self, other: "Traffic") -> None:
        ways = max(self.worst_ways, other.worst_ways)
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)
        self.worst_ways = ways


@dataclass
class Report:
    """What one or more launches showed."""

    findings: list[Finding] = field(default_factory=list)
    traffic: dict[Line, Traffic] = field(default_factory=dict)
    # The lines that have code, which only an unoptimised build tells, and those that ran.
    lines: set[Line] = field(default_factory=set)
    reached: set[Line] = field(default_factory=set)
    printed: str = ""
    # Instructions, each run by up to 32 lanes.
    steps: int = 0


def run(
    kernel: Kernel,
    launch: Launch,
    variables: Sequence[Array],
    report: Report,
    allowed: Mapping[Line, int] | None = None,
    cores: int = 1,
    deadline: float = math.inf,
) -> None:
    """Adds to the report. `allowed` has a bit for each kind of finding that is no fault."""
    arrays = [*variables, *dict.fromkeys(one for one in launch.arguments if isinstance(one, Array))]
    state = _State(kernel, launch, arrays, report)
    state.launch.allowed = state.keep(
        np.array([(allowed or {}).get(one, 0) for one in kernel.lines], np.uint32)
    )
    is_large = sum(array.data.size for array in arrays) >= PARALLEL_BYTES
    # The clocks that follow fences are not shared between threads.
    count = min(cores, state.launch.blocks) if is_large and not kernel.has_fences else 1
    state.launch.workers, state.launch.resident_blocks = (
        count,
        max(state.launch.resident_blocks // count, 1),
    )
    workers = [state.new_worker() for _ in range(count)]
    engine = kernel.native.engine
    with ThreadPoolExecutor(count) as threads:
        try:
            running = [threads.submit(engine.work, ctypes.byref(one)) for one, _, _ in workers]
            wait(running, None if deadline == math.inf else deadline - time.monotonic())
        finally:
            state.launch.stop = state.launch.stop or _TIME_IS_UP
    state.end()
    if not all(one.result() for one in running):
        raise MemoryError("the emulator has no memory for another block")
    witness = Witness(kernel, arrays, launch.grid, launch.block, launch.shared_bytes)
    for worker, traffic, reached in workers:
        report.steps += worker.steps
        report.findings += map(
            witness.tell, worker.findings[Layout.FIRST_FINDING : worker.findings_end]
        )
        report.reached.update(kernel.lines[i] for i in np.flatnonzero(reached))
        for i in np.flatnonzero(traffic.any(axis=1)):
            report.traffic.setdefault(kernel.lines[i], Traffic()).add(Traffic(*traffic[i].tolist()))
    report.lines.update(
        () if kernel.is_optimised else (kernel.lines[i] for i in kernel.working_lines)
    )


class _State:
    """The engine's Launch, and all that it points to."""

    def __init__(
        self, kernel: Kernel, launch: Launch, arrays: Sequence[Array], report: Report
    ) -> None:
        self._kernel, self._kept, self._report = kernel, list[Any](), report
        blocks, threads = math.prod(launch.grid), math.prod(launch.block)
        static = extents_end([one for one in kernel.shared.variables if one.nbytes is not None])
        shared = [
            abi.Region(size=launch.shared_bytes, start=static, role=Role.IN_SHARED)
            if one.nbytes is None
            else abi.Region(size=one.nbytes, start=one.start, role=Role.IN_SHARED)
            for one in kernel.shared.variables
        ]
        local = [
            abi.Region(size=one.nbytes, start=one.start, role=Role.IN_LOCAL)
            for one in kernel.frame.variables
        ]
        pages = min(blocks + SPARE_PAGES, MAX_PAGES)
        self.launch = abi.Launch(
            rows=ctypes.addressof(kernel.rows),
            constants=self.keep(self._constants(launch.arguments, arrays)),
            poison=kernel.poison.ctypes.data,
            arrays=(abi.Region * len(arrays))(*map(self._region, arrays)),
            shared=(abi.Region * len(shared))(*shared),
            locals=(abi.Region * len(local))(*local),
            owners=self.keep(np.empty(pages, np.uint32)),
            print=abi.Print(self._print),
            slots=kernel.slots,
            constant_slots=len(kernel.constants),
            lines=len(kernel.lines),
            array_count=len(arrays),
            shared_count=len(shared),
            local_count=len(local),
            grid=(*launch.grid, 1, 1)[:3],
            block=(*launch.block, 1, 1)[:3],
            blocks=min(blocks, MAX_PAGES),
            shared_bytes=static + rounded_up(launch.shared_bytes, 16),
            dynamic_shared_bytes=launch.shared_bytes,
            shared_granule_bits=kernel.granule_bits,
            pages=pages,
            resident_blocks=MULTIPROCESSORS * min(RESIDENT_BLOCKS, RESIDENT_THREADS // threads),
            counts_traffic=kernel.is_optimised,
            polls=kernel.polls,
            trusts_blocks=launch.trusts_blocks,
            is_printing=len(report.printed) < printing.MAX_CHARACTERS,
        )
        if kernel.has_fences:
            self.launch.clocks = self.keep(np.zeros(Layout.LOCATIONS * abi.CLOCK_BYTES, np.uint8))
            self.launch.events = self.keep(np.zeros(self.launch.blocks, np.uint64))

    def end(self) -> None:
        """The callback for printf keeps this object alive, and must not keep its records too."""
        self._kernel.native.engine.end_launch(ctypes.byref(self.launch))
        self._kept.clear()

    def keep(self, array: "np.ndarray[Any, Any]") -> int:
        self._kept.append(array)
        return int(array.ctypes.data)

    def _constants(self, arguments: Sequence[Array | bytes], arrays: Sequence[Array]) -> Any:
        constants = self._kernel.constants.copy()
        for (start, nbytes), given in zip(self._kernel.parameters, arguments, strict=True):
            if isinstance(given, Array):
                given = array_address(arrays.index(given)).to_bytes(8, "little")
            words = np.frombuffer(given[:nbytes].ljust(rounded_up(nbytes, 4), b"\0"), np.uint32)
            constants[Special.FRAME + start // 4 :][: words.size] = words[:, None]
        return constants

    def _region(self, array: Array) -> abi.Region:
        region = abi.Region(array.data.ctypes.data, array.data.size, role=array.role)
        if array.role is not Role.READ_ONLY:
            region.granule_bits, region.taint = array.granule_bits, array.taint.ctypes.data
            # Pages that stay untouched take no memory, and most readers' records do.
            for name in ("written", "read", "read_before"):
                setattr(region, name, self.keep(np.zeros(array.cells, np.uint64)))
        return region

    def new_worker(self) -> tuple[abi.Worker, Any, Any]:
        """With its counts of traffic, and the lines that it reached."""
        lines = self.launch.lines
        traffic, reached = (
            np.zeros((lines, len(abi.Traffic._fields_)), np.uint64),
            np.zeros(lines, np.uint8),
        )
        worker = abi.Worker(
            launch=ctypes.pointer(self.launch),
            findings=(abi.Finding * Layout.FINDINGS_END)(),
            traffic=self.keep(traffic),
            reached=self.keep(reached),
            known=self.keep(np.zeros(lines * len(Kind), np.uint8)),
            findings_end=Layout.FIRST_FINDING,
        )
        return worker, traffic, reached

    def _print(self, warp: int, lane: int, template: int, arguments: int) -> int:
        peek = printing.reader(self._kernel.native.engine, warp, lane)
        text, taken = printing.formatted(peek, template, arguments)
        self._report.printed += text
        self.launch.is_printing = len(self._report.printed) < printing.MAX_CHARACTERS
        return taken
