"""The process that `forks` starts. It imports what children need, and forks one for each order."""

import contextlib
import fcntl
import gc
import importlib
import importlib.util
import os
import pickle
import signal
import socket
import sys
import tempfile
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from gputool.devices.worker import child

# Importing these starts no thread and loads no driver.
_MODULES = (
    "gputool.devices.worker.session",
    "gputool.devices.worker.canary",
    "gputool.probes.reference.nudging",
)
_EMULATOR = "gputool.devices.emulated.backend"
MOST_ORDER_BYTES, MOST_DESCRIPTORS = 2**22, 16


def serve() -> None:
    child.end_with_parent()
    gc.disable()
    for module in (*_MODULES, *([_EMULATOR] if importlib.util.find_spec("ziglang") else [])):
        importlib.import_module(module)
    # A collection would touch each object, and so copy its page into the child.
    gc.freeze()
    gc.enable()
    # For each child, where its parent awaits its exit code.
    news: dict[int, int] = {}

    def reap(*_: object) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                _tell(descriptor := news.pop(ended[0]), os.waitstatus_to_exitcode(ended[1]))
                os.close(descriptor)

    signal.signal(signal.SIGCHLD, reap)
    orders = socket.socket(fileno=os.dup(0))
    while True:
        order, descriptors, *_ = socket.recv_fds(orders, MOST_ORDER_BYTES, MOST_DESCRIPTORS)
        if not order:
            return
        modules, start = pickle.loads(order)
        for module in modules:
            importlib.import_module(module)
        # The child may end before it is on the list.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        if not (pid := os.fork()):
            orders.close()
            _become_child(start, descriptors[1:], [descriptors[0], *news.values()])
        news[pid] = descriptors[0]
        _tell(news[pid], pid)
        for descriptor in descriptors[1:]:
            os.close(descriptor)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])


def _tell(descriptor: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.write(descriptor, b"%d\n" % number)


def _become_child(start: Any, descriptors: Sequence[int], others: Sequence[int]) -> NoReturn:
    """As a new interpreter would have started."""
    try:
        environment, folder, sys.argv[1:], numbers = start
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        # Each is first moved clear of the numbers that they are all to have.
        moved = [fcntl.fcntl(given, fcntl.F_DUPFD, max(numbers) + 1) for given in descriptors]
        for descriptor in (*descriptors, *others):
            os.close(descriptor)
        for descriptor, number in zip(moved, numbers, strict=True):
            os.dup2(descriptor, number)
            os.close(descriptor)
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        tempfile.tempdir = None
        np.random.seed()
        child.serve()
    except SystemExit as ending:
        os._exit(ending.code if isinstance(ending.code, int) else 1)
    finally:
        os._exit(1)
