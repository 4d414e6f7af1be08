"""What tuning a span has found, as results to show and entries to store."""

import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from gputool.measuring.sampler import per_second
from gputool.probes.report import Failure
from gputool.profiles.journal import Trial
from gputool.profiles.profile import Entry, Fallback, Sample, SpanRecord, Verification
from gputool.spec.defaults import possible_defaults
from gputool.spec.model import Configuration
from gputool.spec.plan import assignments
from gputool.spec.problem import Problem
from gputool.tuning.records import Records
from gputool.tuning.results import Leader, Loss, SweepResult
from gputool.tuning.spans.choice import Choice
from gputool.tuning.spans.survey import Survey


class Verdict(NamedTuple):
    # One that it serves, whose times and launches its entry has.
    problem: Problem
    record: Verification
    warnings: list[Failure]


class _Score(NamedTuple):
    problem: Problem
    configuration: Configuration
    share_of_best: float
    speedup: float | None
    is_unseen: bool


@dataclass
class Findings:
    survey: Survey
    choice: Choice
    verdicts: dict[Configuration, Verdict]
    unseen: dict[Problem, dict[Configuration, Trial]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._sampler, self._timings = self.survey.sampler, self.survey.timings

    def report(self, records: Records, configs: int | None) -> list[SweepResult]:
        """Fills in the survey's result. Returns one for each entry, or one that has no winner."""
        result, timings, scores = self.survey.result, self._timings, self._scores()
        result.searched, result.compared = len(timings.searched), len(timings.compared)
        result.candidates = len({tried for trials in timings.compared.values() for tried in trials})
        result.rejected = list(timings.rejected.values())
        result.unseen = _loss([score for score in scores if score.is_unseen])
        if not self.verdicts:
            failed = self._sweep_at(next(iter(timings.searched)))
            # With no failure to blame, none could be run at all.
            failed.trials = result.rejected = result.rejected or next(
                iter(timings.searched.values())
            )
            return [failed]
        self._note_reach()
        sweeps = [self._sweep(*pair) for pair in self.verdicts.items()]
        for sweep, (configuration, verdict) in zip(sweeps, self.verdicts.items(), strict=True):
            entry = records.entry(verdict.problem, self._sampler.device, sweep)
            update = {"span": self._record(configuration, scores, configs)}
            # The time of tuning tells which entries belong together.
            tuned = {"tuned": result.entries[0].tuned} if result.entries else {}
            result.entries.append(entry.model_copy(update=update | tuned))
        self._add_fallbacks(result.entries)
        return sweeps

    def _scores(self) -> list[_Score]:
        scores = []
        for problem, trials in (*self._timings.compared.items(), *self.unseen.items()):
            times = self._timings.times_of(trials.values())
            default = self._sampler.default_at(problem)
            if time_ms := times.get(pick := self.choice.at(problem) or default):
                speedup = times[default] / time_ms if default in times else None
                share = min(times.values()) / time_ms
                scores.append(_Score(problem, pick, share, speedup, problem in self.unseen))
        return scores

    def _note_reach(self) -> None:
        span = self._sampler.span
        if self._sampler.is_cut_short():
            largest = max(self._timings.compared, key=lambda problem: problem.work)
            sizes = assignments({name: largest.sizes[name] for name in span.ranges})
            self.survey.result.notes.append(
                f"The largest size that was timed is {sizes}. Larger ones take the configuration "
                "of the nearest. A longer `max_time=` reaches further, as far as memory allows."
            )

    def _sweep_at(self, problem: Problem) -> SweepResult:
        sweep = SweepResult.of(problem, self.survey.result.device, self._sampler.device)
        sweep.span = self.survey.result.name
        return sweep

    def _sweep(self, configuration: Configuration, verdict: Verdict) -> SweepResult:
        problem, timings = verdict.problem, self._timings
        sweep, trials = self._sweep_at(problem), timings.compared[problem]
        own, default = trials[configuration], self._sampler.default_at(problem)
        assert own.time_ms
        sweep.best = Leader(
            variant=own.variant,
            parameters=own.parameters,
            time_ms=own.time_ms,
            spread_ms=own.spread_ms or 0,
            gflops=per_second(problem.flops, own.time_ms),
            gbps=per_second(problem.bytes_moved, own.time_ms),
            is_default=configuration == default,
        )
        sweep.leaders, sweep.trials = [sweep.best], list(trials.values())
        sweep.measured = len(self.survey.measured[problem] & trials.keys())
        sweep.reused = len(trials) - sweep.measured
        sweep.default_time_ms = trials[default].time_ms if default in trials else None
        sweep.verified, sweep.warnings = verdict.record, verdict.warnings
        searches = map(
            timings.searched.__getitem__, timings.nearest_first(timings.searched, problem)
        )
        of_variant = (s for s in searches if any(trial.variant == own.variant for trial in s))
        sweep.note_effects(next(of_variant, []), self._sampler.spaces(problem).values())
        return sweep

    def _record(
        self, configuration: Configuration, scores: list[_Score], configs: int | None
    ) -> SpanRecord:
        ranges = self._sampler.span.ranges
        samples = [
            Sample(
                sizes={name: score.problem.sizes[name] for name in ranges},
                share_of_best=float(f"{score.share_of_best:.3g}"),
                unseen=score.is_unseen,
            )
            for score in scores
            if score.configuration == configuration
        ]
        record = {"sizes": ranges, "serves": self.choice.regions[configuration]}
        return SpanRecord.model_validate({**record, "configs": configs, "samples": samples})

    def _add_fallbacks(self, entries: list[Entry]) -> None:
        """Only needed where each entry has conditions, so that at some sizes none may be valid."""
        last, base = entries[-1], self._sampler.span.base
        # The export to C reads the defaults from kernel.yaml.
        if base.spec.variants[last.variant].language.dialect:
            return
        if last.span and all(entry.conditions for entry in entries):
            found = possible_defaults(
                base, base.spec.variants[last.variant], self._sampler.device.facts
            )
            fallbacks = [
                Fallback(parameters=dict(c.parameters), conditions=found[c]) for c in found
            ]
            entries[-1] = last.model_copy(
                update={"span": last.span.model_copy(update={"fallbacks": fallbacks})}
            )


def _loss(scores: list[_Score]) -> Loss | None:
    if not scores:
        return None
    worst = min(scores, key=lambda score: score.share_of_best)
    speedups = [score.speedup for score in scores if score.speedup]
    return Loss(
        sizes=len(scores),
        share_of_best=round(statistics.geometric_mean(s.share_of_best for s in scores), 3),
        least_share=round(worst.share_of_best, 3),
        worst_sizes=worst.problem.shown_sizes,
        speedup=round(statistics.geometric_mean(speedups), 3) if speedups else None,
    )
