"""Shows the progress and the result of `tune`."""

from gputool.cli.terminal import Status, count, figure, say, styled, table
from gputool.cli.views.build import HEADINGS, cells
from gputool.cli.views.rates import rate_of
from gputool.cli.views.span import show_span
from gputool.cli.views.trials import show_effects, show_failures
from gputool.cli.views.verify import show_failure
from gputool.probes.report import without_reference
from gputool.spec.model import describe_configuration
from gputool.spec.plan import assignments
from gputool.tuning.results import Leader, SweepResult, TuneResult
from gputool.tuning.sweep import Listener, Progress

_STAGES = {
    "timing": "timing the finalists side by side",
    "verifying": "verifying the winner",
}
_SPAN_STAGES = {
    "searching": "searching at",
    "comparing": "comparing candidates at",
    "verifying": "verifying the configuration for",
    "testing": "testing the choice at",
}
# With more, a row shows only how it differs from the winner, so that it fits on a line.
MAX_LISTED_PARAMETERS = 3


def follow(status: Status) -> Listener:
    last_stage = ""

    def show(progress: Progress) -> None:
        nonlocal last_stage
        best, name = progress.best, progress.problem.spec.name
        if progress.stage == "waiting":
            # The library logs that, and for whom.
            return
        if progress.span:
            doing, is_start = _SPAN_STAGES[progress.stage], progress.latest is None
            is_news = progress.stage != last_stage or (
                is_start and progress.stage in ("searching", "verifying")
            )
            last_stage = progress.stage
            trials = f", {count(progress.trials, 'trial')}" if progress.trials else ""
            sizes = assignments(progress.problem.shown_sizes)
            status(f"{name}: {doing} {sizes}{trials}", progress.fraction, is_news)
        elif progress.stage != "searching":
            status(f"{name}: {_STAGES[progress.stage]}", progress.fraction, progress.latest is None)
        elif progress.latest is None:
            status(f"tuning {progress.problem} on {progress.device}", progress.fraction, True)
        else:
            lead = "nothing works yet"
            if best:
                configuration = describe_configuration(best.variant, best.parameters)
                lead = f"best {figure(best.time_ms)} ms, {configuration}"
            text = f"{name}: {count(progress.trials, 'trial')}, {lead}"
            status(text, progress.fraction, best is progress.latest)

    return show


def show_sweeps(result: TuneResult) -> None:
    for sweep in result.results:
        if not sweep.span:
            _show_sweep(sweep)
            if result.profile:
                say()
    for span in result.spans:
        own = [s for s in result.results if (s.span, s.device) == (span.name, span.device)]
        show_span(span, own)
        say()
    for reason in result.left_out:
        say(f"Left out: {reason}", "yellow")
    if result.profile and any(sweep.best for sweep in result.results):
        say(f"Stored in {result.profile}", "green")
    elif result.profile:
        say(f"Nothing was stored, and {result.profile} is as it was.", "red")


def _show_sweep(sweep: SweepResult) -> None:
    where = f"{sweep.device} ({sweep.device_name})" if sweep.device_name else "recorded timings"
    say(f"{sweep} on {where}", "bold", is_wrapped=True)
    if sweep.best:
        _show_leaders(sweep)
    else:
        say("FAIL: no configuration gave right results.", "bold red")
    extent = "the whole space" if sweep.complete else "as far as the budget allowed"
    reused = f", {sweep.reused:,} of them from the journal" if sweep.reused else ""
    say(f"{count(len(sweep.trials), 'trial')}{reused}: {extent}.")
    show_failures([trial for trial in sweep.trials if trial.status != "ok"], bool(sweep.best))
    show_effects([sweep])
    if sweep.verified:
        warnings = f", with {count(len(sweep.warnings), 'warning')}" if sweep.warnings else ""
        say(f"The winner passed {count(sweep.verified.cases, 'case')}{warnings}.")
    if not sweep.independent_reference:
        say(without_reference([sweep.kernel]), "yellow", is_wrapped=True)
    for warning in sweep.warnings:
        show_failure(warning, "WARN", "bold yellow")
    if sweep.best and sweep.optimum_ms:
        share = sweep.optimum_ms / sweep.best.time_ms
        say(f"The best recorded is {figure(sweep.optimum_ms)} ms: a score of {share:.3f}.")
    if sweep.warm_start:
        say(f"Guided by {'; '.join(sweep.warm_start)}.", "dim", is_wrapped=True)
    for note in sweep.notes:
        say(note, "dim", is_wrapped=True)


def _show_leaders(sweep: SweepResult) -> None:
    assert sweep.best is not None
    unit = rate_of(sweep.best)[1]
    peers = {"vs default": sweep.default_time_ms}
    if sweep.library:
        peers[f"vs {sweep.library.name}"] = sweep.library.time_ms
    times = {heading: time for heading, time in peers.items() if time}
    is_long = len(sweep.best.parameters) > MAX_LISTED_PARAMETERS
    if is_long:
        say(
            f"Best: {describe_configuration(sweep.best.variant, sweep.best.parameters)}",
            is_wrapped=True,
        )
    rows = []
    for leader in sweep.leaders:
        spread = f" ±{leader.spread_ms / leader.time_ms:.0%}" if sweep.device_name else ""
        rows.append(
            [
                styled(
                    leader_name(leader, sweep.best, is_long),
                    "green" if leader is sweep.best else "",
                ),
                figure(leader.time_ms) + spread,
                *([figure(rate_of(leader)[0])] if unit else []),
                *(f"{time / leader.time_ms:.2f}×" for time in times.values()),
            ]
        )
    headings = [
        "Configuration",
        "ms",
        *filter(None, [unit]),
        *(h.replace(" ", "\n", 1) for h in times),
    ]
    table(headings, rows, right=range(1, len(headings)))
    if taken := [
        [row[0], *cells(x.resources)]
        for row, x in zip(rows, sweep.leaders, strict=True)
        if x.resources
    ]:
        table(["Configuration", *HEADINGS], taken, right=range(1, len(HEADINGS) + 1))


def leader_name(leader: Leader, best: Leader, is_relative: bool) -> str:
    name = describe_configuration(leader.variant, leader.parameters)
    if is_relative and leader.variant == best.variant:
        changed = {k: v for k, v in leader.parameters.items() if v != best.parameters.get(k)}
        name = f"best with {assignments(changed)}" if changed else "best"
    holding = {"default": leader.is_default, "tie": leader.ties_with_best}
    marks = ", ".join(mark for mark, holds in holding.items() if holds)
    return f"{name} ({marks})" if marks else name
