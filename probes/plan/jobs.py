"""Turns what a user asked to verify into jobs for one device."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from gputool.devices.capacity import check_types
from gputool.devices.status import KernelFault
from gputool.devices.suitability import default_of, preferred_variants, variant_obstacle
from gputool.fleet.handles import DeviceHandle
from gputool.messages.commands import DEFINED, command_line
from gputool.messages.errors import DeviceError, UsageError
from gputool.probes.plan.cases import Job, Settings, Sizing
from gputool.probes.plan.sampling import Sample, covering_sample
from gputool.probes.plan.served import Served
from gputool.probes.plan.suiting import suited
from gputool.probes.report import Coverage, Failure, Skip, VerifyResult
from gputool.profiles import lookup
from gputool.profiles.choice import Chooser
from gputool.profiles.ownership import entries_of
from gputool.profiles.profile import Entry, read_profile
from gputool.spec.dtypes import DTYPES
from gputool.spec.model import Configuration, KernelSpec, Variant
from gputool.spec.problem import Problem
from gputool.spec.request import Request, every_problem
from gputool.spec.space import EmptySpace, Space

# With more combinations of dtype and options than this, each set of options gets one dtype.
MANY_PROBLEMS = 12


def _choices(request: Request) -> list[Problem]:
    return list(every_problem(request.spec, request.dtype, request.options))


def _one_dtype_each(samples: Mapping[Problem, Sample]) -> dict[Problem, Sample]:
    """Keeps every combination of options, with the dtypes taking turns."""
    by_options = defaultdict(list)
    for problem in samples:
        by_options[tuple(problem.options.values())].append(problem)
    # The count of set bits does not fall in step with any one option.
    kept = (
        problems[i.bit_count() % len(problems)] for i, problems in enumerate(by_options.values())
    )
    return {problem: samples[problem] for problem in kept}


def _taking_turns(samples: Mapping[Problem, Sample]) -> list[tuple[Problem, Configuration]]:
    """As few pairs as give every problem a turn, and every place in the longest sample."""
    turns = max(len(samples), *(len(sample.configurations) for sample in samples.values()))
    pairs = []
    for turn, problem in zip(range(turns), itertools.cycle(samples)):
        configurations = samples[problem].configurations
        pairs.append((problem, configurations[turn % len(configurations)]))
    return pairs


def _layout(problem: Problem) -> list[object]:
    return [(a.name, a.dtype, a.shape, a.strides) for a in problem.arrays if a.role != "out"]


class JobPlanner:
    """Collects jobs. What is left out, and why, goes straight into `notes`."""

    def __init__(self, handle: DeviceHandle, settings: Settings) -> None:
        self._device, self._label, self._settings = handle.device, handle.label, settings
        self._effort = settings.effort
        self.jobs: list[Job] = []
        self.notes = VerifyResult(devices={handle.label: handle.device.name})

    def _skip(self, spec: KernelSpec, what: str, reason: str) -> None:
        if (skip := Skip(spec.name, what, reason)) not in self.notes.skipped:
            self.notes.skipped.append(skip)

    def _sized(self, request: Request, problem: Problem) -> list[Problem]:
        if not request.has_sizes:
            return [problem]
        sized = [(requested, problem.resized(requested.sizes)) for requested in request.problems]
        # Under another option, the user's arrays may no longer have the right shapes.
        return [
            dataclasses.replace(other, given=requested.given)
            for requested, other in sized
            if not requested.given or _layout(requested) == _layout(other)
        ]

    def add_sample(self, request: Request) -> None:
        """A covering sample of each variant's configurations."""
        spec = request.spec
        variants = [v for v in request.variants if set(request.parameters) <= set(v.parameters)]
        if not variants:
            raise UsageError(f"{spec.name}: no variant has all of {', '.join(request.parameters)}.")
        for variant in variants:
            problems = [
                problem
                for base in _choices(request)
                for problem in self._sized(request, self._suited(base, variant, request))
            ]
            # A variant that is made for only some dtypes or options has left nothing out.
            obstacles = [variant_obstacle(problem, variant, self._device) for problem in problems]
            if all(obstacles):
                for obstacle in obstacles:
                    self._skip(spec, f"variant {variant.name}", str(obstacle))
            samples = {
                problem: sample
                for problem, obstacle in zip(problems, obstacles, strict=True)
                if not obstacle and (sample := self._sample(problem, variant, request))
            }
            if samples:
                self._pair_off(samples, request, self._effort.crossed_jobs / len(variants))

    def _suited(self, problem: Problem, variant: Variant, request: Request) -> Problem:
        is_free = self._device.runs(variant.language.name) and not request.has_sizes
        return suited(problem, variant, self._device.facts) if is_free else problem

    def _sample(self, problem: Problem, variant: Variant, request: Request) -> Sample | None:
        space = Space(problem, variant, self._device.facts, request.parameters)
        try:
            default = default_of(space, problem, self._device)
            return covering_sample(space, default, self._settings.seed, self._effort.configurations)
        except EmptySpace as error:
            if len(problem.spec.variants) == 1 and len(_choices(request)) == 1:
                raise
            self._skip(problem.spec, f"variant {variant.name} {problem.dtype}", str(error))
            return None

    def _pair_off(
        self, samples: Mapping[Problem, Sample], request: Request, allowed: float
    ) -> None:
        """`allowed` is this variant's share of the jobs that may be crossed."""
        pairs = [
            (problem, configuration)
            for problem, sample in samples.items()
            for configuration in sample.configurations
        ]
        if len(pairs) > allowed and not request.has_sizes:
            if len(samples) > MANY_PROBLEMS:
                samples = _one_dtype_each(samples)
            pairs = _taking_turns(samples)
        first_problem, first = pairs[0]
        variant = request.spec.variants[first.variant]
        is_wanted = request.variant or variant in preferred_variants(first_problem, self._device)
        seen: set[Configuration] = set()
        for problem, configuration in dict.fromkeys(pairs):
            # Another dtype or option rarely changes the indexing, which the other sizes test.
            is_repeat = len(samples) > allowed / 2 and configuration in seen
            if request.has_sizes:
                sizing = Sizing.GIVEN
            elif self._effort.every_job_leads or (is_wanted and not seen):
                sizing = Sizing.ALL
            elif is_repeat or len(seen) >= self._effort.fuller_configurations:
                # The rest of a sample adds pairs of values, which show at the edges of tiles.
                sizing = Sizing.SOME_SMALL
            else:
                sizing = Sizing.SMALL_AND_LONG
            seen.add(configuration)
            self.jobs.append(Job(problem, configuration, sizing))
        totals = [sample.total for sample in samples.values()]
        total = None if None in totals else max(len(seen), *filter(None, totals))
        self.notes.coverage.append(Coverage(request.spec.name, variant.name, len(seen), total))

    def add_in_use(self, request: Request) -> None:
        """The configuration that `gputool.load` would run, for each dtype."""
        chooser = Chooser(request.spec, None)
        by_dtype = defaultdict(list)
        for problem in _choices(request):
            by_dtype[problem.dtype].append(problem)
        for i, problems in enumerate(by_dtype.values()):
            for problem in self._sized(request, problems[-i % len(problems)]):
                try:
                    check_types([DTYPES[problem.dtype].numpy], self._device)
                    configuration = chooser.choose(problem, self._device).configuration
                except (UsageError, DeviceError, KernelFault) as error:
                    self._skip(request.spec, problem.dtype, str(error))
                    continue
                self.jobs.append(
                    Job(
                        problem,
                        configuration,
                        Sizing.GIVEN if request.has_sizes else Sizing.SOME_SMALL_AND_OWN,
                    )
                )

    def add_stored(self, request: Request, path: Path) -> None:
        """Exactly the configurations in a profile."""
        spec = request.spec
        for entry in entries_of(spec, read_profile(path).entries, path):
            what = f"{entry.configuration} {entry.dtype}"
            if not lookup.is_wanted(entry, request):
                continue
            if not lookup.is_for(entry, self._device):
                self._skip(spec, what, f"it was tuned on another device, {entry.device}")
            elif stale := lookup.why_out_of_date(entry, spec, self._device.facts):
                self._stale(spec, entry, path, stale)
            else:
                base = lookup.problem_tuned(entry, spec)
                sizing = Sizing.GIVEN if request.has_sizes else Sizing.ALL
                served = Served.of(entry.span, base) if entry.span else None
                self.jobs += [
                    Job(p, entry.configuration, sizing, served) for p in self._sized(request, base)
                ]

    def _stale(self, spec: KernelSpec, entry: Entry, path: Path, reason: str) -> None:
        retune = command_line("tune", spec.target, stored=True, output=path)
        prune = command_line("profile", str(path), kernel=spec.target, prune=True)
        remedy = f"Tune it again: {retune}" + f"\nOr remove it: {prune}" * (spec.target != DEFINED)
        self.notes.failures.append(
            Failure(
                kernel=spec.name,
                kind="stale",
                variant=entry.variant,
                parameters=entry.parameters,
                sizes=entry.sizes,
                dtype=entry.dtype,
                options=entry.options,
                device=self._label,
                message=f"this entry is stale: {reason}",
                hint=remedy,
                reproduce=command_line(
                    "verify", spec.target, profile=path, dtype=entry.dtype, device=self._device.id
                ),
            )
        )
