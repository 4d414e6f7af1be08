"""Runs functions in a child process, and turns its crashes and hangs into exceptions."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Self, TypeVar, TypeVarTuple

import psutil

from gputool.devices.status import KernelFault, Status
from gputool.devices.worker import build_memory, forks
from gputool.devices.worker.arena import nameless_file
from gputool.devices.worker.build_memory import BuildMemory
from gputool.devices.worker.child import receive, send
from gputool.messages.errors import DeviceError

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")
Process = subprocess.Popen[bytes] | forks.Fork
# -P keeps files in the user's folder from shadowing packages.
COMMAND = (sys.executable, "-P", "-c", "from gputool.devices.worker.child import serve; serve()")
LOG_TAIL_BYTES = 2**16
WAKE_S = 1.0
F_SETPIPE_SZ, PIPE_BYTES = 1031, 2**20
# SIGHUP, SIGKILL and SIGTERM come from outside, as from the out-of-memory killer.
OUTSIDE_SIGNALS = (1, 9, 15)


class Cancelled(BaseException):
    """The child was closed from another thread. Like Ctrl-C, it is not for handlers to catch."""


class Scope:
    """Lets one thread end every child that was made under it, in whichever thread."""

    def __init__(self) -> None:
        self.members: weakref.WeakSet[Supervisor] = weakref.WeakSet()
        self.cancelled = False

    def cancel(self) -> None:
        self.cancelled = True
        for member in list(self.members):
            member.close()


current_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


def call_in_child(
    seconds: float, function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """In a process of its own, which ends with the call."""
    with Supervisor() as child:
        return child.call(seconds, function, *arguments)


class Supervisor:
    """The child starts at the first call, and again after each one that ends it."""

    def __init__(
        self,
        environment: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
        inherited: Sequence[int] = (),
    ) -> None:
        self._environment = {**os.environ, **(environment or {})}
        self._wrapper, self._path = wrapper, list(map(str, sys.path))
        self._inherited = inherited
        self._process: Process | None = None
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._log = os.fdopen(nameless_file(), "r+b", buffering=0)
        self._lock = threading.RLock()
        self._closed = False
        # Called at least every WAKE_S while a reply is awaited.
        self.waiting: Callable[[], object] = lambda: None
        if scope := current_scope.get():
            scope.members.add(self)
            self._closed = scope.cancelled

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def running(self) -> bool:
        return self._process is not None

    def start(self) -> Process:
        """Returns at once, so that the child can get ready beside other work."""
        with self._lock:
            if self._closed:
                raise Cancelled
            self._process = self._process or self._start()
            return self._process

    def call(
        self, seconds: float, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """`function` must be importable. It can move the time limit with `child.announce`."""
        with self._lock:
            process = self.start()
            # The child shares the position, so it writes from the start too.
            self._log.seek(0)
            self._log.truncate()
        activity = "call"
        try:
            assert process.stdin is not None
            with contextlib.suppress(OSError, ValueError):  # a dead child is reported below
                send(process.stdin, (function, arguments))
            while (reply := self._next_reply(process, seconds, activity))[0] == "limit":
                _, seconds, activity = reply
        except queue.Empty:
            self.stop()
            status = Status.HUNG if activity == "launch" else Status.STALLED
            raise KernelFault(
                status, f"the {activity} did not end within {seconds:.3g} s"
            ) from None
        except BaseException:
            self.stop()
            raise
        match reply:
            case ("return", value):
                return value  # type: ignore[no-any-return]
            case ("raise", error):
                raise error
            case ("error", text):
                raise KernelFault(Status.LAUNCH_FAILED, text)
        raise self._death(process)

    def _next_reply(self, process: Process, seconds: float, activity: str) -> Any:
        memory = BuildMemory(process.pid) if activity == "build" else None
        interval = build_memory.INTERVAL_S if memory else WAKE_S
        while seconds > interval:
            with contextlib.suppress(queue.Empty):
                return self._replies.get(timeout=interval)
            seconds -= interval
            self.waiting()
            if memory:
                memory.check()
        return self._replies.get(timeout=seconds)

    def log(self, whole: bool = False) -> str:
        """What the child printed during the last call, or the end of that."""
        with self._lock:
            if self._closed:
                raise Cancelled
            self._log.seek(0 if whole else max(self._log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES, 0))
            return self._log.read().decode(errors="replace")

    def end_cleanly(self, seconds: float) -> None:
        """Lets the child exit by itself, so that a tool around it has its last word."""
        if (process := self._process) and process.stdin:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                process.stdin.close()
                process.wait(seconds)
        self.stop()

    def stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
            if process is None:
                return
            with contextlib.suppress(psutil.Error):
                # A sanitizer or a linker may be running under it.
                family = (
                    psutil.Process(process.pid).children(True) if process.poll() is None else []
                )
                for member in family:
                    member.kill()
            process.kill()
            with contextlib.suppress(OSError):
                assert process.stdin is not None
                process.stdin.close()
            # A process stuck inside a GPU driver cannot die, and must not take the sweep with it.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)

    def close(self) -> None:
        """May be called from another thread, whose call then raises Cancelled."""
        with self._lock:
            self._closed = True
            self.stop()
            self._log.close()

    def _start(self) -> Process:
        started: Future[Process] = Future()
        self._replies = queue.SimpleQueue()
        threading.Thread(target=self._attend, args=(started, self._replies), daemon=True).start()
        return started.result()

    def _new_process(self) -> Process:
        log = self._log.fileno()
        if not self._wrapper and (fork := forks.fork(self._environment, log, self._inherited)):
            return fork
        return subprocess.Popen(
            [*self._wrapper, *COMMAND, *self._path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._environment,
            pass_fds=self._inherited,
            # Ctrl-C is for the parent. In the child it would look like a crash.
            start_new_session=True,
        )

    def _attend(self, started: "Future[Process]", replies: "queue.SimpleQueue[Any]") -> None:
        """Starts the child here because Linux kills it when the starting thread ends."""
        try:
            process = self._new_process()
        except OSError as error:
            started.set_exception(DeviceError(f"A worker process could not be started: {error}."))
            return
        started.set_result(process)
        assert process.stdin is not None and process.stdout is not None
        if sys.platform == "linux":
            import fcntl

            # A reference's arrays cross them. It fails once a user has many such pipes.
            with contextlib.suppress(OSError, ValueError):
                for pipe in (process.stdin, process.stdout):
                    fcntl.fcntl(pipe, F_SETPIPE_SZ, PIPE_BYTES)
        with process.stdout, contextlib.suppress(Exception):
            while True:
                replies.put(receive(process.stdout)())
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
        replies.put(("ended",))

    def _death(self, process: Process) -> KernelFault:
        with self._lock:
            if self._closed:
                raise Cancelled
            code = process.poll()
            self.stop()
            last_words = "\n".join(self.log().strip().splitlines()[-4:])
        if code is None:
            cause = "sent a garbled reply"
        elif code < 0:
            cause = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        else:
            cause = f"exited with code {code}"
        message = f"the worker {cause}{last_words and ': '}{last_words}"
        if code and -code in OUTSIDE_SIGNALS:
            return KernelFault(
                Status.MACHINE_FAILED, f"{message}. The machine may have run out of memory"
            )
        return KernelFault(Status.CRASHED, message, code)
