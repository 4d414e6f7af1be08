"""Sites on a Dask cluster. Kernels still run in gputool's own workers."""

import contextlib
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

from gputool.devices.protocol import DeviceInfo
from gputool.devices.reservation import exclusive_use
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.selection import Request, Selector, best_device, parse_request
from gputool.fleet.connection import Connection
from gputool.fleet.sites import Site
from gputool.probes.examination import Settings
from gputool.profiles.journal import Trial
from gputool.profiles.profile import DeviceRecord, Verification
from gputool.spec.errors import DeviceError, GputoolError
from gputool.spec.problem import Problem
from gputool.tuning.rig import Final, LocalRig, Rig
from gputool.tuning.search import Candidate

Result = TypeVar("Result")


class Cluster(Connection):
    def __init__(
        self,
        address: str,
        request: Request = None,
        extra_blas: ExtraPaths = (),
        every: bool = False,
    ) -> None:
        """With no request, `every` means all devices, and otherwise those like each host's best."""
        super().__init__(address)
        self._extra_blas = list(extra_blas)
        self._request = parse_request(request) or (["all"] if every else [])
        self._found: dict[frozenset[str], list[Site]] = {}

    def sites(self, languages: Collection[str]) -> list[Site]:
        key = frozenset(languages)
        if key not in self._found:
            listed = self.on_each_worker(_choose, self._request, self._extra_blas, key)
            every = [
                _RemoteSite(self, address, self.hosts[address], device)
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
        hosted = self._cluster.submit(self._address, _HostedRig, (problem, self.device, settings))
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
        future = self._cluster.submit(self._address, method, arguments, self._hosted)
        return self._cluster.result(self._address, future)

    def measure(self, batch: Sequence[Candidate], best_ms: float | None) -> Iterator[Trial]:
        yield from self.call(_HostedRig.invoke, "measure", batch, best_ms)

    def final(self, candidates: Sequence[Candidate]) -> Final:
        final: Final = self.call(_HostedRig.invoke, "final", candidates)
        return final

    def verify(self, candidate: Candidate) -> Verification | Trial:
        verdict: Verification | Trial = self.call(_HostedRig.invoke, "verify", candidate)
        return verdict
