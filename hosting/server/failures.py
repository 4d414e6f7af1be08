"""The ways in which a call ends early."""


class CallFailed(Exception):
    """A card would return this error. `code` is its name without `cudaError`."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Declined(CallFailed):
    """An error that a program may well ask for, such as that memory has run out."""


class Misuse(CallFailed):
    """A wrong use of memory. It is a finding, whether or not the program looks at the error."""

    def __init__(self, kind: str, reason: str, *addresses: int) -> None:
        """The finding says where the allocations at these addresses came from."""
        super().__init__("InvalidValue", reason)
        self.kind, self.addresses = kind, addresses


class NotReady(Exception):
    """The answer to a query, and no error."""


class Stopped(Exception):
    """The program cannot be checked any further. The argument, if there is one, says why."""


class Disconnected(Exception):
    """The program has ended."""


def require(condition: object, reason: str, code: str = "InvalidValue") -> None:
    if not condition:
        raise CallFailed(code, reason)
