"""All that the server holds for one process of the user's."""

import itertools
from collections.abc import Callable
from typing import TypeVar

from gputool.emulator.architectures import DEFAULT_ARCHITECTURE
from gputool.emulator.context import Context
from gputool.hosting.environment import Installation
from gputool.hosting.server.connection import Connection
from gputool.hosting.server.errors import Errors
from gputool.hosting.server.failures import CallFailed
from gputool.hosting.server.graphs import Capture, Work
from gputool.hosting.server.guard import Guard
from gputool.hosting.server.heap import FIRST_DEVICE_WINDOW, Heap
from gputool.hosting.server.host import HostMemory
from gputool.hosting.server.kernel_findings import KernelFindings
from gputool.hosting.server.launches import Launches
from gputool.hosting.server.modules import Modules
from gputool.hosting.server.reporter import Reporter
from gputool.hosting.server.rivals import Rivals
from gputool.hosting.server.shared_pages import SharedPages
from gputool.hosting.server.timeline import Call, Stream, Timeline
from gputool.hosting.server.traces import Traces
from gputool.hosting.server.transfers import Transfers

LEGACY_STREAM, STREAM_PER_THREAD = 1, 2
# Handles look like pointers, and are no address of anything.
FIRST_HANDLE = 0x1000_0000_0000
Held = TypeVar("Held")


class Process:
    def __init__(
        self,
        installation: Installation,
        connection: Connection,
        memory_file: int,
        reporter: Reporter,
    ) -> None:
        settings, self.interface = installation.settings, installation.interface
        self.connection, self.reporter = connection, reporter
        architecture = settings.architecture or DEFAULT_ARCHITECTURE
        self.context = Context(
            installation.native, architecture, installation.cores, FIRST_DEVICE_WINDOW
        )
        self.heap = heap = Heap(self.context.memory, SharedPages(connection, memory_file), reporter)
        self.host = HostMemory(connection, heap, self.interface.ffi)
        self.timeline = timeline = Timeline(self.context.stamps)
        self.rivals = rivals = Rivals(installation.native.engine, heap, timeline, reporter.stacks)
        self.guard, self.traces = (
            Guard(connection, heap, timeline, rivals, reporter),
            Traces(reporter),
        )
        self.transfers = Transfers(
            connection, heap, timeline, rivals, self.guard, self.traces, reporter
        )
        self.modules = Modules(installation.toolchain, self.context, heap, reporter)
        findings = KernelFindings(heap, rivals, self.traces, reporter)
        self.launches = Launches(settings, self.context, self.modules, self.transfers, findings)
        self.errors = Errors(heap, self.modules, reporter)

        # The call that is being served, its thread, and the kernel that it is about.
        self.call, self.thread = Call("", 0), 0
        self.kernel: str | None = None
        # Calls a function of the program's with these words.
        self.call_back: Callable[..., None] = lambda *words: None
        self.captures: dict[Stream, Capture] = {}
        # Settings that only their getters use, and the addresses of texts that the program has.
        self.kept: dict[object, int] = {}
        self._held: dict[int, object] = {}
        self._handles = itertools.count(FIRST_HANDLE, 16)
        self._streams_of_threads: dict[int, Stream] = {}

    def handle_for(self, held: object) -> int:
        self._held[handle := next(self._handles)] = held
        return handle

    def held(self, handle: int, kind: type[Held], name: str) -> Held:
        if not isinstance(held := self._held.get(handle), kind):
            raise CallFailed(
                "InvalidResourceHandle", f"its {name} was never created, or has been destroyed"
            )
        return held

    def destroy(self, handle: int, kind: type[Held], name: str) -> Held:
        held = self.held(handle, kind, name)
        del self._held[handle]
        return held

    def destroy_all(self) -> None:
        self._held.clear()
        self.captures.clear()

    def stream(self, handle: int) -> Stream:
        if handle > STREAM_PER_THREAD:
            return self.held(handle, Stream, "stream")
        if handle == LEGACY_STREAM or not (handle or self.modules.has_stream_per_thread):
            if self.captures:
                self._check_legacy_use()
            return self.timeline.legacy
        if self.thread not in self._streams_of_threads:
            name = f"the default stream of thread {self.thread}"
            self._streams_of_threads[self.thread] = self.timeline.new_stream(name, is_blocking=True)
        return self._streams_of_threads[self.thread]

    def _check_legacy_use(self) -> None:
        for stream, capture in self.captures.items():
            if stream.is_blocking:
                reason = f"the default stream would wait for {stream.name}, which is being captured"
                raise capture.refuse("StreamCaptureImplicit", reason)

    def check_no_capture(self, stream: Stream | None = None) -> None:
        """For a call that waits for this stream or, with none, may wait for the whole device."""
        for each, capture in self.captures.items():
            if each is stream or (
                not stream and capture.is_strict and capture.thread == self.thread
            ):
                raise capture.refuse("StreamCaptureUnsupported", f"{each.name} is being captured")

    def submit(self, stream: Stream, work: Work) -> None:
        if (capture := self.captures.get(stream)) is None:
            work.run(stream)
        elif capture.is_broken:
            raise CallFailed("StreamCaptureInvalidated", "an earlier call has broken the capture")
        else:
            capture.ends[stream] = [capture.graph.add(work, capture.ends[stream])]
