"""Shows the result of tuning a span."""

from collections.abc import Sequence

from gputool.cli.terminal import count, say, table
from gputool.cli.views.profile import regions_text
from gputool.cli.views.trials import show_effects, show_failures
from gputool.cli.views.verify import show_failure
from gputool.probes.report import without_reference
from gputool.spec.plan import assignments
from gputool.tuning.results import SpanResult, SweepResult


def show_span(span: SpanResult, sweeps: Sequence[SweepResult]) -> None:
    """`sweeps` are those of its entries."""
    say(f"{span.name} on {span.device} ({span.device_name})", "bold", is_wrapped=True)
    if span.entries:
        rows = [
            [
                str(number),
                str(entry.configuration) + _default_mark(sweep),
                regions_text(entry.span.serves, entry.span.sizes, entry.conditions)
                if entry.span
                else "",
                f"{entry.verified.cases:,}",
            ]
            for number, (entry, sweep) in enumerate(zip(span.entries, sweeps, strict=True), 1)
        ]
        table(["", "Configuration", "Serves", "Cases\npassed"], rows, right=(0, 3))
        if len(span.entries) > 1 and any(entry.conditions for entry in span.entries):
            say("Where two serve one size, it gets the first that is valid there.")
        _show_loss(span)
    else:
        say("FAIL: no configuration gave right results at every size.", "bold red")
    reused = f", {span.reused:,} of them from the journal" if span.reused else ""
    searched, compared = count(span.searched, "size"), count(span.candidates, "candidate")
    say(
        f"{count(span.measured + span.reused, 'trial')}{reused}: it searched at {searched}, "
        f"and compared {compared} at {count(span.compared, 'size')}.",
        is_wrapped=True,
    )
    show_failures(span.rejected, bool(span.entries))
    show_effects(sweeps)
    if not span.independent_reference:
        say(without_reference([span.name.partition(" ")[0]]), "yellow", is_wrapped=True)
    for warning in (warning for sweep in sweeps for warning in sweep.warnings):
        show_failure(warning, "WARN", "bold yellow")
    for note in span.notes:
        say(note, "dim", is_wrapped=True)


def _default_mark(sweep: SweepResult) -> str:
    """Constraints on the sizes can give each size another default."""
    if not (sweep.best and sweep.best.is_default):
        return ""
    return f"\n(the default at {assignments(sweep.sizes)})"


def _show_loss(span: SpanResult) -> None:
    if not (loss := span.unseen):
        say("No size was left to test the choice on.")
        return
    default = f", and {loss.speedup:.2f}× that of the default" if loss.speedup else ""
    say(
        f"On {count(loss.sizes, 'size')} that the choice never saw, it reaches "
        f"{loss.share_of_best:.2f} of the speed of the best candidate at each{default}. "
        f"The least is {loss.least_share:.2f}, at {assignments(loss.worst_sizes)}.",
        is_wrapped=True,
    )
