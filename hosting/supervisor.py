"""Runs the user's command, forks a server for each CUDA program, and gathers what they find."""

import contextlib
import ctypes
import multiprocessing
import os
import socket
import struct
import subprocess
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import psutil

from gputool.devices.worker.child import end_with_parent
from gputool.hosting import layout
from gputool.hosting.environment import prepared_installation, variables_for
from gputool.hosting.interruption import Interruption
from gputool.hosting.report import (
    CompilerError,
    ProgramSummary,
    RunFinding,
    RunResult,
    Severity,
    TestFailure,
    Unchecked,
)
from gputool.hosting.server.reporter import source_line
from gputool.hosting.server.starting import serve
from gputool.hosting.settings import Settings
from gputool.messages.errors import InternalError, UsageError
from gputool.source.line_marks import Line

PR_SET_CHILD_SUBREAPER = 36
POLL_S = 0.01
# How long a process has to clean up before it is killed, and a server to finish after its program.
GRACE_S, LAST_WORDS_S = 2.0, 60.0
_CREDENTIALS = struct.Struct("3i")
# A plain nvcc does not optimise host code, so programs come to rely on signed sums that wrap.
_HOST_FLAGS = ("-O1", "-Xcompiler", "-fwrapv")
NO_LAUNCH = "no kernel was launched"
NO_PROGRAM = (
    f"{NO_LAUNCH}. Have the command run the program or the tests too. One that was built outside "
    "`gputool run` must be cleaned, and built again under it"
)


class Supervisor:
    def __init__(
        self, settings: Settings, result: RunResult, show: Callable[[RunFinding], None]
    ) -> None:
        self._result, self._show = result, show
        self._installation = prepared_installation(settings)
        self._toolkit = self._installation.toolkit
        name = f"gputool-{uuid.uuid4().hex}"
        self._environment = {
            **os.environ,
            **variables_for(self._installation),
            layout.SOCKET_VARIABLE: name,
        }
        self._listener = socket.create_server(f"\0{name}", family=socket.AF_UNIX, backlog=128)
        # For each server, its process and that of its program.
        self._servers: dict[Connection, tuple[int, int]] = {}
        self._earlier_children = set(psutil.Process().children())
        self._interruption = Interruption()
        self._told: set[object] = set()
        self._crash: InternalError | None = None
        # What the servers send for `capture`.
        self.recordings: list[Any] = []

    def build_and_run(self, files: Sequence[str], arguments: Sequence[str]) -> None:
        with self._installation.toolchain.cache.workshop() as folder:
            program = folder / Path(files[0]).stem
            apart = ["-rdc=true"] if sum(file.endswith(".cu") for file in files) > 1 else []
            self.run(
                [str(self._toolkit.compiler), *_HOST_FLAGS, *apart, *files, "-o", str(program)],
                subprocess.DEVNULL,
            )
            if self._result.returncode == 0 and not self._result.is_interrupted:
                self.run([str(program), *arguments])

    def run(self, words: Sequence[str], stdin: int | None = None) -> None:
        # So that a process whose parent has gone is still ours to end.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
        self._result.returncode = None
        try:
            command = subprocess.Popen(
                words,
                stdin=stdin,
                env=self._environment,
                close_fds=False,
                preexec_fn=end_with_parent,
            )
        except OSError as error:
            hint = " A line for the shell needs `sh -c` before it." * (" " in words[0])
            raise UsageError(f"{words[0]} does not start: {error.strerror}.{hint}") from None
        try:
            while command.poll() is None and not self._interruption.is_asked:
                self._attend(POLL_S)
            self._result.is_interrupted = self._interruption.is_asked
            self._result.returncode = None if self._result.is_interrupted else command.returncode
        finally:
            self._end_the_rest()
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0)

    def _attend(self, seconds: float) -> bool:
        """False if there was nothing to do."""
        ready = wait([self._listener, *self._servers], seconds)
        for source in ready:
            if isinstance(source, Connection):
                self._receive(source)
            else:
                self._accept()
        return bool(ready)

    def _accept(self) -> None:
        with self._listener.accept()[0] as client:
            pid, user, _ = _CREDENTIALS.unpack(
                client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            )
            # Any user can reach an abstract socket.
            if user != os.geteuid():
                return
            reader, writer = multiprocessing.Pipe(duplex=False)
            if server := os.fork():
                self._servers[reader] = server, pid
                writer.close()
                return
            try:
                self._listener.close()
                serve(self._installation, client, pid, writer.send)
            finally:
                os._exit(0)

    def _receive(self, server: Connection) -> None:
        result = self._result
        try:
            message = server.recv()
        except (EOFError, OSError):
            message = None
            result.unchecked.append(
                Unchecked(None, "the emulator's process was killed, perhaps for want of memory")
            )
        if message is None:
            self._dismiss(server)
        elif isinstance(message, InternalError):
            self._crash = message
        elif isinstance(message, ProgramSummary):
            result.programs.append(message)
        elif isinstance(message, Unchecked):
            result.unchecked += [] if message in result.unchecked else [message]
        elif isinstance(message, CompilerError):
            result.compiler_errors += [] if message in result.compiler_errors else [message]
        elif isinstance(message, TestFailure):
            result.has_failed_tests = True
        elif not isinstance(message, RunFinding):
            self.recordings.append(message)
        elif message.key not in self._told:
            self._told.add(message.key)
            result.findings.append(message)
            self._show(message)

    def _dismiss(self, server: Connection) -> None:
        pid, _ = self._servers.pop(server)
        server.close()
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            _end([process, *process.children(recursive=True)], 0)

    def _commands_processes(self) -> Iterator[psutil.Process]:
        servers = {pid for pid, _ in self._servers.values()}
        for child in set(psutil.Process().children()) - self._earlier_children:
            with contextlib.suppress(psutil.Error):
                if child.pid not in servers:
                    yield from (child, *child.children(recursive=True))

    def _end_the_rest(self) -> None:
        # One may fork as it is being ended.
        while left := list(self._commands_processes()):
            programs = {program for _, program in self._servers.values()}
            if not self._result.is_interrupted and any(
                each.pid in programs and _is_alive(each) for each in left
            ):
                self._result.unchecked.append(
                    Unchecked(
                        None,
                        "a CUDA program was still running when the command ended, and was killed",
                    )
                )
            _end(left, GRACE_S)
        deadline = time.monotonic() + LAST_WORDS_S
        while self._attend(POLL_S if self._servers else 0) or self._servers:
            if time.monotonic() > deadline or self._interruption.is_insisted_on:
                break
        for server in list(self._servers):
            self._result.unchecked.append(
                Unchecked(None, "a program's last findings were not waited for")
            )
            self._dismiss(server)

    def close(self) -> None:
        """Completes the result."""
        self._listener.close()
        if self._crash:
            raise self._crash
        result = self._result
        lines = set[tuple[str, int]]().union(*(program.lines for program in result.programs))
        lines.difference_update(*(program.reached for program in result.programs))
        result.unreached = [source_line(Line(*line)) for line in sorted(lines)]
        if not result.returncode:
            result.compiler_errors.clear()
        if result.is_interrupted:
            result.unchecked.append(Unchecked(None, "the run was interrupted"))
        elif result.exit_code == 0 and not result.launches:
            result.unchecked.append(Unchecked(None, NO_LAUNCH if result.programs else NO_PROGRAM))
        for allowance in self._installation.settings.allowances:
            allowed = (each for each in result.findings if f"({allowance.reason})" in each.message)
            if not any(allowance.kernel in (None, each.kernel) for each in allowed):
                what = " in ".join(filter(None, (allowance.finding, allowance.kernel)))
                message = f"nothing needed the allowance of {what} ({allowance.reason})"
                result.findings.append(
                    RunFinding(Severity.NOTE, "allowance", message, "", None, [], [])
                )


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _end(processes: Collection[psutil.Process], grace_s: float) -> None:
    for end, seconds in ((psutil.Process.terminate, grace_s), (psutil.Process.kill, GRACE_S)):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                end(process)
        _, processes = psutil.wait_procs(processes, seconds)
