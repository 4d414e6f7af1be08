"""`gputool.tune`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from numpy.typing import DTypeLike

from gputool import arguments
from gputool.diagnostics.blas import ExtraPaths
from gputool.fleet.cluster import open_fleet
from gputool.fleet.selection import DeviceNames
from gputool.kernels import Target
from gputool.messages.errors import UsageError, check_positive
from gputool.probes.plan.cases import Settings
from gputool.profiles.profile import read_profile
from gputool.profiles.storage import check_writable, default_profile
from gputool.spec.given import Inputs
from gputool.spec.plan import Value
from gputool.tuning.campaign import Campaign
from gputool.tuning.guides import check_used
from gputool.tuning.records import Records
from gputool.tuning.replay import Recording
from gputool.tuning.replay import replay as run_replay
from gputool.tuning.results import TuneResult
from gputool.tuning.strategies import strategy_named
from gputool.tuning.sweep import Budget, Listener
from gputool.tuning.warm_start import read_guides

# A replay has no clock to stop it.
DEFAULT_REPLAY_TRIALS = 200


def tune(
    kernels: Target | Sequence[Target] = (),
    *,
    sizes: arguments.Sizes = None,
    dtype: DTypeLike | None = None,
    options: Mapping[str, Value] | None = None,
    variant: str | None = None,
    parameters: arguments.Parameters = None,
    max_trials: int | None = None,
    max_time: float | None = None,
    strategy: str = "model",
    seed: int = 0,
    fresh: bool = False,
    profile: str | os.PathLike[str] | None = None,
    replay: str | os.PathLike[str] | None = None,
    device: DeviceNames = None,
    timeout: float | None = None,
    blas: ExtraPaths = (),
    scheduler: str | None = None,
    progress: Listener | None = None,
    strict: bool = False,
    inputs: Inputs | None = None,
    warm_start: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    configs: int | None = None,
    stored: bool = False,
) -> TuneResult:
    """Finds the fastest right configuration for each kernel and size, and stores it in `profile`.

    `max_trials` is for each sweep and counts what the journal already has. `max_time` is for the
    searches together. `parameters` gives some parameters one value, or a list of them. If `strict`,
    a configuration with a warning cannot win. `inputs` are arrays, or .npy files, on which to time
    and check. `warm_start` are files of trials from elsewhere, which only guide the search.

    A size such as `{"n": (16, 4096)}` is a span, for which at most `configs` configurations are
    stored. With `stored`, the sizes and spans are those that the profile has for this device.
    """
    check_positive(max_trials=max_trials, max_time=max_time, timeout=timeout, configs=configs)
    method, exhaustive = strategy_named(strategy), strategy == "exhaustive"
    files = [warm_start] if isinstance(warm_start, str | os.PathLike) else warm_start or []
    guides = {os.fspath(file): read_guides(Path(file)) for file in files}
    if replay is not None:
        if kernels or profile or stored or (inputs is not None and len(inputs)):
            raise UsageError("`replay=` takes no kernel and writes no profile.")
        trials = max_trials or (None if exhaustive else DEFAULT_REPLAY_TRIALS)
        check_used(guides, [recording := Recording(Path(replay))])
        given = [guide for found in guides.values() for guide in found]
        return TuneResult([run_replay(recording, method, trials, seed, given)])

    path = default_profile() if profile is None else Path(profile)
    if stored and (sizes or inputs):
        raise UsageError("`stored=` takes its sizes from the profile. Tune other sizes apart.")
    requests = arguments.requests(
        kernels, sizes, dtype, options, variant, parameters, inputs, takes_spans=True
    )
    if configs and not (stored or any(request.spans for request in requests)):
        raise UsageError("`configs=` is for a span. Give one in `sizes=`, as in n=16..4096.")
    check_writable(path)
    read_profile(path, missing_ok=not stored)
    has_limit = max_time or max_trials or exhaustive
    budget = Budget(max_trials, max_time) if has_limit else None
    settings, records = Settings(seed, strict=strict, timeout=timeout), Records(path, fresh, guides)
    campaign = Campaign(records, method, settings, progress or (lambda _: None), configs, stored)
    with open_fleet(scheduler, device, blas, every=False, timed=True) as fleet:
        return fleet.before_canaries(lambda: campaign.run(fleet, requests, budget), bool)
