"""Ends the command after an error, with a code that cannot be mistaken for a verdict."""

import sys
import traceback

from gputool.messages.errors import DeviceError, GputoolError, InternalError

# How Python and the dynamic linker say that no more could be mapped.
_OUT_OF_ROOM = ("can't start new thread", "failed to map segment", "Cannot allocate memory")


def explain(error: Exception) -> GputoolError:
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in _OUT_OF_ROOM):
        cause = (str(error).strip().splitlines() or ["MemoryError"])[-1]
        advice = "Look at `ulimit -v`, `ulimit -u` and any limit on the container"
        return DeviceError(f"gputool ran out of memory or threads ({cause}). {advice}.")
    if isinstance(error, GputoolError) and not isinstance(error, InternalError):
        return error
    details = error if isinstance(error, InternalError) else traceback.format_exc()
    return InternalError(f"this is a fault in gputool, not a result. Please report it.\n{details}")


def exit_with(error: Exception) -> None:
    explained = explain(error)
    try:
        from gputool.cli.terminal import note

        note(f"Error: {explained}", "red")
    finally:
        sys.exit(explained.exit_code)
