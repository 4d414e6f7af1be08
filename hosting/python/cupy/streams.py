"""CuPy's one device, its streams and its events."""

import threading
from collections.abc import Callable
from typing import Any, ClassVar, Self

from gputool.hosting.python.arrays import card, streams
from gputool.hosting.python.arrays.lacking import refuse

INVALID_DEVICE = 101


class CUDARuntimeError(RuntimeError):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class _Current(threading.local):
    def __init__(self) -> None:
        self.streams: list[Stream] = []


_CURRENT = _Current()


def get_current_stream(device_id: int = -1) -> "Stream":
    return _CURRENT.streams[-1] if _CURRENT.streams else Stream.null


class Event(streams.Event):
    def __init__(
        self, block: bool = False, disable_timing: bool = False, interprocess: bool = False
    ) -> None:
        super().__init__()

    def record(self, stream: "Stream | None" = None) -> None:
        self.record_in(stream or get_current_stream())

    @property
    def done(self) -> bool:
        self.synchronize()
        return True


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    return start_event.milliseconds_until(end_event)


class Stream(streams.Stream):
    null: ClassVar["Stream"]
    ptds: ClassVar["Stream"]
    device_id = 0

    def __init__(
        self, null: bool = False, non_blocking: bool = False, ptds: bool = False, priority: int = 0
    ) -> None:
        super().__init__(is_blocking=not non_blocking, is_default=null or ptds)
        self.ptr, self.is_non_blocking, self.priority = self.address, non_blocking, priority

    @classmethod
    def from_external(cls, *foreign: object, **keywords: object) -> "Stream":
        """Nothing is known of another library's order, so it counts as the default stream."""
        return cls(null=True)

    def __enter__(self) -> Self:
        _CURRENT.streams.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _CURRENT.streams.pop()

    def use(self) -> Self:
        _CURRENT.streams[-1:] = [self]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.ptr == other.ptr

    def __hash__(self) -> int:
        return self.ptr

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr

    @property
    def done(self) -> bool:
        self.synchronize()
        return True

    def record(self, event: Event | None = None) -> Event:
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event: Event) -> None:
        self.follow(event)

    def launch_host_func(self, callback: Callable[[Any], object], arg: object) -> None:
        self.synchronize()
        callback(arg)

    def add_callback(self, callback: Callable[..., object], arg: object) -> None:
        self.synchronize()
        callback(self, 0, arg)

    def is_capturing(self) -> bool:
        return False

    def begin_capture(self, mode: object = None) -> None:
        refuse("CuPy's stream capture")


Stream.null = Stream.ptds = Stream(null=True)


class _Attributes(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return card.attribute(name)

    def get(self, name: str, default: Any = None) -> int:
        return self[name]


def check_device(device: int) -> None:
    if device:
        problem = f"cudaErrorInvalidDevice: there is no device {device}, as the emulator has one"
        raise CUDARuntimeError(problem, INVALID_DEVICE)


class Device:
    def __init__(self, device: "int | Device | None" = None) -> None:
        self.id = int(device or 0)

    def use(self) -> Self:
        check_device(self.id)
        return self

    __enter__ = use

    def __exit__(self, *_: object) -> None:
        pass

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.id == other.id

    __hash__ = __int__

    def __repr__(self) -> str:
        return f"<CUDA Device {self.id}>"

    def synchronize(self) -> None:
        streams.synchronize_all()

    @property
    def compute_capability(self) -> str:
        return str(card.architecture().capability)

    @property
    def attributes(self) -> dict[str, int]:
        return _Attributes()

    @property
    def mem_info(self) -> tuple[int, int]:
        return (card.properties()["totalGlobalMem"],) * 2
