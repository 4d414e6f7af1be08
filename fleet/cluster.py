"""Sites on an existing dask.distributed cluster. Kernels still run in gputool's own workers."""

import contextlib
import importlib.metadata
import logging
import platform
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Self, TypeVar

from gputool.devices.concurrency import side_by_side
from gputool.devices.protocol import DeviceInfo
from gputool.devices.supervisor import Cancelled, current_scope
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.selection import Request, Selector, best_device, parse_request
from gputool.fleet.sites import Site
from gputool.probes.examination import Settings
from gputool.probes.report import Unchecked
from gputool.profiles.journal import Trial
from gputool.profiles.profile import DeviceRecord, Verification
from gputool.spec.errors import DeviceError, GputoolError, UsageError
from gputool.spec.problem import Problem
from gputool.tuning.rig import Final, LocalRig, Rig
from gputool.tuning.search import Candidate
from gputool.tuning.timing import exclusive_use

Result = TypeVar("Result")
CONNECT_S = 6
# How often to check that the worker of an unfinished task is still there.
WATCH_S = 1.0


class Cluster:
    def __init__(
        self,
        address: str,
        request: Request = None,
        extra_blas: ExtraPaths = (),
        every: bool = False,
    ) -> None:
        """With no request, `every` means all devices, and otherwise those like each host's best."""
        self._address, self._extra_blas = address, list(extra_blas)
        self._request = parse_request(request) or (["all"] if every else [])
        self.unreachable: list[Unchecked] = []
        # What users see for each worker's address.
        self.names: dict[str, str] = {}
        self._hosts: dict[str, str] = {}
        self._found: dict[frozenset[str], list[Site]] = {}

    def __enter__(self) -> Self:
        try:
            import distributed
        except ImportError:
            remedy = "It is gputool's `cluster` extra: pip install 'dask[distributed]'"
            raise DeviceError(f"--scheduler needs Dask, which is not installed. {remedy}") from None
        # What matters is reported as an error; Dask's own log of it is pages of tracebacks.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self.client = distributed.Client(self._address, timeout=CONNECT_S, set_as_default=False)
        except OSError as error:
            raise DeviceError(
                f"The scheduler at {self._address} cannot be reached: {error}"
            ) from None
        except (ValueError, TypeError, RuntimeError) as error:
            example = "An address looks like tcp://HOST:8786; TLS comes from Dask's configuration."
            raise UsageError(f"--scheduler {self._address}: {error}. {example}") from None
        try:
            self._meet_workers()
        except BaseException:
            self.client.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close(timeout=CONNECT_S)

    def _meet_workers(self) -> None:
        # A cluster that was started a moment ago has workers on their way.
        with contextlib.suppress(TimeoutError):
            self.client.wait_for_workers(1, timeout=CONNECT_S)
        # Only functions from the standard library, since a worker may lack gputool altogether.
        versions = self.client.run(importlib.metadata.version, "gputool", on_error="return")
        if not versions:
            raise DeviceError(f"The scheduler at {self._address} has no workers.")
        own = importlib.metadata.version("gputool")
        self._hosts = self.client.run(platform.node, on_error="ignore")
        for address, version in versions.items():
            if version != own:
                has = f"gputool {version}" if isinstance(version, str) else "no gputool"
                raise DeviceError(
                    f"The worker {address} on {self._hosts.get(address)} has {has}, and this is "
                    f"gputool {own}. Install the same version everywhere."
                )
        counts = Counter(self._hosts.values())
        self.names = {
            address: host if counts[host] == 1 else f"{host}:{address.rpartition(':')[2]}"
            for address, host in sorted(self._hosts.items(), key=lambda item: item[::-1])
        }

    def submit(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.client.submit(function, *arguments, workers=[address], pure=False)

    def result(self, address: str, future: Any) -> Any:
        """A task that is tied to a lost worker would wait for ever, so the worker is watched."""
        import distributed

        lost = (distributed.KilledWorker, distributed.CancelledError, OSError)
        while True:
            if (scope := current_scope.get()) and scope.cancelled:
                raise Cancelled
            try:
                with contextlib.suppress(TimeoutError):
                    return future.result(timeout=WATCH_S)
                if self.client.status != "running" or address not in self.client.nthreads():
                    break
            except lost:
                break
        with contextlib.suppress(Exception):
            future.cancel()
        raise DeviceError(f"the Dask worker {address} is gone")

    def call(self, address: str, function: Callable[..., Result], *arguments: Any) -> Result:
        # Wrapped, because Dask looks inside containers and dataclasses for its own objects.
        result: Result = self.result(address, self.submit(address, _Call(function, arguments)))
        return result

    def on_each_worker(self, function: Callable[..., Result], *arguments: Any) -> dict[str, Result]:
        """By address. A worker that is lost, or has no usable device, is noted as unreachable."""

        def attempt(address: str) -> tuple[str, Result] | None:
            try:
                return address, self.call(address, function, *arguments)
            except DeviceError as error:
                if (lost := Unchecked(self.names[address], str(error))) not in self.unreachable:
                    self.unreachable.append(lost)
                return None

        return dict(filter(None, side_by_side(attempt, list(self.names))))

    def sites(self, languages: Collection[str]) -> list[Site]:
        key = frozenset(languages)
        if key not in self._found:
            listed = self.on_each_worker(_choose, self._request, self._extra_blas, key)
            every = [
                _RemoteSite(self, address, self._hosts[address], device)
                for address, devices in listed.items()
                for device in devices
            ]
            # dask-cuda shows every card to every worker, each with its own card first.
            cards: dict[object, Site] = {}
            for site in sorted(every, key=lambda site: site.device.index):
                is_card = site.device.kind == "gpu"
                cards.setdefault((site.hardware, site.device.backend) if is_card else site, site)
            self._found[key] = sorted(cards.values(), key=lambda site: site.label)
        if not self._found[key]:
            reasons = "\n".join(f"{lost.device}: {lost.reason}" for lost in self.unreachable)
            raise DeviceError(f"No worker has a usable device.\n{reasons}")
        return self._found[key]


class _Call:
    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._function, self._arguments = function, arguments
        self.__name__ = f"gputool-{function.__name__.strip('_')}"

    def __call__(self, *leading: Any) -> Any:
        return self._function(*leading, *self._arguments)


def _choose(
    request: list[str], extra_blas: ExtraPaths, languages: Collection[str]
) -> list[DeviceInfo]:
    selector = Selector(request, extra_blas)
    chosen = selector.choose(languages)
    best = best_device(chosen, languages)
    if request or best is None:
        return chosen
    model = DeviceRecord.of(best).model
    return [
        d
        for d in selector.devices([best.backend])
        if d.usable and DeviceRecord.of(d).model == model
    ]


class _RemoteSite:
    is_local = False

    def __init__(self, cluster: Cluster, address: str, host: str, device: DeviceInfo) -> None:
        self._cluster, self._address = cluster, address
        self.device = device
        self.label = f"{cluster.names[address]}/{device.id}"
        self.hardware = f"{host}/{device.hardware}"

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self._cluster.call(self._address, function, self.device, *arguments)

    def reserve(self, waiting: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
        """Each task takes the lock itself, so that a client that vanishes holds nothing."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def rig(self, problem: Problem, settings: Settings) -> Iterator[Rig]:
        opening = _Call(_HostedRig, (problem, self.device, settings))
        hosted = self._cluster.submit(self._address, opening)
        rig = _RemoteRig(self._cluster, self._address, hosted)
        try:
            yield rig
            with contextlib.suppress(GputoolError):
                rig.call(_HostedRig.close)
        finally:
            hosted.release()


class _HostedRig:
    """Lives on a Dask worker as a task's result, and closes when Dask lets go of it."""

    def __init__(self, problem: Problem, device: DeviceInfo, settings: Settings) -> None:
        self._device = device
        with exclusive_use(device):
            self._rig = LocalRig(problem, device, settings).__enter__()
        self._finalizer = weakref.finalize(self, self._rig.__exit__)

    def width(self) -> int:
        return self._rig.width

    def invoke(self, method: str, *arguments: Any) -> Any:
        with exclusive_use(self._device):
            result = getattr(self._rig, method)(*arguments)
            return list(result) if method == "measure" else result

    def close(self) -> None:
        self._finalizer()


class _RemoteRig:
    def __init__(self, cluster: Cluster, address: str, hosted: Any) -> None:
        self._cluster, self._address, self._hosted = cluster, address, hosted
        self.width: int = self.call(_HostedRig.width)

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        future = self._cluster.submit(self._address, _Call(method, arguments), self._hosted)
        return self._cluster.result(self._address, future)

    def measure(self, batch: Sequence[Candidate], best_ms: float | None) -> Iterator[Trial]:
        yield from self.call(_HostedRig.invoke, "measure", batch, best_ms)

    def final(self, candidates: Sequence[Candidate]) -> Final:
        final: Final = self.call(_HostedRig.invoke, "final", candidates)
        return final

    def verify(self, candidate: Candidate) -> Verification | Trial:
        verdict: Verification | Trial = self.call(_HostedRig.invoke, "verify", candidate)
        return verdict
