"""Runs one launch, on as many of the host's threads as it is worth."""

import ctypes
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gputool.emulator import printing
from gputool.emulator.architectures import rounded_up
from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Kind, Layout, Origin, Role, Special, Stop
from gputool.emulator.findings import Narrator
from gputool.emulator.kernel import Kernel
from gputool.emulator.memory import AddressSpace
from gputool.emulator.ptx.addresses import extents_end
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
    trusts_blocks: bool = False
    # For each line, a bit for each kind of finding that is no fault there.
    allowed: Mapping[Line, int] = field(default_factory=dict)


def pages_needed(order: LaunchOrder) -> int:
    return min(math.prod(order.grid) + SPARE_PAGES, MAX_PAGES - 1)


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
        self, order: LaunchOrder, memory: AddressSpace, first_page: int, report: Report
    ) -> None:
        self._order, self._kernel, self._memory, self._report = order, order.kernel, memory, report
        # The arrays that the engine's state points to.
        self._kept: list[NDArray[np.generic]] = []
        self._state = self._new_state(first_page)

    @property
    def pages_used(self) -> int:
        return int(min(self._state.pages_used, self._state.pages))

    def run(self, cores: int, deadline: float) -> None:
        state, engine = self._state, self._kernel.native.engine
        state.host_threads = self._useful_threads(cores)
        state.resident_blocks = max(state.resident_blocks // state.host_threads, 1)
        hosts = [_HostThread(state) for _ in range(state.host_threads)]
        with ThreadPoolExecutor(len(hosts)) as threads:
            try:
                running = [threads.submit(engine.work, ctypes.byref(host.state)) for host in hosts]
                wait(running, None if deadline == math.inf else deadline - time.monotonic())
            finally:
                if state.stop == Stop.RUNNING:
                    state.stop = Stop.TIMED_OUT
        engine.end_launch(ctypes.byref(state))
        # The callback for printf keeps this object alive, and must not keep its arrays too.
        self._kept.clear()
        if not all(work.result() for work in running):
            raise MemoryError("the emulator has no memory for another block")
        self._add_to_report(hosts)

    def _useful_threads(self, cores: int) -> int:
        # The clocks that follow fences are not shared between threads.
        if self._kernel.has_fences:
            return 1
        addresses = {argument for argument in self._order.arguments if isinstance(argument, int)}
        passed = set(filter(None, map(self._memory.holder_of, addresses)))
        nbytes = sum(allocation.data.size for allocation in passed)
        nbytes += sum(variable.nbytes for variable in self._kernel.globals.variables)
        return int(min(cores, self._state.blocks)) if nbytes >= PARALLEL_BYTES else 1

    def _add_to_report(self, hosts: Sequence[_HostThread]) -> None:
        order, report, lines = self._order, self._report, self._kernel.lines
        narrator = Narrator(order.kernel, self._memory, order.grid, order.block, order.shared_bytes)
        for host in hosts:
            report.steps += host.state.steps
            report.findings += map(narrator.tell, host.findings)
            report.reached.update(lines[index] for index in np.flatnonzero(host.reached))
            for index in np.flatnonzero(host.traffic.any(axis=1)):
                counted = Traffic(*host.traffic[index].tolist())
                report.traffic.setdefault(lines[index], Traffic()).add(counted)
        if not self._kernel.is_optimised:
            report.lines.update(lines[index] for index in self._kernel.working_lines)

    def _new_state(self, first_page: int) -> abi.LaunchState:
        order, kernel = self._order, self._kernel
        variables = kernel.shared.variables
        static_end = extents_end([extent for extent in variables if extent.nbytes is not None])
        shared = [
            abi.Region(size=order.shared_bytes, start=static_end, role=Role.IN_SHARED)
            if extent.nbytes is None
            else abi.Region(size=extent.nbytes, start=extent.start, role=Role.IN_SHARED)
            for extent in variables
        ]
        local = [
            abi.Region(size=extent.nbytes, start=extent.start, role=Role.IN_LOCAL)
            for extent in kernel.frame.variables
        ]
        allowed = np.array([order.allowed.get(line, 0) for line in kernel.lines], np.uint32)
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
            owners=self._keep(np.empty(pages_needed(order), np.uint32)),
            print=abi.Print(self._print),
            slots=kernel.slots,
            constant_slots=len(kernel.constants),
            lines=len(kernel.lines),
            allocation_count=len(self._memory),
            shared_count=len(shared),
            local_count=len(local),
            grid=(*order.grid, 1, 1)[:3],
            block=(*order.block, 1, 1)[:3],
            blocks=min(math.prod(order.grid), MAX_PAGES),
            shared_bytes=static_end + rounded_up(order.shared_bytes, 16),
            dynamic_shared_bytes=order.shared_bytes,
            shared_granule_bits=kernel.granule_bits,
            first_page=first_page,
            pages=pages_needed(order),
            resident_blocks=resident_blocks,
            counts_traffic=kernel.is_optimised,
            polls=kernel.polls,
            trusts_blocks=order.trusts_blocks,
            is_printing=len(self._report.printed) < printing.MAX_CHARACTERS,
        )
        if kernel.has_fences:
            state.clocks = self._keep(np.zeros(Layout.LOCATIONS * abi.CLOCK_BYTES, np.uint8))
            state.events = self._keep(np.zeros(state.blocks, np.uint64))
        return state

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
