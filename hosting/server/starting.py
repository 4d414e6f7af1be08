"""What a server's process does, from its fork to its end."""

import contextlib
import json
import multiprocessing.connection
import os
import signal
import socket
import traceback
from collections.abc import Callable
from pathlib import Path

from gputool.devices.worker.child import end_with_parent
from gputool.hosting import interruption, layout
from gputool.hosting.capture.recording import Recording
from gputool.hosting.environment import Installation
from gputool.hosting.report import CompilerError, ProgramSummary, Unchecked
from gputool.hosting.server.connection import Connection
from gputool.hosting.server.process import Process
from gputool.hosting.server.reporter import Reporter
from gputool.hosting.server.serving import Server
from gputool.hosting.server.stacks import Stacks
from gputool.messages.errors import InternalError


def serve(
    installation: Installation, client: socket.socket, pid: int, send: Callable[[object], None]
) -> None:
    """Sends findings as they come, and None at the end."""
    end_with_parent()
    # It ends with its program, once it has told what it found.
    for number in interruption.SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    # A pipe's reader must not wait for this process.
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    try:
        greeting, files, *_ = socket.recv_fds(client, 1, 1)
        if greeting == layout.LACK:
            send(Unchecked(None, client.makefile("rb").read().decode()))
        elif greeting == layout.COMPILER_ERROR:
            send(CompilerError(*json.load(client.makefile("rb"))))
        elif greeting == layout.PYTHON:
            _relay(client, send)
        elif files:
            _serve_program(
                installation,
                Connection(client),
                files[0],
                pid,
                send,
                greeting == layout.FORKED_PROGRAM,
            )
    except Exception:
        send(InternalError(traceback.format_exc()))
    send(None)


def _relay(client: socket.socket, send: Callable[[object], None]) -> None:
    """A Python sends its summary and its recordings again as they grow, and the last ones count."""
    latest: dict[object, object] = {}
    with contextlib.suppress(EOFError, OSError):
        python = multiprocessing.connection.Connection(client.detach())
        while True:
            if isinstance(message := python.recv(), ProgramSummary):
                latest[None] = message
            elif isinstance(message, Recording):
                latest[message.key] = message
            else:
                send(message)
    for message in latest.values():
        send(message)


def _serve_program(
    installation: Installation,
    connection: Connection,
    memory_file: int,
    pid: int,
    send: Callable[[object], None],
    is_forked: bool,
) -> None:
    try:
        path = Path(f"/proc/{pid}/exe").readlink()
    except OSError:
        return
    settings = installation.settings
    reporter = Reporter(send, path.name, Stacks(str(path)), settings.allowances)
    process = Process(installation, connection, memory_file, reporter)
    recorder = None
    if settings.capture:
        from gputool.hosting.capture.recorder import Recorder

        recorder = Recorder(process.heap)
        process.launches.observer = recorder.before_launch
    send(Server(process, is_forked).serve())
    if recorder:
        for recording in recorder.recordings():
            send(recording)
