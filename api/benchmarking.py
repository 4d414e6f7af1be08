"""`gputool.bench`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from numpy.typing import DTypeLike

from gputool import arguments
from gputool.diagnostics.blas import ExtraPaths
from gputool.fleet.cluster import open_fleet
from gputool.fleet.selection import DeviceNames
from gputool.kernels import Target
from gputool.measuring.series import Bencher
from gputool.messages.errors import check_positive
from gputool.profiles.bench_file import BenchResult
from gputool.spec.plan import Value


def bench(
    kernels: Target | Sequence[Target],
    *,
    profile: str | os.PathLike[str] | None = None,
    sizes: arguments.Sizes = None,
    dtype: DTypeLike | None = None,
    options: Mapping[str, Value] | None = None,
    variant: str | None = None,
    parameters: Mapping[str, Value] | None = None,
    baselines: Sequence[str] | None = None,
    crossovers: bool = False,
    measure: bool = False,
    max_time: float | None = None,
    device: DeviceNames = None,
    timeout: float | None = None,
    blas: ExtraPaths = (),
    progress: Callable[[str], None] | None = None,
) -> BenchResult:
    """Times the tuned configuration beside the default and the libraries that do the same job.

    `baselines` names the libraries to time, or is ["all"]. `max_time` is for each size.
    With `crossovers`, it times a range of sizes and stores in the profile which way is fastest.
    """
    check_positive(max_time=max_time, timeout=timeout)
    requests = arguments.requests(kernels, sizes, dtype, options, variant, parameters)
    path = None if profile is None else Path(profile)
    bencher = Bencher(path, max_time, timeout, crossovers, measure, progress or (lambda _: None))
    with open_fleet(None, device, blas, every=False, timed=True) as fleet:
        return bencher.run(fleet, requests, baselines)
