"""A site is one device on one machine. A fleet finds the sites that a command should use."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from gputool.devices.concurrency import side_by_side
from gputool.devices.protocol import DeviceInfo
from gputool.devices.reservation import exclusive_use
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.selection import Request, Selector
from gputool.probes.examination import Settings
from gputool.probes.report import Unchecked
from gputool.profiles.journal import Trial
from gputool.profiles.profile import Verification
from gputool.spec.errors import DeviceError
from gputool.spec.problem import Problem
from gputool.tuning.rig import Final, LocalRig, Rig
from gputool.tuning.search import Candidate

Result = TypeVar("Result")


class Site(Protocol):
    device: DeviceInfo
    # What users see: the device's id, with the host on a cluster.
    label: str
    # Sites that have this in common must take turns.
    hardware: str
    # Callbacks only work in this process.
    is_local: bool

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls `function(device, *arguments)` there. Raises DeviceError if the site is lost."""

    def reserve(self, waiting: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
        """Keeps other commands from timing on the hardware while a sweep runs."""

    def rig(
        self, problem: Problem, settings: Settings
    ) -> contextlib.AbstractContextManager[Rig]: ...


class Fleet(Protocol):
    # Machines on which no device could be chosen.
    unreachable: list[Unchecked]

    def sites(self, languages: Collection[str]) -> list[Site]: ...


class LocalSite:
    is_local = True

    def __init__(self, device: DeviceInfo) -> None:
        self.device, self.label, self.hardware = device, device.id, device.hardware

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(self.device, *arguments)

    def reserve(self, waiting: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
        return exclusive_use(self.device, waiting)

    def rig(self, problem: Problem, settings: Settings) -> contextlib.AbstractContextManager[Rig]:
        return LocalRig(problem, self.device, settings)


class LocalFleet:
    def __init__(self, request: Request, extra_blas: ExtraPaths) -> None:
        self.unreachable: list[Unchecked] = []
        self._selector = Selector(request, extra_blas)

    def sites(self, languages: Collection[str]) -> list[Site]:
        return [LocalSite(device) for device in self._selector.choose(languages)]


def taking_turns(function: Callable[[Site], Result], sites: Sequence[Site]) -> list[Result]:
    """All sites at once, except that those on the same hardware go one after another."""
    locks: dict[str, threading.Lock] = {site.hardware: threading.Lock() for site in sites}

    def in_turn(site: Site) -> Result:
        with locks[site.hardware]:
            return function(site)

    return side_by_side(in_turn, sites)


@contextlib.contextmanager
def rigs_for(
    sites: Sequence[Site],
    problem: Problem,
    settings: Settings,
    waiting: Callable[[], object],
    notes: list[str],
) -> Iterator[dict[str, Rig]]:
    """A rig on each site that can start one, by label."""
    locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
    with contextlib.ExitStack() as stack:
        # In a fixed order, so that two commands cannot each hold what the other waits for.
        for _, site in sorted({site.hardware: site for site in sites}.items()):
            stack.enter_context(site.reserve(waiting))

        def start(site: Site) -> Rig | None:
            try:
                return _SharedRig(
                    stack.enter_context(site.rig(problem, settings)), locks[site.hardware]
                )
            except DeviceError as error:
                notes.append(f"{site.label} was lost: {str(error).rstrip('.')}.")
                return None

        rigs = {
            s.label: rig for s, rig in zip(sites, side_by_side(start, sites), strict=True) if rig
        }
        if not rigs:
            raise DeviceError(" ".join(notes[-len(sites) :]))
        yield rigs


class _SharedRig:
    """Measures only while no other rig on the same hardware does."""

    def __init__(self, rig: Rig, lock: threading.Lock) -> None:
        self._rig, self._lock, self.width = rig, lock, rig.width

    def measure(self, batch: Sequence[Candidate], best_ms: float | None) -> Iterator[Trial]:
        with self._lock:
            yield from self._rig.measure(batch, best_ms)

    def final(self, candidates: Sequence[Candidate]) -> Final:
        return self._rig.final(candidates)

    def verify(self, candidate: Candidate) -> Verification | Trial:
        return self._rig.verify(candidate)
