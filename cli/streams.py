"""Keeps a closed pipe or a full disk from changing a verdict, or from ending in a traceback."""

import io
import os
import sys
from typing import Any


class Output(io.FileIO):
    """Drops what cannot be written."""

    # Why, unless it is only that the reader has seen enough, as `head` has.
    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                self.failure = error
            return len(data)


def _guard(name: str, descriptor: int) -> Output | None:
    stream = getattr(sys, name)
    if stream is None:
        # It was closed, and the next file to be opened would take its place.
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    elif stream.isatty():
        stream.reconfigure(errors="replace")
        return None
    output = Output(descriptor, "w", closefd=False)
    encoding = stream.encoding if stream else "utf-8"
    text = io.TextIOWrapper(io.BufferedWriter(output), encoding, "replace", line_buffering=True)
    setattr(sys, name, text)
    return output


def guard_streams() -> Output | None:
    """Returns standard output, unless that is a terminal."""
    output = _guard("stdout", 1)
    _guard("stderr", 2)
    return output
