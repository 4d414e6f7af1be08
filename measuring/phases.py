"""Times the phases of a whole call, in the worker, by the very code that `gputool.load` runs."""

import functools
import statistics
import time
from collections.abc import Sequence
from typing import Any

from gputool.devices.transfers import call_with_arrays
from gputool.devices.worker.arena import Region
from gputool.devices.worker.child import announce
from gputool.devices.worker.session import HOUSEKEEPING_S, Session
from gputool.measuring.sampler import StoppingRule, sample
from gputool.spec.plan import Plan, span_bytes

CALLS = StoppingRule(at_least=4, at_most=31, seconds=0.15)


def time_phases(
    session: Session, plan: Plan, regions: Sequence[Region], arena_bytes: int, limit_s: float
) -> dict[str, dict[str, float]]:
    """The median milliseconds of each phase, for each way of calling."""
    memory, backend = session.shared_memory(arena_bytes), session.backend
    arrays = {r.array.name: r.array.view(r.parts(memory)[1].copy()) for r in regions}
    inputs = [region.array.name for region in regions if region.array.role == "in"]
    # The first input is taken to be the data, and the others its weights.
    kept_by_way = {"fresh": [], "pooled": [], "weights_kept": inputs[1:], "all_kept": list(arrays)}
    resident = {}
    for region in regions:
        buffer = backend.allocate(region.array.nbytes, pooled=True)
        backend.upload(buffer, span_bytes(arrays[region.array.name]))
        resident[region.array.name] = backend.as_array(buffer, region.array)
    results = {}
    for way, kept in kept_by_way.items():
        given = arrays | {name: resident[name] for name in kept}
        calls = sample(functools.partial(_one_call, session, plan, given, way, limit_s), CALLS)
        # The first call fills the pool.
        results[way] = {k: round(statistics.median(c[k] for c in calls[1:]), 4) for k in calls[0]}
    return results


def _one_call(
    session: Session, plan: Plan, given: dict[str, Any], way: str, limit_s: float
) -> dict[str, float]:
    announce(HOUSEKEEPING_S + limit_s, "call")
    executable, shapes = session.executable(plan.program), {a.name: a.shape for a in plan.arrays}
    phases: dict[str, float] = {}
    start = time.perf_counter()

    def phase_ended(name: str) -> None:
        nonlocal start
        session.backend.finish()
        phases[name], start = (time.perf_counter() - start) * 1e3, time.perf_counter()

    to_host, pooled = way != "all_kept", way != "fresh"
    call_with_arrays(session.backend, executable, plan, given, shapes, to_host, pooled, phase_ended)
    return phases
