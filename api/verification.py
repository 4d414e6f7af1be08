"""`gputool.verify`."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from numpy.typing import DTypeLike

from gputool import arguments
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.selection import Request
from gputool.fleet.sites import Site, taking_turns
from gputool.kernels import Target, catalogue_names, find_kernels
from gputool.probes.agenda import Agenda, Wishes
from gputool.probes.coverage import every_problem
from gputool.probes.examination import Settings
from gputool.probes.report import Skip, Unchecked, VerifyResult
from gputool.probes.values import check_case_name
from gputool.probes.verifier import Progress, run_jobs
from gputool.profiles import lookup
from gputool.profiles.profile import Entry, read_profile
from gputool.spec.errors import DeviceError, UsageError, check_positive
from gputool.spec.plan import Value
from gputool.spec.problem import dtype_name


def verify(
    kernels: Target | Sequence[Target] = (),
    *,
    profile: str | os.PathLike[str] | None = None,
    sizes: arguments.Sizes = None,
    dtype: DTypeLike | None = None,
    options: Mapping[str, Value] | None = None,
    variant: str | None = None,
    parameters: Mapping[str, Value] | None = None,
    scalars: Mapping[str, float] | None = None,
    case: str | None = None,
    seed: int = 0,
    thorough: bool = False,
    strict: bool = False,
    sanitize: bool = False,
    device: Request = None,
    timeout: float | None = None,
    blas: ExtraPaths = (),
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> VerifyResult:
    """Compares kernels with their references. A kernel that fails is a result, not an exception.

    With `profile`, it checks exactly the stored configurations. With neither a kernel nor a
    profile, it checks the configuration in use for each kernel of the catalogue.
    """
    check_positive(timeout=timeout)
    result, path = VerifyResult(), None if profile is None else Path(profile)
    entries = read_profile(path).entries if path else []
    targets = kernels or (_named_in(entries, path, result) if path else "all")
    dtype = dtype_name(dtype)
    specs = arguments.narrowed(find_kernels(targets), dtype, variant)
    if path:
        specs = [spec for spec in specs if lookup.entries_of(spec, entries, path)]
        if not specs:
            raise UsageError(
                f"{path} has no entry for that kernel. Run `gputool tune` with -o first."
            )
    wishes = []
    for spec in specs:
        sized = arguments.problems_of(spec, specs, sizes, dtype, options)
        own_options = arguments.own_share(options or {}, "option", spec, specs)
        own_parameters = arguments.own_share(parameters or {}, "parameter", spec, specs)
        sized[0].scalars(scalars)
        if case:
            check_case_name(case, sized[0])
        own_sizes = [problem.sizes for problem in sized] if arguments.size_list(sizes) else []
        problems = list(every_problem(spec, dtype, own_options))
        wishes.append(Wishes(spec, problems, own_sizes, variant, own_parameters))

    settings = Settings(seed, thorough, strict, timeout, case, scalars or {})
    with arguments.open_fleet(scheduler, device, blas, every=True) as fleet:
        agendas: dict[str, tuple[Site, Agenda]] = {}
        for wish in wishes:
            for site in fleet.sites(arguments.languages_of(wish.spec, variant)):
                for extents in wish.sizes:
                    arguments.check_fits(wish.problems[0].resized(extents), site)
                fresh = site, Agenda(site.device, site.label, settings)
                agenda = agendas.setdefault(site.label, fresh)[1]
                if path:
                    agenda.add_stored(wish, entries, path)
                elif kernels or variant or parameters:
                    agenda.add_sample(wish)
                else:
                    agenda.add_in_use(wish)

        def check(site: Site) -> VerifyResult:
            agenda = agendas[site.label][1]
            try:
                if agenda.jobs:
                    listener = progress if site.is_local else None
                    found = site.run(
                        run_jobs, site.label, agenda.jobs, settings, sanitize, listener
                    )
                    agenda.notes.add(found)
            except DeviceError as error:
                if site.is_local and len(agendas) == 1:
                    raise
                agenda.notes.unchecked.append(Unchecked(site.label, str(error)))
            return agenda.notes

        result.unchecked += fleet.unreachable
        for part in taking_turns(check, [site for site, _ in agendas.values()]):
            result.add(part)
    return result


def _named_in(entries: Sequence[Entry], path: Path, result: VerifyResult) -> list[str]:
    """A profile is data, and may not choose a user's reference to run. Only a person may."""
    commands = {
        entry.kernel: shlex.join(
            ["gputool", "verify", str(path.parent / entry.path), "--profile", str(path)]
        )
        for entry in entries
        if entry.path
    }
    for kernel, command in commands.items():
        result.skipped.append(
            Skip(kernel, "every entry", f"name the kernel to check it:\n{command}")
        )
    names = [
        name for name in catalogue_names() if any(e.kernel == name and not e.path for e in entries)
    ]
    if not names:
        advice = "".join(f"\nName the kernel: {command}" for command in commands.values())
        raise UsageError(f"{path} has no entry for a kernel of the catalogue.{advice}")
    return names
