"""The supervised process. It calls the functions that its parent sends, and nothing else.

It replies with ("limit", seconds, activity) any number of times, then with one of
("return", value), ("raise", error) and ("error", text).
"""

import ctypes
import os
import pickle
import queue
import signal
import sys
import threading
from typing import IO, Any

from gputool.spec.errors import GputoolError

PR_SET_PDEATHSIG = 1
_replies: IO[bytes] | None = None


def announce(seconds: float, activity: str) -> None:
    """Has the parent kill this process unless what comes next is over within `seconds`."""
    _send("limit", seconds, activity)


def _send(*message: object) -> None:
    if _replies is not None:
        _replies.write(pickle.dumps(message))
        _replies.flush()


def _receive(requests: "queue.SimpleQueue[Any]") -> None:
    """The pipe closes when the parent ends, however it ends."""
    try:
        with os.fdopen(os.dup(0), "rb") as stream:
            while True:
                requests.put(pickle.load(stream))
    finally:
        os._exit(0)


def serve() -> None:
    global _replies
    # What kernels and drivers print must not land among the replies.
    _replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    if sys.platform == "linux":
        import resource

        # The closing pipe is not enough where a driver hangs while it holds the GIL.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests,), daemon=True).start()
    while True:
        request = requests.get()
        try:
            function, arguments = pickle.loads(request)
            _send("return", function(*arguments))
        except GputoolError as error:
            _send("raise", error)
        except Exception as error:
            # The parent may be unable to import a runtime's own exception class.
            _send("error", f"{type(error).__name__}: {error}")
