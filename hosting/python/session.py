"""This process's emulated card. Triton launches on it directly, and an extension by a thread."""

import atexit
import contextlib
import ctypes
import functools
import multiprocessing.util
import os
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from gputool.hosting.environment import Installation, prepared_installation
from gputool.hosting.python.call_sites import PythonStacks
from gputool.hosting.python.outbox import OUTBOX, UNCHECKED_EXIT, LeftUnchecked, settings
from gputool.hosting.python.tensors import Tensors
from gputool.hosting.server.connection import Connection
from gputool.hosting.server.failures import Disconnected
from gputool.hosting.server.process import Process
from gputool.hosting.server.reporter import Reporter
from gputool.hosting.server.serving import ENDING_ERRORS, Server
from gputool.messages.errors import DeviceError, InternalError

_Connect = ctypes.CFUNCTYPE(ctypes.c_int)


@functools.cache
def installation() -> Installation:
    try:
        return prepared_installation(settings())
    except DeviceError as error:
        OUTBOX.stop(str(error).rstrip("."))


@functools.cache
def runtime() -> Any:
    """The library that extensions link. From here on it talks to this process's own server."""
    library: Any = ctypes.CDLL(str(installation().toolkit.runtime))
    library.connect = _Connect(lambda: session().serve_extensions())
    python = ctypes.pythonapi
    library.gputool_serve_within(
        library.connect,
        *(python.PyGILState_Check, python.PyEval_SaveThread, python.PyEval_RestoreThread),
    )
    library.gputool_caller.restype = ctypes.c_ulong
    return library


class _ExtensionServer(Server):
    """A call that cannot be checked fails, as the process has other tests to run."""

    def __init__(self, owner: "Session") -> None:
        super().__init__(owner.process, is_forked=False)
        self._owner = owner

    def _result_of(self, handler: Callable[..., int | None], arguments: Sequence[Any]) -> int:
        owner, process = self._owner, self._process
        owner.thread = runtime().gputool_caller()
        try:
            owner.tensors.forget_freed()
            return super()._result_of(handler, owner.tensors.translated(arguments))
        except ENDING_ERRORS as error:
            self.tell_of(error)
        except Disconnected:
            raise
        except Exception:
            OUTBOX.send(InternalError(traceback.format_exc()))
        finally:
            owner.finish_call()
        process.launches.failure = "LaunchFailure"
        return self._after_the_worst()

    def serve_for_ever(self) -> None:
        with contextlib.suppress(Disconnected):
            self._serve_until(None)


class Session:
    def __init__(self) -> None:
        self._ours, self._theirs = socket.socketpair()
        self._stacks, self._pid = PythonStacks(), os.getpid()
        self._name = Path(sys.argv[0]).name if sys.argv[0][:1] not in "-" else "python"
        self.reporter = Reporter(
            OUTBOX.send, OUTBOX.test or self._name, self._stacks, settings().allowances
        )
        memory_file = runtime().gputool_memory_file()
        self.process = Process(installation(), Connection(self._ours), memory_file, self.reporter)
        self.process.launches.print = lambda text: sys.stdout.write(text)
        self.tensors = Tensors(self.process.heap)
        self.process.launches.translate = self.tensors.translated_words
        # That of the call at hand.
        self.thread = 0
        self._stacks.current = lambda: (self.process.call.stack, self.thread)
        self._server, self._kernels_told = _ExtensionServer(self), 0
        self.recorders: list[Any] = []
        if settings().capture:
            self._start_recording()
        atexit.register(self._close)
        # A child of multiprocessing leaves without atexit.
        multiprocessing.util.Finalize(None, self._close, exitpriority=0)

    def _start_recording(self) -> None:
        from gputool.hosting.capture.recorder import Recorder

        self.recorders.append(recorder := Recorder(self.process.heap))
        self.process.launches.observer = recorder.before_launch

    def serve_extensions(self) -> int:
        """Returns the client's end of the socket."""
        threading.Thread(target=self._server.serve_for_ever, name="gputool", daemon=True).start()
        return self._theirs.fileno()

    @contextlib.contextmanager
    def turn(self, keeps_order: bool = False) -> Iterator[None]:
        """For work that Python asks for. It waits for any call of an extension's.

        Unless it `keeps_order`, the host counts as having waited for all streams afterwards.
        """
        if self._pid != os.getpid():
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        library = runtime()
        library.gputool_lock()
        try:
            self.thread = threading.get_ident()
            self.tensors.forget_freed()
            yield
        except ENDING_ERRORS as error:
            self._stop(error)
        finally:
            self.finish_call(keeps_order)
            library.gputool_unlock()

    def _stop(self, error: Exception) -> NoReturn:
        self._server.tell_of(error)
        raise LeftUnchecked(UNCHECKED_EXIT) from None

    def finish_call(self, keeps_order: bool = False) -> None:
        # PyTorch's own operators run at once and unseen, so no order of streams can be followed.
        if not keeps_order or "torch" in sys.modules:
            self.process.timeline.wait_for_all()
        # So that a process which crashes has still told of its kernels.
        if self._kernels_told != len(self.process.launches.kernels):
            self.send_summary(has_exited=False)

    def send_summary(self, has_exited: bool) -> None:
        self._kernels_told = len(self.process.launches.kernels)
        summary = self._server.summary(self._name, has_exited)
        summary.on_the_host = dict(OUTBOX.on_the_host)
        OUTBOX.send(summary)

    def start_test(self, name: str) -> None:
        self.reporter.start_afresh(name)
        self.process.launches.start_afresh()
        # pytest keeps a failed test's tensors, whose shadow memory is several times their size.
        with self.turn():
            self.process.heap.space.forget_accesses()

    def finish_test(self) -> None:
        self.process.errors.report(has_exited=True)
        self.process.errors.forget()
        self.process.traces.report_unused()
        self.send_summary(has_exited=True)
        for recorder in self.recorders:
            for recording in recorder.recordings():
                OUTBOX.send(recording)

    def _close(self) -> None:
        if self._pid == os.getpid():
            self.reporter.program = self._name
            self.finish_test()


_SESSIONS: list[Session] = []
_STARTING = threading.Lock()


def session() -> Session:
    if not _SESSIONS:
        with _STARTING:
            _SESSIONS[:] = _SESSIONS or [Session()]
    return _SESSIONS[0]


def session_if_started() -> Session | None:
    return _SESSIONS[0] if _SESSIONS else None
