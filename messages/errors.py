"""The errors that users see. Each carries the exit code of the command it ends."""

import difflib
import math
from collections.abc import Iterable

# Waits longer than this overflow on some systems.
MAX_SECONDS = 10**6


class GputoolError(Exception):
    exit_code = 1


class UsageError(GputoolError, ValueError):
    """A bad argument or input file."""

    exit_code = 2


class OutOfRange(UsageError):
    """The sizes are well formed, but past what the kernel or an argument's type allows."""


class DeviceError(GputoolError, RuntimeError):
    """The device or runtime that is needed is not usable."""

    exit_code = 3


class InternalError(GputoolError):
    """A fault in gputool itself. It says nothing about the kernel or the device."""

    # EX_SOFTWARE, which no script can take for a verdict.
    exit_code = 70


def unknown(what: str, name: object, known: Iterable[object]) -> str:
    """Says that `name` is not one of `known`, and what was probably meant."""
    choices = {str(choice).lower(): str(choice) for choice in known}
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    guess = f" Did you mean '{choices[nearest[0]]}'?" if nearest else ""
    listing = f" Choose from: {', '.join(choices.values())}." if choices else " There are none."
    return f"unknown {what} '{name}'.{guess}{listing}"


def check_positive(**numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not (0 < number < (MAX_SECONDS if "time" in name else math.inf)):
            upper = f" and below {MAX_SECONDS:,}" if "time" in name else ""
            raise UsageError(f"`{name}=` must be above 0{upper}, not {number}.")
