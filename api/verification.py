"""`gputool.verify`."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from gputool import arguments
from gputool.devices.emulated.choice import architecture_for, architecture_named
from gputool.devices.runtimes import RUNTIMES
from gputool.diagnostics.blas import ExtraPaths
from gputool.fleet.cluster import open_fleet
from gputool.fleet.selection import DeviceNames, parse_names
from gputool.kernels import Target, find_kernel, listed
from gputool.messages.errors import UsageError, check_positive
from gputool.probes.dispatch import catalogue_kernels_in, note_what_was_missed, verify_on
from gputool.probes.plan.cases import Settings
from gputool.probes.plan.effort import THOROUGH, USUAL, WHOLE_CATALOGUE
from gputool.probes.plan.values import check_case_name, inputs_that_get
from gputool.probes.report import Skip, VerifyResult
from gputool.probes.verifier import Progress
from gputool.profiles.ownership import entries_of
from gputool.profiles.profile import read_profile
from gputool.profiles.storage import make_folder
from gputool.spec.given import Inputs
from gputool.spec.plan import Value
from gputool.spec.scalars import as_held


def _with_the_emulator(device: DeviceNames) -> DeviceNames:
    emulators = [name for name, runtime in RUNTIMES.items() if runtime.emulates]
    backends = {name.partition(":")[0] for name in parse_names(device)}
    if backends and backends.isdisjoint(emulators):
        raise UsageError("`arch=` names the card to emulate. Leave it out for a real device.")
    return device or emulators


def verify(
    kernels: Target | Sequence[Target] = (),
    *,
    profile: str | os.PathLike[str] | None = None,
    sizes: arguments.Sizes = None,
    dtype: DTypeLike | None = None,
    options: Mapping[str, Value] | None = None,
    variant: str | None = None,
    parameters: arguments.Parameters = None,
    scalars: Mapping[str, Any] | None = None,
    case: str | None = None,
    seed: int = 0,
    thorough: bool = False,
    strict: bool = False,
    sanitize: bool = False,
    device: DeviceNames = None,
    timeout: float | None = None,
    blas: ExtraPaths = (),
    scheduler: str | None = None,
    progress: Progress | None = None,
    save: str | os.PathLike[str] | None = None,
    inputs: Inputs | None = None,
    max_time: float | None = None,
    arch: str | None = None,
) -> VerifyResult:
    """Compares kernels with their references. A kernel that fails is a result, not an exception.

    With `profile`, it checks exactly the stored configurations. With neither a kernel nor a
    profile, it checks the configuration in use for each kernel of the catalogue. The result is
    true only if it passed. Each failure's arrays go into a file in the folder `save`.
    `inputs` are arrays, or .npy files, to use in place of generated ones. They give the sizes.
    After `max_time` seconds it stops, and lists what it left out as unchecked.
    `arch`, such as "sm_90", is the card to emulate. The default is what the kernels need.
    """
    check_positive(timeout=timeout, max_time=max_time)
    deadline = time.time() + (max_time or math.inf)
    path, skipped = None if profile is None else Path(profile), list[Skip]()
    targets = listed(kernels)
    if path and not targets:
        kernels, skipped = catalogue_kernels_in(path)
    specs = {target: find_kernel(target) for target in targets if target != "all"}
    for spec in specs.values():
        arguments.check_has(spec, dtype, variant)
    chosen = [specs.get(target, target) for target in targets] or kernels or "all"
    requests = arguments.requests(chosen, sizes, dtype, options, variant, parameters, inputs)
    if path:
        entries = read_profile(path).entries
        requests = [request for request in requests if entries_of(request.spec, entries, path)]
        absent = [s.name for s in specs.values() if not entries_of(s, entries, path)]
        if absent or not requests:
            kernel = ", ".join(absent) if requests else "that kernel"
            raise UsageError(f"{path} has no entry for {kernel}. Tune it into that file first.")
    for request in requests:
        request.problems[0].scalars(scalars)
        if case:
            check_case_name(case, request.problems[0])
            if (
                not inputs_that_get(case.partition(":")[0], request.problems[0])
                and case != "normal"
            ):
                reason = "no input takes such values, so ordinary ones were used"
                skipped.append(Skip(request.spec.name, f"case {case}", reason))
    held = {name: as_held(value) for name, value in (scalars or {}).items()}
    folder = None if save is None else make_folder(Path(save))
    effort = THOROUGH if thorough else WHOLE_CATALOGUE if list(targets) == ["all"] else USUAL
    settings = Settings(seed, effort, strict, timeout, case, held, bool(folder), deadline)
    which = path or ("sample" if kernels or variant or parameters else "in use")
    architecture = architecture_named(arch) or architecture_for(r.variants for r in requests)
    if arch:
        device = _with_the_emulator(device)
    with open_fleet(scheduler, device, blas, every=True, timed=False) as fleet:
        result = fleet.before_canaries(
            lambda: verify_on(
                fleet, requests, settings, which, sanitize, progress, folder, architecture
            ),
            # Past the deadline there is no time for a canary, unless a kernel would get the blame.
            lambda found: found.passed or (settings.seconds_left <= 0 and not found.failures),
        )
    result.skipped[:0] = skipped
    names = [spec.name for spec in specs.values()]
    note_what_was_missed(result, names, every_device="all" not in (device or "all"))
    return result
