"""Streams, events, and functions of the host's in a stream."""

import time
from dataclasses import dataclass, field

from gputool.hosting.report import Severity
from gputool.hosting.server.calls.devices import GREATEST_PRIORITY, LEAST_PRIORITY
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.failures import CallFailed, NotReady, require
from gputool.hosting.server.graphs import Capture, Node, Work
from gputool.hosting.server.process import Process
from gputool.hosting.server.reporter import Account
from gputool.hosting.server.timeline import Clock, Stream

NON_BLOCKING, DISABLE_TIMING = 1, 2


@dataclass
class Event:
    is_timed: bool
    clock: Clock = field(default_factory=dict)
    # None until it is recorded.
    seconds: float | None = None
    is_queried: bool = False
    # Set where it was last recorded in a capture.
    captured: tuple[Capture, list[Node]] | None = None


@handles("cudaStreamCreate", "cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority")
def create(process: Process, result: int, flags: int = 0, priority: int = 0) -> None:
    number = process.kept["streams"] = process.kept.get("streams", 0) + 1
    stream = process.timeline.new_stream(f"stream {number}", is_blocking=not flags & NON_BLOCKING)
    stream.priority = min(max(priority, GREATEST_PRIORITY), LEAST_PRIORITY)
    process.host.put_word(result, process.handle_for(stream))


@handles("cudaStreamGetFlags")
def get_flags(process: Process, handle: int, result: int) -> None:
    stream = process.stream(handle)
    process.host.put(
        result, "unsigned", NON_BLOCKING * bool(stream.number and not stream.is_blocking)
    )


@handles("cudaStreamGetPriority")
def get_priority(process: Process, stream: int, result: int) -> None:
    process.host.put(result, "int", process.stream(stream).priority)


@handles("cudaStreamSetAttribute")
def set_attribute(process: Process, stream: int, attribute: int, value: int) -> None:
    process.stream(stream)


@handles("cudaStreamDestroy")
def destroy(process: Process, stream: int) -> None:
    process.destroy(stream, Stream, "stream")


@handles("cudaStreamSynchronize")
def synchronize(process: Process, handle: int) -> None:
    process.check_no_capture(stream := process.stream(handle))
    process.timeline.wait_for_stream(stream)


@handles("cudaStreamQuery")
def query(process: Process, handle: int) -> None:
    """Work is done at the second query, so that code which ignores the first answer shows."""
    process.check_no_capture(stream := process.stream(handle))
    clock = process.timeline.clock_of(stream)
    if not process.timeline.has_waited_for(clock) and stream.queried_at != (
        end := max(clock.values())
    ):
        stream.queried_at = end
        raise NotReady
    process.timeline.wait_for(clock)


@handles("cudaStreamWaitEvent")
def wait_for_event(process: Process, handle: int, event_handle: int, flags: int) -> None:
    stream, event = process.stream(handle), process.held(event_handle, Event, "event")
    if event.captured is None:
        process.timeline.follow(stream, event.clock)
        return
    capture, nodes = event.captured
    require(
        capture.origin in process.captures,
        "the event is of a capture that has ended",
        "CapturedEvent",
    )
    if process.captures.setdefault(stream, capture) is not capture:
        raise capture.refuse("StreamCaptureMerge", "the stream and the event are of two captures")
    capture.ends[stream] = [*capture.ends.get(stream, ()), *nodes]


def calling_back(process: Process, function: int, *words: int) -> Work:
    def run(stream: Stream) -> None:
        # It may tell other threads that the stream has come so far.
        process.timeline.wait_for_stream(stream)
        process.call_back(function, *words)

    require(function, "the function is null")
    return Work("Host", run)


@handles("cudaStreamAddCallback")
def add_callback(process: Process, stream: int, function: int, data: int, flags: int) -> None:
    process.submit(process.stream(stream), calling_back(process, function, stream, 0, data))


@handles("cudaLaunchHostFunc")
def add_function(process: Process, stream: int, function: int, data: int) -> None:
    process.submit(process.stream(stream), calling_back(process, function, data))


@handles("cudaEventCreate", "cudaEventCreateWithFlags")
def create_event(process: Process, result: int, flags: int = 0) -> None:
    process.host.put_word(result, process.handle_for(Event(is_timed=not flags & DISABLE_TIMING)))


@handles("cudaEventDestroy")
def destroy_event(process: Process, event: int) -> None:
    process.destroy(event, Event, "event")


@handles("cudaEventRecord", "cudaEventRecordWithFlags")
def record(process: Process, handle: int, stream_handle: int, flags: int = 0) -> None:
    event, stream = process.held(handle, Event, "event"), process.stream(stream_handle)
    if capture := process.captures.get(stream):
        event.captured = capture, capture.ends[stream]
    else:
        event.clock, event.seconds = process.timeline.clock_of(stream).copy(), time.perf_counter()
        event.captured, event.is_queried = None, False


def _outside_capture(process: Process, handle: int) -> Event:
    event = process.held(handle, Event, "event")
    if event.captured:
        raise CallFailed("CapturedEvent", "the event was last recorded in a capture")
    return event


@handles("cudaEventSynchronize")
def wait(process: Process, event: int) -> None:
    process.timeline.wait_for(_outside_capture(process, event).clock)


@handles("cudaEventQuery")
def query_event(process: Process, handle: int) -> None:
    event = _outside_capture(process, handle)
    if not (event.is_queried or process.timeline.has_waited_for(event.clock)):
        event.is_queried = True
        raise NotReady
    process.timeline.wait_for(event.clock)


@handles("cudaEventElapsedTime")
def elapsed(process: Process, result: int, start_handle: int, end_handle: int) -> None:
    start, end = (_outside_capture(process, handle) for handle in (start_handle, end_handle))
    require(
        start.is_timed and end.is_timed,
        "an event has cudaEventDisableTiming",
        "InvalidResourceHandle",
    )
    if start.seconds is None or end.seconds is None:
        raise CallFailed("InvalidResourceHandle", "an event was never recorded")
    if not process.timeline.has_waited_for(end.clock) and process.reporter.is_new(
        "elapsed", process.call
    ):
        site = process.reporter.stacks.site(process.call.stack)
        message = (
            f"cudaEventElapsedTime at {site} asks for an event that the host has not waited for, "
            "and on a card may fail with cudaErrorNotReady. Call cudaEventSynchronize first"
        )
        process.reporter.report(Severity.WARNING, Account("early_access", message, site.lines))
    process.host.put(result, "float", 1000 * (end.seconds - start.seconds))
