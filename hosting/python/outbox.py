"""Where this process's findings go: to the test at hand, and to the supervisor if there is one."""

import functools
import os
import socket
import threading
from collections import Counter
from multiprocessing.connection import Connection
from typing import NoReturn

from gputool.hosting import layout
from gputool.hosting.report import Unchecked
from gputool.hosting.settings import Settings

UNCHECKED_EXIT = 3


@functools.cache
def settings() -> Settings:
    return Settings.from_json(os.environ[layout.SETTINGS_VARIABLE])


class LeftUnchecked(SystemExit):
    """Ends a script or a test, past any `except Exception`. The reason has been sent."""


class Outbox:
    def __init__(self) -> None:
        # Set while a test runs.
        self.test: str | None = None
        self.kept: list[object] | None = None
        # How often NumPy or SciPy has done each of CuPy's functions.
        self.on_the_host = Counter[str]()
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._supervisor: Connection | None = None
        self._lock = threading.Lock()

    def send(self, message: object) -> None:
        if self.kept is not None:
            self.kept.append(message)
        if not (name := os.environ.get(layout.SOCKET_VARIABLE)):
            return
        with self._lock:
            if self._supervisor is None:
                client = socket.socket(socket.AF_UNIX)
                client.connect(f"\0{name}")
                client.sendall(layout.PYTHON)
                self._supervisor = Connection(client.detach())
            self._supervisor.send(message)

    def stop(self, reason: str) -> NoReturn:
        self.send(Unchecked(self.test, reason))
        raise LeftUnchecked(UNCHECKED_EXIT)


OUTBOX = Outbox()
