"""What a back end provides. tests/devices/test_conformance.py holds each of them to this."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from gputool.devices.checking import Checking
from gputool.devices.resources import Resources
from gputool.devices.runtimes import RUNTIMES, Runtime
from gputool.devices.status import KernelFault, Status
from gputool.emulator.architectures import capability_of
from gputool.spec.plan import Array, Bytes, Formal, Launch, Program, TensorMap

Buffer = Any
# Queues one launch. The arguments are buffers, NumPy scalars, `LocalBytes`, what a `Residence`
# passes, and Python numbers, which take the type of their parameter.
Launcher = Callable[[Launch, Sequence[Any]], None]


@dataclass(frozen=True)
class LocalBytes:
    count: int


@dataclass(frozen=True)
class Residence:
    """An image or a symbol that has been filled from a buffer."""

    argument: Any
    # Queues the copy back into the buffer.
    drain: Callable[[], object]


@dataclass(frozen=True)
class Built:
    launchers: Mapping[str, Launcher]
    # Makes the home of an array that a kernel does not take as a pointer.
    house: Callable[[Formal, Array, Buffer], Residence]
    # For a card: what a launch that has been made takes of it.
    resources: Callable[[Launch], Resources | None] = lambda _: None
    # What an array's address must be a multiple of, as a kernel may read it in vectors.
    alignment_bytes: int = 1
    # Where a launch needs work on the host that must not be timed: does that, and returns the rest.
    prepare: Callable[[Launch, Sequence[Any]], Callable[[], None]] | None = None
    # Where a struct may hold pointers: the address that a kernel has for a buffer.
    address_of: Callable[[Buffer], int] | None = None
    # Where there is TMA: the CUtensorMap over a buffer.
    encode: Callable[[TensorMap, Buffer], Any] | None = None


@dataclass(frozen=True)
class DeviceInfo:
    id: str
    backend: str
    name: str
    kind: str  # cpu or gpu
    vendor: str
    driver: str
    runtime: str
    architecture: str
    compute_units: int
    memory_bytes: int
    max_allocation_bytes: int
    cache_bytes: int
    fp16: bool
    fp64: bool
    shared_bytes: int = 0
    vector_bytes: int = 16
    max_block_size: int = 1
    max_block: tuple[int, ...] = (1, 1, 1)
    max_grid: tuple[int, ...] = (2**31 - 1,) * 3
    alignment_bytes: int = 256
    pci_address: str | None = None
    # For one of several slices of a card, as MIG makes them, its UUID.
    partition: str | None = None
    # The most work-items along one axis of a launch, where that has a limit of its own.
    max_grid_items: int | None = None
    integrated: bool = False
    simulated: bool = False
    usable: bool = True
    problem: str | None = None
    # The paths of the BLAS libraries that the cpu device can call, by label.
    blas: Mapping[str, str] = field(default_factory=dict)
    # Variables that a worker needs in order to see this device.
    environment: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.id} ({self.name})"

    @property
    def index(self) -> int:
        return int(self.id.partition(":")[2] or 0)

    @property
    def hardware(self) -> str:
        """The same for devices that compete for the same silicon."""
        if self.kind == "cpu" or RUNTIMES[self.backend].simulated:
            return "cpu"
        return self.partition or self.pci_address or self.id

    @property
    def facts(self) -> dict[str, Any]:
        """The names that a variant's expressions can use."""
        return {
            "device_units": self.compute_units,
            "device_vector_bytes": self.vector_bytes,
            "device_shared_bytes": self.shared_bytes,
            "device_capability": self.capability,
            "device_blas": tuple(self.blas),
            "device_threads": self.thread_counts,
        }

    @property
    def capability(self) -> int:
        """80 for sm_80, where CUDA source runs. Else 0."""
        return capability_of(self.architecture) if self.runs("cuda") else 0

    @property
    def thread_counts(self) -> tuple[int, ...]:
        """All the cores, half of them, and the powers of two."""
        units = self.compute_units
        powers = (2**power for power in range(units.bit_length()))
        return tuple(sorted({units, max(units // 2, 1), *powers}, reverse=True))

    @property
    def is_host(self) -> bool:
        return RUNTIMES[self.backend].is_host

    @property
    def is_emulated(self) -> bool:
        """For callers. gputool itself goes by `checking`."""
        return bool(RUNTIMES[self.backend].emulates)

    @property
    def checking(self) -> Checking:
        return RUNTIMES[self.backend].checking

    def lacks(self, dtype: str, place: str = "") -> KernelFault:
        reason = f"it needs {dtype} arithmetic{place}, which {self} does not have"
        return KernelFault(Status.UNSUPPORTED, reason)

    def runs(self, language: str) -> bool:
        return language in RUNTIMES[self.backend].languages


class Backend(Protocol):
    """One open device. Work is queued in order; transfers wait until they are done.

    A back end that can do more also inherits from the classes in `abilities`.
    """

    info: DeviceInfo
    # What the runtime raises.
    errors: tuple[type[Exception], ...]

    def current(self) -> AbstractContextManager[object]:
        """Within this, a library that is called works on this device."""

    def build(self, program: Program) -> Built: ...

    def allocate(self, nbytes: int, pooled: bool = False) -> Buffer: ...

    def release_idle(self) -> None:
        """Frees the pooled buffers that nothing uses."""

    def window(self, buffer: Buffer, offset: int, nbytes: int) -> Buffer:
        """Part of a buffer. `offset` is a multiple of the device's alignment."""

    def upload(self, buffer: Buffer, host: Bytes) -> None: ...

    def download(self, buffer: Buffer, host: Bytes) -> None: ...

    def copy(self, target: Buffer, source: Buffer, nbytes: int) -> None: ...

    def fill(self, buffer: Buffer, byte: int, nbytes: int) -> None: ...

    def wait_for_start(self) -> bool:
        """Waits until the last launch needs no more compiling. False if there is no telling."""

    def finish(self) -> None: ...

    def time(self, work: Callable[[], object]) -> float:
        """The milliseconds that the device spends on what `work` queues."""

    def as_array(self, buffer: Buffer, array: Array) -> Any:
        """The runtime's own kind of array, over `buffer`."""

    def as_buffer(self, array: Any) -> Buffer:
        """The reverse of `as_array`, for an array that is laid out as its kernel expects."""

    def address(self, array: Any) -> tuple[int, int]:
        """The allocation that a device array lies in, and its offset there in bytes."""

    def owner_of(self, array: Any) -> "Backend | None":
        """The back end that can use this device array without a copy. None for other objects."""


def open_backend(info: DeviceInfo) -> Backend:
    backend: Backend = RUNTIMES[info.backend].load().open_device(info)
    return backend


def list_backend(runtime: Runtime) -> list[DeviceInfo]:
    return list(runtime.load().list_devices(runtime.name))


def host_device() -> DeviceInfo:
    """With no BLAS libraries, which take a while to find."""
    return next(list_backend(runtime)[0] for runtime in RUNTIMES.values() if runtime.is_host)
