"""Serves one program's calls until it ends."""

import contextlib
import select
import struct
import threading
import time
from collections.abc import Callable, Sequence

from gputool.emulator.errors import BadSource, ToolchainError, Unsupported
from gputool.hosting.report import ProgramSummary, Severity
from gputool.hosting.server.calls import HANDLERS, launches
from gputool.hosting.server.connection import Message, Request
from gputool.hosting.server.failures import CallFailed, Disconnected, NotReady, Stopped
from gputool.hosting.server.process import Process
from gputool.hosting.server.reporter import Account
from gputool.hosting.server.timeline import Call

_FAULT, _TWO_WORDS = struct.Struct("<18Q"), struct.Struct("<2Q")
_FIRST_API_CALL, _LAUNCH = int(Message.FIRST_API_CALL), int(Message.LAUNCH)
# After one of these, the program cannot be checked any further.
ENDING_ERRORS = (Stopped, Unsupported, BadSource, MemoryError, ToolchainError)
# They still work after a launch has failed.
_ALWAYS_SERVED = (
    "cudaGetError",
    "cudaGetLastError",
    "cudaPeekAt",
    "cudaDeviceReset",
    "cublasGetStatus",
)
# What a library returns in place of the runtime's errors: for a bad handle, and for the rest.
_STATUSES = {
    "cublas": ("CUBLAS_STATUS_NOT_INITIALIZED", "CUBLAS_STATUS_INVALID_VALUE"),
    "curand": ("CURAND_STATUS_NOT_INITIALIZED", "CURAND_STATUS_OUT_OF_RANGE"),
    "cuTens": ("CUDA_ERROR_INVALID_VALUE", "CUDA_ERROR_INVALID_VALUE"),
}


class Server:
    def __init__(self, process: Process, is_forked: bool) -> None:
        self._process, self._connection, self._is_forked = process, process.connection, is_forked
        self._has_exited, self._started = False, time.monotonic()
        process.call_back = self._call_back

    def serve(self) -> ProgramSummary:
        threading.Thread(target=self._watch_for_the_end, daemon=True).start()
        with contextlib.suppress(Disconnected):
            self._serve_to_the_end()
        self._report_the_rest()
        return self.summary(self._process.reporter.program, self._has_exited)

    def _watch_for_the_end(self) -> None:
        """So that a launch does not outlast its program."""
        watcher = select.poll()
        watcher.register(self._connection.socket, select.POLLRDHUP)
        watcher.poll()
        self._process.launches.abandon()

    def _serve_to_the_end(self) -> None:
        try:
            self._serve_until(None)
        except ENDING_ERRORS as error:
            self.tell_of(error)
        self._connection.tell(Request.STOP)
        self._connection.flush()

    def tell_of(self, error: Exception) -> None:
        """One of the ENDING_ERRORS."""
        reporter, call = self._process.reporter, self._process.call
        if isinstance(error, Stopped):
            reporter.leave_unchecked(str(error))
        elif isinstance(error, Unsupported):
            what, where, *_ = *error.args, ""
            where = where or f"{reporter.stacks.site(call.stack)}: "
            reporter.leave_unchecked(f"{where}the emulator does not have {what}")
        elif isinstance(error, BadSource):
            reporter.report(Severity.FAULT, Account("build_failure", str(error), ()))
        else:
            cause = str(error) or "memory ran out"
            reporter.leave_unchecked(f"this machine could not serve {call.name}: {cause}")

    def _serve_until(self, last: Message | None) -> None:
        process, connection = self._process, self._connection
        while True:
            message, thread, stack, content = connection.receive()
            if message == _LAUNCH:
                process.call, process.thread = Call("<<<>>>", stack), thread
                connection.reply(self._result_of(launches.launch, (content,)))
            elif message >= _FIRST_API_CALL:
                name, unpack = process.interface.signature(message - _FIRST_API_CALL)
                process.call, process.thread = Call(name, stack), thread
                connection.reply(self._result_of(HANDLERS[name], unpack(content)))
            elif message == last:
                return
            else:
                self._serve_the_client(Message(message), stack, content)

    def _result_of(self, handler: Callable[..., int | None], arguments: Sequence[object]) -> int:
        process = self._process
        process.kernel = None
        try:
            if (process.launches.failure or self._is_forked) and not process.call.name.startswith(
                _ALWAYS_SERVED
            ):
                return self._after_the_worst()
            return handler(process, *arguments) or 0
        except NotReady:
            return process.interface.number("cudaErrorNotReady")
        except CallFailed as error:
            process.errors.add(
                process.call, error, result := self._name_for(error.code), process.kernel
            )
            return process.interface.number(result)

    def _after_the_worst(self) -> int:
        """A launch has failed, which is told already, or the process has no context."""
        if failure := self._process.launches.failure:
            return self._process.interface.number(self._name_for(failure))
        raise CallFailed(
            "InitializationError", "the process was forked from one that had already used CUDA"
        )

    def _name_for(self, code: str) -> str:
        process = self._process
        if statuses := _STATUSES.get(process.call.name[:6]):
            return statuses[code != "InvalidResourceHandle"]
        process.errors.last[process.thread] = name = f"cudaError{code}"
        return name

    def _serve_the_client(self, message: Message, stack: int, content: bytes) -> None:
        process, modules = self._process, self._process.modules
        match message:
            case Message.STACK:
                process.reporter.stacks.add(stack, content)
            case Message.IMAGE:
                modules.add_image(int.from_bytes(content[:8], "little"), content[8:])
            case Message.FUNCTION | Message.VARIABLE:
                table = modules.kernels if message is Message.FUNCTION else modules.variables
                handle, address = _TWO_WORDS.unpack_from(content)
                modules.add_symbol(table, handle, address, content[_TWO_WORDS.size :].decode())
            case Message.EXIT:
                self._has_exited = True
            case Message.LOAD_IMAGE:
                modules.load_image(int.from_bytes(content, "little"))
                self._connection.reply(0)
            case Message.FAULT:
                address, writes, *registers = _FAULT.unpack(content)
                self._connection.reply(
                    process.guard.on_fault(stack, address, bool(writes), registers)
                )
            case Message.SYSTEM_ACCESS:
                process.guard.on_system_access(stack, *struct.unpack("<QQ?7x", content))
                self._connection.reply(0)

    def _call_back(self, function: int, *words: int) -> None:
        process = self._process
        call, thread = process.call, process.thread
        self._connection.tell(Request.CALL, function, *words)
        self._connection.flush()
        self._serve_until(Message.CALLBACK_RETURNED)
        process.call, process.thread = call, thread

    def _report_the_rest(self) -> None:
        process = self._process
        process.errors.report(self._has_exited)
        for buffer in process.heap.live:
            process.heap.check_margins(buffer)
        if self._has_exited:
            process.traces.report_unused()
            process.heap.report_leaks()

    def summary(self, name: str, has_exited: bool) -> ProgramSummary:
        process = self._process
        launched = {
            address: kernel
            for address, kernel in process.launches.kernels.items()
            if kernel.summary.launches
        }
        plain = [kernel.built for kernel in launched.values() if not kernel.built.is_optimised]
        lines = {built.lines[index] for built in plain for index in built.working_lines}
        reached = {
            line
            for kernel in launched.values()
            for launcher in kernel.launchers
            if not kernel.built.is_optimised
            for line in launcher.reached
        }
        names = {kernel.name for kernel in launched.values()}
        others = (
            symbol.short_name for symbol in process.modules.kernels.values() if symbol.is_the_users
        )
        return ProgramSummary(
            name,
            process.context.architecture.name,
            time.monotonic() - self._started,
            has_exited,
            [kernel.summary for kernel in launched.values()],
            sorted(set(others) - names),
            {(line.file, line.number) for line in lines if line.number},
            {(line.file, line.number) for line in reached},
        )
