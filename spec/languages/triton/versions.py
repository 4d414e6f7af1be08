"""Which Triton there is. Each PyTorch pins its own, so gputool takes the one that it finds."""

import functools
import importlib
import importlib.metadata
import re
import warnings
from typing import Any

from gputool.messages.errors import DeviceError

# gputool runs the stages of Triton's compiler, which are no public interface.
OLDEST, NEWEST = (3, 4), (3, 9)
TESTED = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)


def import_triton() -> Any:
    try:
        triton = importlib.import_module("triton")
    except ModuleNotFoundError as error:
        if error.name != "triton":
            raise DeviceError(f"Triton cannot be imported: {error}.") from None
        triton = None
    except (ImportError, OSError) as error:
        raise DeviceError(f"Triton cannot be imported: {error}.") from None
    # A mere folder of that name imports too.
    if not hasattr(triton, "jit"):
        raise DeviceError("Triton is not installed. It is gputool's `triton` extra.")
    return triton


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


@functools.cache
def warn_if_untested() -> None:
    """Asks the package's metadata, as importing Triton takes a second."""
    # PyTorch's nightly builds bring it under the second name.
    for package in ("triton", "pytorch-triton"):
        for found in importlib.metadata.distributions(name=package):
            if not OLDEST <= release_of(found.version) <= NEWEST:
                message = f"Triton {found.version} is installed, and gputool is tested on {TESTED}."
                warnings.warn(f"{message} It is tried all the same.", stacklevel=2)
            return


def lacking(what: object) -> DeviceError:
    """For a Triton that does not have something which gputool calls."""
    return DeviceError(
        f"Triton {import_triton().__version__} lacks what gputool calls ({what}). "
        f"Use Triton {TESTED}, or the PyTorch that brings it."
    )
