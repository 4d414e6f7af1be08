"""The handler of each function of the API, by its name.

One takes the process and then the function's arguments, with pointers and handles as numbers. It
raises CallFailed for an error. It returns None, unless the function's result is something else.
"""

from collections.abc import Callable
from typing import TypeVar

Handler = TypeVar("Handler", bound=Callable[..., int | None])
HANDLERS: dict[str, Callable[..., int | None]] = {}


def handles(*names: str) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return add
