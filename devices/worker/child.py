"""The supervised process. It calls the functions that its parent sends, and nothing else.

It replies with ("limit", seconds, activity) any number of times, then with one of
("return", value), ("raise", error) and ("error", text).
"""

import ctypes
import functools
import math
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from gputool.messages.errors import GputoolError

PR_SET_PDEATHSIG = 1
_replies: IO[bytes] | None = None
_deadline = math.inf
_libc = ctypes.CDLL(None) if os.name == "posix" else None


def send(stream: IO[bytes], message: object) -> None:
    """Wrapped twice, so that one that cannot be unpickled is still read to its end."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(message, 5, buffer_callback=arrays.append)
    pickle.dump((rest, [array.raw().nbytes for array in arrays]), stream)
    stream.writelines(array.raw() for array in arrays)
    stream.flush()


def receive(stream: Any) -> Callable[[], Any]:
    """Reads a message. The function that it returns unpickles it."""
    rest, sizes = pickle.load(stream)
    # NumPy asks for huge pages, which fill several times faster than a bytearray's.
    arrays = [np.empty(size, "u1") for size in sizes]
    if [stream.readinto(array) for array in arrays] != sizes:
        raise EOFError
    return functools.partial(pickle.loads, rest, buffers=arrays)


def announce(seconds: float, activity: str) -> None:
    """Has the parent kill this process unless what comes next is over within `seconds`."""
    global _deadline
    if _replies is not None:
        _deadline = time.monotonic() + max(0.8 * seconds, seconds - 1)
    _reply("limit", seconds, activity)


def last_deadline() -> float:
    """Shortly before the parent's, for work that can stop by itself and say where it was."""
    return _deadline


def clear_log() -> None:
    """So that what a compiler said is not taken for what a kernel printed."""
    if _replies is not None:
        flush_log()
        os.lseek(2, 0, os.SEEK_SET)
        os.ftruncate(2, 0)


def flush_log() -> None:
    sys.stdout.flush()
    if _libc:
        _libc.fflush(None)


def _reply(*message: object) -> None:
    if _replies is not None:
        send(_replies, message)


def _receive(stream: IO[bytes], requests: "queue.SimpleQueue[Any]") -> None:
    """The pipe closes when the parent ends, however it ends."""
    try:
        while True:
            requests.put(receive(stream))
    finally:
        os._exit(0)


def end_with_parent() -> None:
    """For Linux. A closing pipe is not enough where a driver hangs while it holds the GIL."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def serve() -> None:
    global _replies
    # Users' code finds what it would in their own process, but cannot shadow a package.
    sys.path += [entry for entry in sys.argv[1:] if entry not in sys.path]
    incoming, _replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What kernels and drivers print must not land among the replies.
    os.dup2(2, 1)
    # On Windows, a library that loads would wait for any thread that reads standard input.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if sys.platform == "linux":
        import resource

        end_with_parent()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(incoming, requests), daemon=True).start()
    while True:
        _answer(requests.get())


def _answer(request: Callable[[], Any]) -> None:
    try:
        function, arguments = request()
        _reply("return", function(*arguments))
    except GputoolError as error:
        _reply("raise", error)
    except Exception as error:
        # The parent may be unable to import a runtime's own exception class.
        _reply("error", f"{type(error).__name__}: {error}")
