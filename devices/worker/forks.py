"""Starts children by forking a process that has imported NumPy and gputool, and nothing else.

A new interpreter takes a third of a second, and a fork a few milliseconds. The process that is
forked has no threads and has loaded no driver: PoCL hangs in a fork, and CUDA refuses to start.
This module is imported before NumPy, so that the two interpreters load it side by side.
"""

import contextlib
import os
import pickle
import re
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future

# With more, NumPy's BLAS starts threads as it loads.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
# These are read as the interpreter or NumPy starts, so a fork cannot have other values.
_READ_AT_START = re.compile(
    r"LD_|PYTHON|OPENBLAS_|NPY_|NUMPY_|MALLOC_|GLIBC_|LC_|LANG|GPUTOOL_ENGINE"
)
_COMMAND = (
    sys.executable,
    "-P",
    "-c",
    "from gputool.devices.worker.fork_server import serve; serve()",
)
# Once the parent has needed one of these, its children will too.
_SLOW_IMPORTS = {"ml_dtypes"}
# The server may still be importing.
START_LIMIT_S = 60.0


class Fork:
    """What a supervisor needs of `subprocess.Popen`, for a child of the server."""

    def __init__(self, stdin: int, stdout: int, news: int) -> None:
        """On `news`, the server writes a line with the child's id, and one with its exit code."""
        self.stdin, self.stdout = open(stdin, "wb"), open(stdout, "rb")  # noqa: SIM115
        self._news = open(news, "rb", buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        self._code: int | None = None
        if not (self._has_news(START_LIMIT_S) and (line := self._news.readline())):
            for stream in (self.stdin, self.stdout, self._news):
                stream.close()
            raise ChildProcessError("the fork server has ended")
        self.pid = int(line)

    def _has_news(self, seconds: float) -> bool:
        (watcher := select.poll()).register(self._news)
        return bool(watcher.poll(1000 * seconds))

    def poll(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self._code

    def wait(self, timeout: float) -> int:
        with self._lock:
            if self._code is None:
                if not self._has_news(timeout):
                    raise subprocess.TimeoutExpired("a worker", timeout)
                # A child is killed when its server ends.
                with self._news:
                    self._code = int(self._news.readline() or -signal.SIGKILL)
            return self._code

    def kill(self) -> None:
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def _conditions(environment: Mapping[str, str]) -> object:
    """What a fork takes from its server, where a new interpreter would take it from us."""
    import resource

    variables = sorted(item for item in environment.items() if _READ_AT_START.match(item[0]))
    limits = [
        resource.getrlimit(value)
        for name, value in vars(resource).items()
        if name.startswith("RLIMIT_")
    ]
    return os.getpid(), variables, limits, os.sched_getaffinity(0)


class _Server:
    def __init__(self) -> None:
        environment = os.environ | ONE_BLAS_THREAD
        self.conditions = _conditions(environment)
        self._orders, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        started: Future[subprocess.Popen[bytes]] = Future()
        with theirs:
            arguments = (theirs, environment, started)
            threading.Thread(target=self._attend, args=arguments, daemon=True).start()
            self._process = started.result()

    @staticmethod
    def _attend(
        orders: socket.socket,
        environment: Mapping[str, str],
        started: "Future[subprocess.Popen[bytes]]",
    ) -> None:
        """Starts it here because Linux kills it when the starting thread ends."""
        try:
            process = subprocess.Popen(
                _COMMAND,
                stdin=orders.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            started.set_exception(error)
            return
        started.set_result(process)
        process.wait()

    def fork(self, environment: Mapping[str, str], log: int, inherited: Sequence[int]) -> Fork:
        numbers = [0, 1, 2, *inherited]
        start = (dict(environment), os.getcwd(), list(map(str, sys.path)), numbers)  # noqa: PTH109
        order = pickle.dumps((list(sys.modules.keys() & _SLOW_IMPORTS), start))
        (its_input, stdin), (stdout, its_output), (news, its_news) = (os.pipe() for _ in range(3))
        # If this fails, `Fork` hears no news.
        with contextlib.suppress(OSError):
            socket.send_fds(
                self._orders, [order], [its_news, its_input, its_output, log, *inherited]
            )
        for descriptor in (its_input, its_output, its_news):
            os.close(descriptor)
        return Fork(stdin, stdout, news)

    def close(self) -> None:
        self._orders.close()
        self._process.kill()
        self._process.wait()


_lock = threading.Lock()
_server: _Server | None = None
_users = 0


@contextlib.contextmanager
def forking() -> Iterator[None]:
    """Children may be forks while this lasts, and must not outlive it. It can be nested."""
    global _server, _users
    with _lock:
        if not _users and sys.platform == "linux":
            with contextlib.suppress(OSError):
                _server = _Server()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users and _server:
                _server.close()
                _server = None


def fork(environment: Mapping[str, str], log: int, inherited: Sequence[int]) -> Fork | None:
    """None where only a new interpreter will do."""
    if (server := _server) and server.conditions == _conditions(environment):
        with contextlib.suppress(OSError):
            return server.fork(environment, log, inherited)
    return None
