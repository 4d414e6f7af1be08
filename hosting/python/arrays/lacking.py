"""Stands for the parts of a library that are missing. Only using one leaves a test unchecked."""

import functools
import re
from typing import Any, NoReturn

from gputool.hosting.python.outbox import OUTBOX


def refuse(what: str) -> NoReturn:
    from gputool.hosting.python.call_sites import current_site

    OUTBOX.stop(f"{current_site()}: the emulator does not have {what}")


class _Lacking(type):
    """A class, so that it can be imported, derived from and given to `isinstance`."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return lacking(f"{cls.__qualname__}.{name}")

    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        refuse(cls.__qualname__)

    def __getitem__(cls, key: object) -> NoReturn:
        refuse(cls.__qualname__)


@functools.cache
def lacking(name: str) -> Any:
    """`name` is in full, as in cupy.cuda.nccl.NcclCommunicator."""
    if re.search("(Error|Exception|Warning)$", name):
        return type(name.rpartition(".")[2], (RuntimeWarning,), {})
    return _Lacking(name, (), {})
