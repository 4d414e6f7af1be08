"""Turns what a user asked to verify into jobs for one device."""

import dataclasses
import itertools
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputool.devices.limits import check_types
from gputool.devices.protocol import DeviceInfo, Unsupported
from gputool.devices.suitability import preferred_variants, variant_obstacle
from gputool.probes.coverage import Sample, covering_sample
from gputool.probes.examination import Job, Settings
from gputool.probes.report import Coverage, Failure, Skip, VerifyResult
from gputool.probes.shapes import Shapes
from gputool.profiles import lookup
from gputool.profiles.choice import Chooser
from gputool.profiles.profile import Entry
from gputool.spec.errors import DeviceError, UsageError
from gputool.spec.model import Configuration, KernelSpec, Variant, describe_configuration
from gputool.spec.plan import Value
from gputool.spec.planning import unmet_requirement
from gputool.spec.problem import Problem
from gputool.spec.space import EmptySpace, Space

# Up to this many jobs, every configuration meets every dtype and option. Past it, they are paired
# off, so that each is still checked at least once.
ALL_PAIRS = 24


@dataclass(frozen=True)
class Wishes:
    """What was asked of one kernel. `problems` has each dtype and option to cover."""

    spec: KernelSpec
    problems: Sequence[Problem]
    # If any are given, no other sizes are tried.
    sizes: Sequence[Mapping[str, int]] = ()
    variant: str | None = None
    parameters: Mapping[str, Value] = field(default_factory=dict)


def _one_dtype_each(samples: Mapping[Problem, Sample]) -> dict[Problem, Sample]:
    """Keeps every combination of options, with the dtypes taking turns."""
    by_options = defaultdict(list)
    for problem in samples:
        by_options[tuple(problem.options.values())].append(problem)
    # The count of set bits does not fall in step with any one option.
    kept = (own[i.bit_count() % len(own)] for i, own in enumerate(by_options.values()))
    return {problem: samples[problem] for problem in kept}


class Agenda:
    """Collects jobs. What is left out, and why, goes straight into `notes`."""

    def __init__(self, device: DeviceInfo, label: str, settings: Settings) -> None:
        self._device, self._label, self._settings = device, label, settings
        self.jobs: list[Job] = []
        self.notes = VerifyResult(devices={label: device.name})

    def _skip(self, spec: KernelSpec, what: str, reason: str) -> None:
        if (skip := Skip(spec.name, what, reason)) not in self.notes.skipped:
            self.notes.skipped.append(skip)

    def _sized(self, wishes: Wishes, problem: Problem) -> list[Problem]:
        return [problem.resized(sizes) for sizes in wishes.sizes] or [problem]

    def add_sample(self, wishes: Wishes) -> None:
        """A covering sample of each variant's configurations."""
        spec = wishes.spec
        variants = [v for v in spec.variants.values() if wishes.variant in (None, v.name)]
        variants = [v for v in variants if set(wishes.parameters) <= set(v.parameters)]
        if not variants:
            raise UsageError(f"{spec.name}: no variant has all of {', '.join(wishes.parameters)}.")
        for variant in variants:
            samples = {
                problem: sample
                for base in wishes.problems
                for problem in self._sized(wishes, self._suited(base, variant, wishes))
                if (sample := self._sample(problem, variant, wishes))
            }
            if samples:
                self._pair_off(samples, wishes, ALL_PAIRS // len(variants))

    def _suited(self, problem: Problem, variant: Variant, wishes: Wishes) -> Problem:
        """For a variant that needs special shapes, the nearest of them to the default sizes."""
        if wishes.sizes or not unmet_requirement(problem, variant, self._device.facts):
            return problem
        first_values = {name: values[0] for name, values in variant.parameters.items()}
        unconstrained = Configuration(dataclasses.replace(variant, constraints=()), first_values)
        shapes = Shapes(problem, unconstrained, self._device.facts, self._settings.seed)
        return shapes.nearest({})

    def _sample(self, problem: Problem, variant: Variant, wishes: Wishes) -> Sample | None:
        if obstacle := variant_obstacle(problem, variant, self._device):
            self._skip(problem.spec, f"variant {variant.name}", obstacle)
            return None
        fixed = {name: (value,) for name, value in wishes.parameters.items()}
        space = Space(problem, variant, self._device.facts, fixed)
        try:
            return covering_sample(space, self._settings.seed, self._settings.thorough)
        except EmptySpace as error:
            if len(problem.spec.variants) == 1 and len(wishes.problems) == 1:
                raise
            self._skip(problem.spec, f"variant {variant.name} {problem.dtype}", str(error))
            return None

    def _pair_off(self, samples: Mapping[Problem, Sample], wishes: Wishes, allowed: int) -> None:
        thorough = self._settings.thorough
        pairs = [(p, c) for p, sample in samples.items() for c in sample.configurations]
        if len(pairs) > allowed and not (thorough or wishes.sizes):
            if len(samples) > ALL_PAIRS // 2:
                samples = _one_dtype_each(samples)
            turns = max(len(samples), *(len(sample.configurations) for sample in samples.values()))
            cycle = zip(range(turns), itertools.cycle(samples))
            pairs = [(p, (own := samples[p].configurations)[i % len(own)]) for i, p in cycle]
        first_problem, first = pairs[0]
        is_preferred = first.variant in preferred_variants(first_problem, self._device)
        seen: set[Configuration] = set()
        for i, (problem, configuration) in enumerate(dict.fromkeys(pairs)):
            leads = thorough or (i == 0 and (is_preferred or wishes.variant is not None))
            # Another dtype or option rarely changes the indexing, which the other sizes test.
            repeats = len(samples) > allowed // 2 and configuration in seen
            reach = (
                "exact" if wishes.sizes else "full" if leads else "brief" if repeats else "light"
            )
            seen.add(configuration)
            self.jobs.append(Job(problem, configuration, reach))
        totals = [sample.total for sample in samples.values()]
        checked = len({configuration for _, configuration in pairs})
        total = None if None in totals else max(checked, *filter(None, totals))
        self.notes.coverage.append(Coverage(wishes.spec.name, first.variant.name, checked, total))

    def add_in_use(self, wishes: Wishes) -> None:
        """The configuration that `gputool.load` would run, for each dtype."""
        chooser = Chooser(wishes.spec, None)
        by_dtype = defaultdict(list)
        for problem in wishes.problems:
            by_dtype[problem.dtype].append(problem)
        for i, problems in enumerate(by_dtype.values()):
            for problem in self._sized(wishes, problems[-i % len(problems)]):
                try:
                    check_types([problem.dtype], self._device)
                    configuration = chooser.choose(problem, self._device).configuration
                except (UsageError, DeviceError, Unsupported) as error:
                    self._skip(wishes.spec, problem.dtype, str(error))
                    continue
                self.jobs.append(Job(problem, configuration, "exact" if wishes.sizes else "quick"))

    def add_stored(self, wishes: Wishes, entries: Sequence[Entry], path: Path) -> None:
        """Exactly the configurations in a profile."""
        spec = wishes.spec
        for entry in lookup.entries_of(spec, entries, path):
            what = f"{describe_configuration(entry.variant, entry.parameters)} {entry.dtype}"
            known = entry.dtype in spec.dtypes and set(entry.sizes) <= set(spec.sizes)
            known &= all(
                value in spec.options.get(name, ()) for name, value in entry.options.items()
            )
            wanted = not known or any(lookup.computes(entry, one) for one in wishes.problems)
            wanted &= wishes.variant in (None, entry.variant)
            if not wanted or not wishes.parameters.items() <= entry.parameters.items():
                continue
            if not lookup.is_for(entry, self._device):
                self._skip(spec, what, f"it was tuned on another device, {entry.device}")
            elif stale := lookup.staleness(entry, spec, self._device):
                self._stale(spec, entry, path, stale)
            elif not known:
                self._stale(
                    spec, entry, path, f"{spec.name} no longer has its dtype, sizes or options"
                )
            else:
                sizes = {name: n for name, n in entry.all_sizes.items() if name in spec.sizes}
                base = Problem.create(spec, entry.dtype, entry.options, sizes)
                configuration: Configuration = lookup.configuration_of(entry, spec)
                reach = "exact" if wishes.sizes else "full"
                self.jobs += [Job(p, configuration, reach) for p in self._sized(wishes, base)]

    def _stale(self, spec: KernelSpec, entry: Entry, path: Path, reason: str) -> None:
        command = ["gputool", "verify", spec.target, "--profile", str(path)]
        retune = shlex.join(["gputool", "tune", spec.target, "-o", str(path)])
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
                hint=f"Tune it again: {retune}",
                reproduce=shlex.join(
                    [*command, "--dtype", entry.dtype, "--device", self._device.id]
                ),
            )
        )
