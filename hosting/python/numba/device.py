"""The context, memory, streams and events that Numba would get from a driver."""

import contextlib
import ctypes
import importlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from gputool.hosting.python.arrays import card, streams
from gputool.hosting.python.arrays.lacking import refuse
from gputool.hosting.python.arrays.storages import STORAGES, address_of, array_at, unwritten


def driver_module() -> Any:
    return importlib.import_module("numba.cuda.cudadrv.driver")


class Stream(streams.Stream):
    def __init__(self, is_default: bool = False) -> None:
        super().__init__(is_default=is_default)
        self.handle = self.address

    def __int__(self) -> int:
        return self.address or 1

    @contextlib.contextmanager
    def auto_synchronize(self) -> Iterator[Self]:
        yield self
        self.synchronize()

    def add_callback(self, callback: Callable[..., object], arg: object = None) -> None:
        self.synchronize()
        callback(self, 0, arg)

    async def async_done(self) -> Self:
        self.synchronize()
        return self


DEFAULT_STREAM = Stream(is_default=True)


def stream_of(given: Any) -> streams.Stream:
    """Numba's default stream is the number 0."""
    return given if isinstance(given, streams.Stream) else DEFAULT_STREAM


class Event(streams.Event):
    def record(self, stream: Any = 0) -> None:
        self.record_in(stream_of(stream))

    def wait(self, stream: Any = 0) -> None:
        stream_of(stream).follow(self)

    def query(self) -> bool:
        self.synchronize()
        return True

    elapsed_time = streams.Event.milliseconds_until


class Device:
    id, uuid, supports_float16, supports_bfloat16 = 0, "GPU-emulated", True, True

    @property
    def name(self) -> bytes:
        return bytes(card.properties()["name"])

    @property
    def compute_capability(self) -> tuple[int, int]:
        return divmod(card.architecture().capability, 10)

    def __getattr__(self, name: str) -> int:
        if not name.isupper():
            raise AttributeError(name)
        return card.attribute(name.title().replace("_", "").replace("processor", "Processor"))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def reset(self) -> None:
        streams.synchronize_all()


class Devices(list[Device]):
    @property
    def lst(self) -> Self:
        return self

    @property
    def current(self) -> Device:
        return self[0]


def pointer_value(pointer: Any) -> int:
    return (pointer.value or 0) if hasattr(pointer, "value") else int(pointer)


class _HostMemory(np.ndarray[Any, Any]):
    """Pinned or managed: NumPy takes it as a buffer, and Numba as a device's memory."""

    __cuda_memory__ = True
    pointer: Any

    def __getattr__(self, name: str) -> Any:
        if name == "pointer" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.pointer, name)

    def view(self, *bounds: Any) -> Any:  # type: ignore[override]
        return self.pointer.view(*bounds)


class Context:
    def __init__(self) -> None:
        self.device = Device()
        self.deallocations = SimpleNamespace(clear=lambda: None)

    def _pointer_to(self, data: Any) -> Any:
        address = ctypes.c_void_p(STORAGES.pointer_to(data))
        return driver_module().MemoryPointer(self, address, data.nbytes, owner=data)

    def memalloc(self, bytesize: int) -> Any:
        return self._pointer_to(unwritten(bytesize))

    def memhostalloc(self, bytesize: int, *arguments: object, **keywords: object) -> Any:
        memory = np.ndarray.view(data := unwritten(bytesize), _HostMemory)
        memory.pointer = self._pointer_to(data)
        return memory

    memallocmanaged = memhostalloc

    def mempin(self, owner: Any, pointer: int, size: int, mapped: bool = False) -> Any:
        return self._pointer_to(np.asarray(owner))

    def create_stream(self) -> Stream:
        return Stream()

    def get_default_stream(self, *pointer: object) -> Stream:
        return DEFAULT_STREAM

    get_legacy_default_stream = get_per_thread_default_stream = get_default_stream
    create_external_stream = get_default_stream

    def create_event(self, timing: bool = True) -> Event:
        return Event()

    def get_memory_info(self) -> Any:
        nbytes = card.properties()["totalGlobalMem"]
        return driver_module().MemoryInfo(free=nbytes, total=nbytes)

    def get_active_blocks_per_multiprocessor(
        self, func: Any, blocksize: int, memsize: int, flags: object = None
    ) -> int:
        return card.resident_blocks(func.kernel, blocksize, memsize)

    def get_max_potential_block_size(self, func: Any, *_: object, **__: object) -> tuple[int, int]:
        return self.device.MULTIPROCESSOR_COUNT, func.kernel.built.max_block

    def defer_cleanup(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def synchronize(self) -> None:
        streams.synchronize_all()

    reset = synchronize

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *_, **__: refuse(f"`{name}` of Numba's context")


class Runtime:
    """Numba's keeper of the current context."""

    def __init__(self) -> None:
        self._context = Context()
        self.gpus = Devices([self._context.device])

    def get_or_create_context(self, number: int | None) -> Context:
        if number:
            raise IndexError(f"there is no device {number}, as the emulator has one")
        return self._context

    def ensure_context(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def reset(self) -> None:
        self._context.reset()


def _on_the_device(memory: Any, nbytes: int) -> Any:
    return array_at(pointer_value(memory.device_ctypes_pointer), [nbytes], np.uint8)


def _on_the_host(host: Any, nbytes: int) -> Any:
    is_array = isinstance(host, np.ndarray)
    address = address_of(host) if is_array else driver_module().host_pointer(host, readonly=True)
    return array_at(address, [nbytes], np.uint8, owner=host)


def _copy(name: str, target: Any, source: Any, stream: Any) -> None:
    stream_of(stream).read_on_the_host(name, [source], waits=name == "copy_to_host")
    target[:] = source


def host_to_device(dst: Any, src: Any, size: int, stream: Any = 0) -> None:
    _copy("a copy", _on_the_device(dst, size), _on_the_host(src, size), stream)


def device_to_host(dst: Any, src: Any, size: int, stream: Any = 0) -> None:
    _copy("copy_to_host", _on_the_host(dst, size), _on_the_device(src, size), stream)


def device_to_device(dst: Any, src: Any, size: int, stream: Any = 0) -> None:
    _copy("a copy", _on_the_device(dst, size), _on_the_device(src, size), stream)


def device_memset(dst: Any, val: int, size: int, stream: Any = 0) -> None:
    _on_the_device(dst, size).fill(val % 256)
