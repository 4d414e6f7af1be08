"""Lets a device that shares the host's memory work on a caller's NumPy arrays in place."""

import functools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.devices.abilities import Borrower
from gputool.devices.protocol import Backend, Buffer
from gputool.spec.plan import Array, Plan, span_bytes

_BYTES = {"char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8, "double": 8}
_VECTOR = re.compile(rf"(?:\b|-D\w+=)u?({'|'.join(_BYTES)})(2|3|4|8|16)\b")
# With these, the text does not show which types it makes.
_OPAQUE = re.compile(r"##|\baligned\b|_aligned|vector_size|ext_vector_type|#\s*include")


@functools.lru_cache(256)
def _widest_access(text: str, flags: tuple[str, ...]) -> int | None:
    """In bytes. A kernel may cast an array to any vector that it names, and needs that aligned."""
    text = " ".join([text, *flags])
    widths = (_BYTES[name] * (4 if n == "3" else int(n)) for name, n in _VECTOR.findall(text))
    return None if _OPAQUE.search(text) else max([max(_BYTES.values()), *widths])


class Loans:
    """The arrays that one call has lent. It is false if the back end can borrow none."""

    def __init__(self, backend: Backend, plan: Plan) -> None:
        self._backend, self._plan = backend, plan
        self._borrower: Borrower | None = None
        if isinstance(backend, Borrower) and backend.shares_host_memory:
            self._borrower = backend
        self.arrays: dict[str, NDArray[Any]] = {}
        self._written: list[tuple[Buffer, int]] = []

    def __bool__(self) -> bool:
        return self._borrower is not None and not self._plan.program.is_function

    def takes(self, value: NDArray[Any]) -> bool:
        """`value` is laid out as the kernel expects."""
        if not (self and value.size and value.flags.aligned):
            return False
        if self._plan.any_alignment:
            return True
        builds, flags = self._plan.program.builds, self._plan.program.flags
        widest = (
            _widest_access(build.text, flags) or self._backend.info.alignment_bytes
            for build in builds
        )
        return not value.ctypes.data % max(widest)

    def new_output(self, array: Array) -> NDArray[Any]:
        step = self._backend.info.alignment_bytes
        is_filled = array.role == "out" and self._plan.fills_outputs
        memory = (np.empty if is_filled else np.zeros)(array.nbytes + step, np.uint8)
        return array.view(memory[-memory.ctypes.data % step :])

    def lend(self, array: Array, value: NDArray[Any]) -> Buffer:
        assert self._borrower
        buffer = self._borrower.borrow(span_bytes(value), array.role != "in")
        self.arrays[array.name] = value
        self._written += [(buffer, array.nbytes)] if array.role != "in" else []
        return buffer

    def collect(self) -> None:
        """Has the results show in the arrays."""
        for buffer, nbytes in self._written:
            assert self._borrower
            self._borrower.show_to_host(buffer, nbytes)

    def end(self) -> None:
        """The caller may change or free its arrays after this."""
        if self.arrays:
            self._backend.finish()
        self._written.clear()
