"""Devices on a Dask cluster. Kernels still run in gputool's own workers."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from gputool.devices.discovery import best_device
from gputool.devices.protocol import DeviceInfo
from gputool.devices.reservation import Waiting, exclusive_use
from gputool.devices.worker.forks import forking
from gputool.diagnostics.blas import ExtraPaths
from gputool.fleet.connection import Connection
from gputool.fleet.handles import DeviceHandle, Fleet
from gputool.fleet.selection import DeviceNames, Selector, parse_names
from gputool.messages.errors import DeviceError, GputoolError
from gputool.profiles.profile import DeviceRecord

Result = TypeVar("Result")


@contextlib.contextmanager
def open_fleet(
    scheduler: str | None, names: DeviceNames, blas: ExtraPaths, *, every: bool, timed: bool
) -> Iterator[Fleet]:
    """With no names, a cluster gives `every` device, or else those like each host's best."""
    if scheduler is None:
        with forking(), Fleet(Selector(names, blas, timed)) as fleet:
            yield fleet
        return
    with Cluster(scheduler, parse_names(names) or (["all"] if every else []), blas, timed) as fleet:
        yield fleet


class Cluster(Connection, Fleet):
    def __init__(self, address: str, names: list[str], blas: ExtraPaths, timed: bool) -> None:
        super().__init__(address)
        self._choice = (names, list(blas), timed)
        self._found: dict[frozenset[str], list[DeviceHandle]] = {}

    def handles(self, languages: Collection[str]) -> list[DeviceHandle]:
        key = frozenset(languages)
        if key not in self._found:
            listed = self.on_each_worker(_choose, *self._choice, key)
            every = [
                _RemoteHandle(self, worker, device)
                for worker, devices in listed.items()
                for device in devices
            ]
            # dask-cuda shows every card to every worker, each with its own card first.
            cards: dict[object, DeviceHandle] = {}
            for remote in sorted(every, key=lambda handle: handle.device.index):
                is_card = remote.device.kind == "gpu" and not remote.device.simulated
                identity = (remote.hardware, remote.device.backend) if is_card else remote
                cards.setdefault(identity, remote)
            self._found[key] = sorted(cards.values(), key=lambda handle: handle.label)
        if not self._found[key]:
            reasons = "\n".join(f"{lost.device}: {lost.reason}" for lost in self.unreachable)
            raise DeviceError(f"No worker has a usable device.\n{reasons}")
        return self._found[key]

    def before_canaries(
        self, work: Callable[[], Result], shows_health: Callable[[Result], object]
    ) -> Result:
        """Each worker runs its canaries as it lists its devices."""
        return work()


def _choose(
    names: list[str], blas: ExtraPaths, timed: bool, languages: Collection[str]
) -> list[DeviceInfo]:
    selector = Selector(names, blas, timed)
    chosen = selector.choose(languages)
    if names or (best := best_device(chosen, languages)) is None:
        return chosen
    model, others = DeviceRecord.of(best).model, selector.devices([best.backend])
    return [other for other in others if other.usable and DeviceRecord.of(other).model == model]


class _RemoteHandle(DeviceHandle):
    """Each task takes the lock itself, so that a client that vanishes holds nothing."""

    is_local = False

    def __init__(self, cluster: Cluster, address: str, device: DeviceInfo) -> None:
        super().__init__(device)
        self._cluster, self._address = cluster, address
        self.label = f"{cluster.names[address]}/{device.id}"
        self.hardware = f"{cluster.hosts[address]}/{device.hardware}"

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        there = DeviceHandle(self.device).run
        return cast(Result, self._cluster.call(self._address, there, function, *arguments))

    def share(self, deadline: float, function: Callable[..., Result], *arguments: Any) -> Result:
        there = DeviceHandle(self.device).share
        done = self._cluster.call(self._address, there, deadline, function, *arguments)
        return cast(Result, done)

    def reserve(self, waiting: Waiting) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def host(self, factory: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        cluster, address = self._cluster, self._address
        hosted = cluster.submit(address, _Hosted, (self.device, factory, arguments))

        def call(method: Callable[..., Any], *arguments: Any) -> Any:
            return cluster.result(address, cluster.submit(address, method, arguments, hosted))

        try:
            yield _Proxy(functools.partial(call, _Hosted.invoke))
            with contextlib.suppress(GputoolError):
                call(_Hosted.close)
        finally:
            hosted.release()


class _Hosted:
    """Lives on a Dask worker as a task's result, and closes when Dask lets go of it."""

    def __init__(self, device: DeviceInfo, factory: Callable[..., Any], arguments: Any) -> None:
        self._device = device
        with exclusive_use(device):
            self._guest = factory(device, *arguments).__enter__()
        self._finalizer = weakref.finalize(self, self._guest.__exit__)

    def invoke(self, method: str, *arguments: Any) -> Any:
        with exclusive_use(self._device):
            result = getattr(self._guest, method)(*arguments)
            return list(result) if isinstance(result, Iterator) else result

    def close(self) -> None:
        self._finalizer()


class _Proxy:
    def __init__(self, invoke: Callable[..., Any]) -> None:
        self._invoke = invoke

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._invoke, method)
