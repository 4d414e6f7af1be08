"""Runs a program's launches, within its budget."""

import functools
import math
from collections.abc import Callable

from gputool.emulator.context import Context
from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Kind, Schedule, Stop
from gputool.emulator.launching import NO_LIMIT, Launcher
from gputool.hosting.report import Severity
from gputool.hosting.server.connection import Request
from gputool.hosting.server.failures import Disconnected, Stopped
from gputool.hosting.server.heap import Buffer
from gputool.hosting.server.kernel_findings import KernelFindings
from gputool.hosting.server.kernels import CudaKernel, Launch, ProgramKernel, without_ones
from gputool.hosting.server.modules import Modules
from gputool.hosting.server.reporter import Account
from gputool.hosting.server.timeline import Operation, Stream
from gputool.hosting.server.transfers import Transfers
from gputool.hosting.settings import Settings

# A kernel runs unoptimised for so many instructions.
UNOPTIMISED_STEPS = 2 * 10**6
# A launch runs on one thread for so many, so a small one runs the same way every time.
SERIAL_STEPS = 10**5
IDLE_LAUNCHES_KEPT = 1024
# The error that a card has from then on, after each fault that ends a launch.
_ENDINGS = {
    Kind.ASSERTION: "Assert",
    **dict.fromkeys((Kind.TRAP, Kind.BAD_BARRIER), "LaunchFailure"),
    **dict.fromkeys((Kind.DEADLOCK, Kind.ENDLESS_LOOP, Kind.STUCK_MBARRIER), "LaunchTimeout"),
    **dict.fromkeys(
        (Kind.BAD_MBARRIER, Kind.BAD_BULK_COPY, Kind.BAD_PRODUCT), "IllegalInstruction"
    ),
}
_BEYOND_REACH = (Kind.OUT_OF_TIME, Kind.TOO_DEEP, Kind.EXHAUSTED, Kind.BEYOND_THE_EMULATOR)
_SURVIVABLE = sum(1 << kind for kind in Kind if kind not in (*_ENDINGS, *_BEYOND_REACH))
_RUNNING = int(Stop.RUNNING)

# It is called before a launch, and what it returns is called after it, with its first page.
Observer = Callable[[Launch], Callable[[int], None] | None]


class Launches:
    def __init__(
        self,
        settings: Settings,
        context: Context,
        modules: Modules,
        transfers: Transfers,
        findings: KernelFindings,
    ) -> None:
        self._settings, self._context, self._modules = settings, context, modules
        self._connection, self._heap, self._timeline = (
            transfers.connection,
            transfers.heap,
            transfers.timeline,
        )
        self._guard, self._reporter, self._findings = transfers.guard, transfers.reporter, findings
        self.kernels: dict[int, ProgramKernel] = {}
        self.observer: Observer | None = None
        # The error that every later call returns, once a launch has failed.
        self.failure: str | None = None
        self.steps_left = settings.budget
        # How a kernel's text is printed, and what a CUDA kernel's arguments become.
        self.print: Callable[[str], object] = self._print_in_the_program
        self.translate: Callable[[bytes], bytes] | None = None
        self.is_serial, self.count = False, 0
        # Of the memory that the host shares, what the last launch wrote to.
        self.written: list[Buffer] = []
        self._geometries: dict[Launcher, object] = {}
        self._current: tuple[Launch, Launcher] | None = None
        self._is_abandoned = False

    def kernel_at(self, address: int) -> CudaKernel:
        if not isinstance(kernel := self.kernels.get(address), CudaKernel):
            symbol = self._modules.kernel_at(address)
            kernel = self.kernels[address] = CudaKernel(symbol, self._modules, self._context)
        return kernel

    def start_afresh(self) -> None:
        """For another test, which has a budget of its own."""
        self.steps_left, self.failure = self._settings.budget, None
        self._heap.changes += 1

    def _print_in_the_program(self, text: str) -> None:
        self._connection.tell_with(Request.PRINT, 0, text.encode())

    def abandon(self) -> None:
        """From another thread, once the program has gone."""
        self._is_abandoned = True
        if current := self._current:
            current[1].state.stop = Stop.TIMED_OUT

    def run(self, launch: Launch, stream: Stream) -> None:
        kernel, timeline = launch.kernel, self._timeline
        self.count += 1
        if not kernel.summary.launches and isinstance(kernel, CudaKernel):
            self._tell_of_build(kernel)
        kernel.summary.launches += 1
        if kernel.syncs_grid and not launch.is_cooperative:
            self._report_plain_launch(launch)
        launcher = self._first_launcher(launch)
        operation = timeline.begin(launch.call, stream, launcher.pages_needed)
        overlapped_page = timeline.overlapped_page_in(stream) if launch.overlaps else 0
        is_alone = not (timeline.has_rivals or overlapped_page)
        if kernel.idle.get(launch[2:]) == self._heap.changes and is_alone:
            kernel.summary.repeats += 1
            timeline.end(operation)
            return
        operation.kernel, operation.signals_to_host = kernel.name, kernel.signals_to_host
        first_page = timeline.order.first_page
        after = self.observer and self.observer(launch)
        launcher.start(launch.arguments, first_page)
        launcher.state.streams, launcher.state.overlapped_page = timeline.order, overlapped_page
        try:
            used = self._run_blocks(launch, launcher)
        finally:
            self._current = None
        operation.sites = used[-1].kernel.sites
        if overlapped_page and any(each.state.has_early_dependents for each in used):
            timeline.pass_overlap_on(operation, overlapped_page)
        timeline.end(operation, used[-1].pages_used)
        self._collect(launch, used, operation)
        if after:
            after(first_page)

    def _first_launcher(self, launch: Launch) -> Launcher:
        kernel = launch.kernel
        steps = kernel.summary.instructions
        if kernel.built.traits.has_signals:
            # Its clocks cannot pass from one build to the other.
            steps += (
                math.prod(launch.grid)
                * math.prod(launch.block)
                // 32
                * len(kernel.built.instructions)
            )
        return self._shaped(kernel.first if steps < UNOPTIMISED_STEPS else kernel.optimised, launch)

    def _shaped(self, launcher: Launcher, launch: Launch) -> Launcher:
        if self._geometries.get(launcher) != (geometry := (*launch[2:5], launch.cluster)):
            if launcher not in self._geometries:
                launcher.state.survivable = _SURVIVABLE
                # Several of Triton's threads rightly store one element.
                launcher.state.has_one_input = not launcher.state.runs_tiles
                launcher.state.name_store = abi.NameStore(
                    functools.partial(self._name_store, launcher)
                )
            self._geometries[launcher] = geometry
            launcher.set_geometry(
                without_ones(launch.grid),
                without_ones(launch.block),
                launch.shared_bytes,
                launch.cluster,
            )
            if self._settings.seed:
                launcher.set_schedule(Schedule.SHUFFLED, abs(self._settings.seed))
        return launcher

    def _run_blocks(self, launch: Launch, launcher: Launcher) -> list[Launcher]:
        """The engine pauses between blocks, where more cores or the other build take over."""
        kernel, used, cores = launch.kernel, [launcher], 1
        while True:
            state, self._current = launcher.state, (launch, launcher)
            if self._is_abandoned:
                raise Disconnected
            until_optimised = UNOPTIMISED_STEPS - kernel.summary.instructions
            pause = NO_LIMIT if state.is_optimised else max(until_optimised // cores, 0)
            if state.has_signals:
                pause = NO_LIMIT
            elif len(used) == cores == 1 and not state.polls:
                pause = min(pause, SERIAL_STEPS)
            state.steps_to_pause, state.most_steps = pause, max(self.steps_left // cores, 0)
            steps = launcher.run(cores)
            self.steps_left -= steps
            kernel.summary.instructions += steps
            if state.stop != _RUNNING or state.next_block >= state.blocks_to_run:
                return used
            # On one thread, blocks that wait for each other in vain can be told.
            cores = 1 if state.polls or self.is_serial else self._context.cores
            if not state.is_optimised and kernel.summary.instructions >= UNOPTIMISED_STEPS:
                launcher = self._shaped(kernel.optimised, launch)
                launcher.take_over(used[-1])
                used.append(launcher)

    def _name_store(self, launcher: Launcher, address: int) -> int:
        assert self._current
        return self._findings.name_store(
            abi.Finding.from_address(address), self._current[0], launcher
        )

    def _collect(self, launch: Launch, used: list[Launcher], operation: Operation) -> None:
        is_idle, beyond_reach = not used[-1].state.has_changed_memory, None
        self._heap.changes += not is_idle
        self.written = []
        for launcher in used:
            if launcher.printed:
                self.print(launcher.take_printed())
                is_idle = False
            touched = launcher.take_touched() if launcher.state.touched_count else {}
            for index, writes in touched.items():
                buffer, is_idle = self._heap.by_index[index], False
                self._guard.protect(operation, buffer, 0, buffer.nbytes, writes)
                self.written += [buffer] * writes
            for found in launcher.take_findings():
                is_idle &= not found.is_harmful or found.kind not in _ENDINGS
                if found.kind in _BEYOND_REACH or self._may_wait_for_others(
                    found, launcher, any(not self._heap.by_index[i].is_tensor for i in touched)
                ):
                    beyond_reach = self._why_unfinished(found, launch, launcher)
                else:
                    self._findings.report(found, launch, launcher, operation.stream)
                    self.failure = _ENDINGS.get(found.kind, self.failure)
        if self._is_abandoned and not beyond_reach:
            raise Disconnected
        if beyond_reach or (
            used[-1].state.stop == Stop.TIMED_OUT
            and used[-1].state.next_block < used[-1].state.blocks_to_run
        ):
            raise Stopped(beyond_reach or self._budget_is_spent(launch, used[-1], ""))
        if is_idle:
            idle = launch.kernel.idle
            if len(idle) == IDLE_LAUNCHES_KEPT:
                idle.clear()
            idle[launch[2:]] = self._heap.changes

    def _may_wait_for_others(
        self, found: abi.Finding, launcher: Launcher, uses_hosts_memory: bool
    ) -> bool:
        if found.kind != Kind.ENDLESS_LOOP or found.size or not launcher.kernel.traits.polls:
            return False
        return uses_hosts_memory or self._timeline.has_several_streams

    def _budget_is_spent(self, launch: Launch, launcher: Launcher, place: str) -> str:
        blocks, each = launcher.state.blocks_to_run, launcher.state.cluster_size
        started, site = (
            min(launcher.state.next_block, blocks),
            self._reporter.stacks.site(launch.call.stack),
        )
        how_far = (
            f"in launch {self.count:,}: {launch.kernel.name}{launch.geometry} at {site} had "
            f"started {started * each:,} of its {blocks * each:,} blocks{place}"
        )
        if self._is_abandoned:
            return f"the program was ended {how_far}"
        return (
            f"the budget of {self._settings.budget:,} warp instructions ran out {how_far}. "
            "Give the program smaller sizes, or raise `budget=`"
        )

    def _why_unfinished(self, found: abi.Finding, launch: Launch, launcher: Launcher) -> str:
        place = launcher.kernel.sites[found.line]
        if found.kind == Kind.OUT_OF_TIME:
            return self._budget_is_spent(
                launch, launcher, f", and was at {place}" if found.line else ""
            )
        if found.kind == Kind.ENDLESS_LOOP:
            return (
                f"{launch.kernel.name} waits at {place} for a value that it never gets. That is "
                "a hang, unless the host or another stream is to write it meanwhile. The "
                "emulator runs one "
                "launch at a time"
            )
        return f"in {launch.kernel.name}, {launcher.narrator().tell(found).message}"

    def _tell_of_build(self, kernel: CudaKernel) -> None:
        image = kernel.symbol.image
        if image and image.unchecked:
            self._reporter.leave_unchecked(image.unchecked)
        if kernel.built.is_optimised:
            too_large = (
                "is too large to run unoptimised, so a fault that the optimiser removes is not seen"
            )
            self._reporter.remark("build", f"{kernel.name} {too_large}")

    def _report_plain_launch(self, launch: Launch) -> None:
        if self._reporter.is_new("cooperative", launch.call):
            site, name = self._reporter.stacks.site(launch.call.stack), launch.kernel.name
            message = (
                f"{name} syncs its grid, and its launch at {site} is not cooperative. On a card "
                "that sync traps. Use cudaLaunchCooperativeKernel"
            )
            self._reporter.report(Severity.FAULT, Account("bad_launch", message, site.lines, name))
