"""Shows what the trials of a sweep or a span tell: failures, and the parameters that matter."""

import re
from collections import defaultdict
from collections.abc import Sequence

from gputool.cli.terminal import count, say
from gputool.profiles.journal import Trial
from gputool.spec.model import describe_configuration
from gputool.tuning.effects import MATTERS_FROM
from gputool.tuning.results import SweepResult

MAX_REASONS = 10


def show_effects(sweeps: Sequence[SweepResult]) -> None:
    """Of one sweep, or of a span's configurations together."""
    effects, edges = defaultdict[str, float](float), list[str]()
    for sweep in sweeps:
        for name, factor in sweep.effects.items():
            effects[name] = max(effects[name], factor)
        parameters = sweep.best.parameters if sweep.best else {}
        edges += [f"{name}={parameters[name]} ({end})" for name, end in sweep.at_edge.items()]
    ranked = sorted(effects, key=effects.__getitem__, reverse=True)
    if large := [
        f"{name} {effects[name]:.1f}×" for name in ranked if effects[name] >= MATTERS_FROM
    ]:
        say(
            f"Parameters that mattered, worst value against best: {', '.join(large)}.",
            is_wrapped=True,
        )
    elif effects:
        say(
            f"No parameter mattered: none of {', '.join(ranked)} made 10% of difference.",
            is_wrapped=True,
        )
    if edges:
        at_edge = ", ".join(dict.fromkeys(edges))
        say(
            f"At the edge of its list: {at_edge}. Values beyond that may be faster.",
            is_wrapped=True,
        )


def show_failures(trials: list[Trial], briefly: bool) -> None:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.status, re.sub(r"-?\d[\d.,e+-]*", "#", _headline(trial))].append(trial)
    for (status, _), members in list(groups.items())[: MAX_REASONS if briefly else None]:
        first = members[0]
        others = f" and {len(members) - 1:,} more" if len(members) > 1 else ""
        name = describe_configuration(first.variant, first.parameters)
        say(f"{status}: {name}{others}", "yellow", indent=2, is_wrapped=True)
        if reason := _headline(first):
            say(reason, indent=4)
    if briefly and len(groups) > MAX_REASONS:
        say(f"and {count(len(groups) - MAX_REASONS, 'more reason')}, which --json lists", indent=2)


def _headline(trial: Trial) -> str:
    """Of a compiler's log, the first error."""
    lines = (trial.reason or "").splitlines()
    return next((line for line in lines if "error" in line), lines[0] if lines else "")
