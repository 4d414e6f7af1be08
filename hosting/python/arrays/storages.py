"""Knows which NumPy array owns each address that the program uses as a device's."""

import bisect
import math
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from gputool.emulator.engine.abi import Layout
from gputool.emulator.memory import Bytes

# The engine looks at the words on each side of a storage. This keeps a vector aligned too.
MARGIN = 16


def unwritten(nbytes: int) -> Bytes:
    """A storage in which a kernel's read is a finding, until something has written there."""
    words = np.full((nbytes + 2 * MARGIN) // 4, Layout.UNWRITTEN_WORD, np.uint32)
    # Through a memoryview, as a slice would be owned by the whole.
    return np.frombuffer(words.data.cast("B")[MARGIN : MARGIN + nbytes], np.uint8)


def unwritten_array(shape: Any, dtype: Any = float, order: Any = "C") -> NDArray[Any]:
    extents = np.broadcast_shapes(shape)
    dtype = np.dtype(dtype)
    return np.ndarray(extents, dtype, unwritten(math.prod(extents) * dtype.itemsize), order=order)


def address_of(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def _owner_of(array: NDArray[Any]) -> NDArray[Any]:
    owner, base = array, array.base
    while base is not None:
        owner, base = base if isinstance(base, np.ndarray) else owner, getattr(base, "base", None)
    return owner


@dataclass
class _Window:
    """NumPy makes an array of this, which keeps `base` alive."""

    __array_interface__: dict[str, Any]
    base: object


def array_at(
    address: int, shape: Sequence[int], dtype: Any, strides: Any = None, owner: object = None
) -> NDArray[Any]:
    element: np.dtype[Any] = np.dtype(dtype)
    if not address or not math.prod(shape):
        return np.empty(shape, element)
    layout = {"shape": tuple(shape), "strides": strides and tuple(strides), "version": 3}
    layout |= {"data": (address, False), "typestr": f"|V{element.itemsize}"}
    known = STORAGES.owner_at(address)
    raw: NDArray[Any] = np.asarray(_Window(layout, owner if known is None else known))
    return raw.view(element)


class _Storage(weakref.ref[NDArray[Any]]):
    start: int
    nbytes: int
    # Whether the emulator has it, and so must hear when it is freed.
    is_adopted = False


class Storages:
    """It answers `Tensors` as the allocator for PyTorch does."""

    def __init__(self) -> None:
        self._by_start: dict[int, _Storage] = {}
        self._starts: list[int] = []
        self._known: set[int] = set()
        # The collector may run at any time, so it only adds to this.
        self._dead: deque[tuple[_Storage, int]] = deque()
        self._freed: list[int] = []
        self._lock = threading.RLock()

    def _bury(self) -> None:
        while self._dead:
            storage, identity = self._dead.popleft()
            self._known.discard(identity)
            if self._by_start.get(storage.start) is storage:
                del self._by_start[storage.start]
                del self._starts[bisect.bisect_left(self._starts, storage.start)]
                self._freed += [storage.start] * storage.is_adopted

    def pointer_to(self, array: NDArray[Any]) -> int:
        """From here on a kernel can use that address. It is null for an empty array."""
        if not array.size:
            return 0
        identity = id(owner := _owner_of(array))
        with self._lock:
            self._bury()
            if identity not in self._known:
                self._add(owner, identity)
        return address_of(array)

    def _add(self, owner: NDArray[Any], identity: int) -> None:
        start, end = byte_bounds(owner)
        if self.start_of(start):
            return
        storage = _Storage(owner, lambda dead: self._dead.append((dead, identity)))
        storage.start, storage.nbytes = start, end - start
        self._by_start[start] = storage
        self._known.add(identity)
        bisect.insort(self._starts, start)

    def start_of(self, address: int) -> int:
        """That of the storage which an address is in. 0 if there is none."""
        with self._lock:
            self._bury()
            if not (place := bisect.bisect(self._starts, address)):
                return 0
            storage = self._by_start[self._starts[place - 1]]
            return storage.start if address < storage.start + storage.nbytes else 0

    def owner_at(self, address: int) -> NDArray[Any] | None:
        storage = self._by_start.get(self.start_of(address))
        return storage() if storage else None

    def adopt(self, start: int) -> int:
        """Returns its size."""
        self._by_start[start].is_adopted = True
        return self._by_start[start].nbytes

    def take_freed(self) -> int:
        """The start of an adopted storage that has been freed. 0 if there is no other."""
        with self._lock:
            self._bury()
            return self._freed.pop() if self._freed else 0


STORAGES = Storages()
