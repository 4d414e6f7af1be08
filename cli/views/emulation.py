"""Shows what the emulator saw besides faults."""

from gputool.cli.terminal import count, say
from gputool.devices.observations import LineTraffic
from gputool.probes.report import Check, VerifyResult
from gputool.spec.model import describe_configuration

NOTES_SHOWN, LINES_SHOWN, UNREACHED_SHOWN = 6, 3, 5
# Rows that do not start on a sector cost less than this for each request.
LEAST_WASTE = 1
CAVEAT = (
    "Emulated on the CPU, not run on a GPU. That does not prove that nvcc builds it, that it fits "
    "a card's registers, how exact a card's fast maths is, or its speed."
)


def show_observations(result: VerifyResult) -> None:
    # A note's first words say what and where, and the rest differs from case to case.
    notes = {
        (check.kernel, note.partition(": thread")[0]): note
        for check in result.checks
        for note in check.notes
    }
    for (kernel, _), note in list(notes.items())[:NOTES_SHOWN]:
        say(f"note {kernel}: {note}", "dim")
    _say_rest(len(notes) - NOTES_SHOWN, "note")
    if result.passed:
        _show_traffic(result.checks)
    if result.unreached:
        say(f"No case reached {count(len(result.unreached), 'line')}:", "yellow")
    for unreached in result.unreached[:UNREACHED_SHOWN]:
        say(f"{unreached.file}:{unreached.line}: {unreached.text}", indent=2)
    _say_rest(len(result.unreached) - UNREACHED_SHOWN, "line")


def _say_rest(more: int, noun: str) -> None:
    if more > 0:
        say(f"and {count(more, f'more {noun}')}, which --json lists", "dim", indent=2)


def _waste(line: LineTraffic) -> float:
    """For each request, so that configurations and sizes compare."""
    requests = line.shared_requests + line.global_requests
    return (line.bank_conflicts + line.excess_sectors) / requests


def _show_traffic(checks: list[Check]) -> None:
    worst: dict[tuple[str, int], tuple[LineTraffic, Check]] = {}
    pairs = [
        (line, check) for check in checks for line in check.lines if _waste(line) >= LEAST_WASTE
    ]
    for line, check in sorted(pairs, key=lambda pair: -_waste(pair[0])):
        worst.setdefault((line.file, line.line), (line, check))
    if worst:
        say("Memory traffic that a card would waste:", "bold")
    for line, check in list(worst.values())[:LINES_SHOWN]:
        sectors = line.excess_sectors / max(line.global_requests, 1)
        parts = [f"{line.worst_ways}-way bank conflicts"] if line.bank_conflicts else []
        parts += [f"{sectors:.3g} excess sectors for each request"] if sectors else []
        configuration = describe_configuration(check.variant, check.parameters)
        say(
            f"{line.file}:{line.line}: {', '.join(parts)} ({check.kernel} {configuration})",
            indent=2,
        )
