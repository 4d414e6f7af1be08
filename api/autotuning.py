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
from gputool.probes.cases import Settings
from gputool.profiles.profile import read_profile
from gputool.profiles.storage import check_writable, default_profile
from gputool.spec.errors import UsageError, check_positive
from gputool.spec.given import Inputs
from gputool.spec.plan import Value
from gputool.tuning.campaign import Campaign
from gputool.tuning.replay import Recording
from gputool.tuning.replay import replay as run_replay
from gputool.tuning.results import TuneResult
from gputool.tuning.strategies import strategy_named
from gputool.tuning.sweep import Budget, Listener

# A replay has no clock to stop it.
DEFAULT_REPLAY_TRIALS = 200


def tune(
    kernels: Target | Sequence[Target] = (),
    *,
    sizes: arguments.Sizes = None,
    dtype: DTypeLike | None = None,
    options: Mapping[str, Value] | None = None,
    variant: str | None = None,
    parameters: Mapping[str, Value] | None = None,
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
) -> TuneResult:
    """Finds the fastest right configuration for each kernel and size, and stores it in `profile`.

    `max_trials` is for each sweep and counts what the journal already has. `max_time` is for the
    searches together. `parameters` holds some parameters at one value. If `strict`, a configuration
    with a warning cannot win. `inputs` are arrays, or .npy files, on which to time and check.
    """
    check_positive(max_trials=max_trials, max_time=max_time, timeout=timeout)
    method, exhaustive = strategy_named(strategy), strategy == "exhaustive"
    if replay is not None:
        if kernels or profile or (inputs is not None and len(inputs)):
            raise UsageError("`replay=` takes no kernel and writes no profile.")
        trials = max_trials or (None if exhaustive else DEFAULT_REPLAY_TRIALS)
        return TuneResult([run_replay(Recording(Path(replay)), method, trials, seed)])

    requests = arguments.requests(kernels, sizes, dtype, options, variant, parameters, inputs)
    path = default_profile() if profile is None else Path(profile)
    check_writable(path)
    read_profile(path, missing_ok=True)
    has_limit = max_time or max_trials or exhaustive
    budget = Budget(max_trials, max_time) if has_limit else None
    campaign = Campaign(
        path, method, Settings(seed=seed, strict=strict, timeout=timeout), fresh, progress
    )
    with open_fleet(scheduler, device, blas, every=False, timed=True) as fleet:
        return campaign.run(fleet, requests, budget)
