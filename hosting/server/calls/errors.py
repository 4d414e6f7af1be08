"""The last error, and the names of errors."""

import re

from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.process import Process

# Where an error's usual text is not the words of its name.
_TEXTS = {
    "cudaSuccess": "no error",
    "cudaErrorInvalidValue": "invalid argument",
    "cudaErrorMemoryAllocation": "out of memory",
    "cudaErrorInvalidConfiguration": "invalid configuration argument",
    "cudaErrorInvalidDevice": "invalid device ordinal",
    "cudaErrorInvalidSymbol": "invalid device symbol",
    "cudaErrorNotReady": "device not ready",
    "cudaErrorAssert": "device-side assert triggered",
}


@handles("cudaGetLastError", "cudaPeekAtLastError")
def last_error(process: Process) -> int:
    last = process.errors.last
    name = (
        last.pop(process.thread, None)
        if process.call.name == "cudaGetLastError"
        else last.get(process.thread)
    )
    if failure := process.launches.failure:
        name = f"cudaError{failure}"
    if name is None:
        return 0
    process.errors.fetch(process.call, name)
    return process.interface.number(name)


def _text(process: Process, text: str) -> int:
    if text not in process.kept:
        process.kept[text] = process.connection.keep_text(text)
    return process.kept[text]


@handles("cudaGetErrorName", "cudaGetErrorString")
def error_text(process: Process, error: int) -> int:
    if (name := process.interface.name_of("cudaError", error)) is None:
        return _text(process, "unrecognized error code")
    process.errors.fetch(process.call, name)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.removeprefix("cudaError")).lower()
    return _text(
        process, name if process.call.name == "cudaGetErrorName" else _TEXTS.get(name, words)
    )


@handles("cublasGetStatusName", "cublasGetStatusString")
def status_text(process: Process, status: int) -> int:
    name = process.interface.name_of("cublasStatus", status) or "unrecognized status"
    process.errors.fetch(process.call, name)
    return _text(process, name)
