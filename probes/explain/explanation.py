"""Turns a group of failing runs into one finding: shrunk, explained by experiment, and mapped."""

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gputool.devices.checking import Method
from gputool.devices.status import Status
from gputool.probes.explain import evidence, shrinking
from gputool.probes.explain.grouping import Run
from gputool.probes.explain.hints import Investigation, size_limit
from gputool.probes.explain.second_opinion import consult
from gputool.probes.harness import Harness
from gputool.probes.job_runner import JobRunner
from gputool.probes.outcome import Outcome
from gputool.probes.plan.cases import Job, Settings, Sizing
from gputool.probes.plan.values import Case
from gputool.probes.reference.oracle import OutOfReach
from gputool.probes.report import ErrorMap
from gputool.spec.model import Configuration, Variant
from gputool.spec.plan import Arrays


@dataclass
class Explanation:
    run: Run
    group: Sequence[Run]
    hint: str = ""
    map: ErrorMap | None = None
    arrays: Arrays | None = None


def explain(
    harness: Harness, settings: Settings, group: Sequence[Run], runs: Sequence[Run], sanitized: bool
) -> Explanation:
    """`runs` are all that were made, and `group` those of them that fail alike."""
    (outcome, job), device, oracle = group[0], harness.worker.device, harness.oracle
    if outcome.is_final:
        return Explanation(group[0], group)
    harness = dataclasses.replace(harness, keeps_any_output=True)
    shapes, hints = job.shapes(device.facts, settings.seed), []

    def experiment(configuration: Configuration, case: Case) -> Outcome | None:
        changed = Job(job.problem, configuration, job.sizing)
        return JobRunner(harness, changed, settings).run_case(case)

    def rerun(case: Case) -> Outcome | None:
        return experiment(job.configuration, case)

    if (
        outcome.status.is_failure
        and outcome.status.kind != "build_failure"
        and not harness.sanitizer
    ):
        if settings.saves and not outcome.outputs and outcome.status.trial_status == "wrong":
            again = rerun(outcome.case)
            outcome = again if again and again.status is outcome.status else outcome
        smaller = None if job.sizing is Sizing.GIVEN else shapes
        outcome = shrinking.plainest(outcome, smaller, rerun, settings.effort.shrinking_s)
        if (sanitized or outcome.status is Status.RACE) and harness.method is Method.RESULTS:
            outcome, opinion = consult(Run(outcome, job), device, oracle, settings.effort)
            hints.append(opinion)
        seconds = settings.effort.hints_s
        investigation = Investigation(Run(outcome, job), runs, shapes, experiment, oracle, seconds)
        hints.append(investigation.hint(_sound_configurations(job.variant, runs)))
    elif outcome.status.kind == "build_failure":
        tried = [run.outcome for run in runs if run.job.configuration == job.configuration]
        failed = [other.case for other in tried if other.status is outcome.status]
        hints.append(size_limit(failed, [other.case for other in tried if other.status.is_right]))
    found = Explanation(Run(outcome, job), group, " ".join(filter(None, hints)))
    with contextlib.suppress(OutOfReach):
        if (shown := evidence.most_telling(found.run, group)).outcome.outputs:
            found.map = evidence.error_map(shown, oracle, shapes.tiles)
        if settings.saves and outcome.status.is_failure:
            found.arrays = evidence.arrays_of(outcome, oracle)
    return found


def _sound_configurations(variant: Variant, runs: Sequence[Run]) -> list[Configuration]:
    """Those of the variant that passed every case."""
    runs = [run for run in runs if run.job.variant is variant]
    unsound = {run.job.configuration for run in runs if run.outcome.status.is_failure}
    tried = dict.fromkeys(run.job.configuration for run in runs)
    return [configuration for configuration in tried if configuration not in unsound]


def merged(explanations: Iterable[Explanation]) -> list[Explanation]:
    """Wrong values may have turned out to be a race that was seen already."""
    kept: dict[tuple[Variant, str], Explanation] = {}
    for found in explanations:
        key = found.run.job.variant, found.run.outcome.status.kind
        if twin := kept.get(key):
            better = twin if twin.hint or not found.hint else found
            found = dataclasses.replace(better, group=[*twin.group, *found.group])
        kept[key] = found
    return list(kept.values())
