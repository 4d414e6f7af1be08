"""Shows the entries of a profile."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gputool.cli.terminal import figure, say, say_command, styled, table
from gputool.messages.commands import command_line
from gputool.profiles.states import EntryState, ProfileResult
from gputool.spec.model import describe_configuration, describe_problem
from gputool.spec.plan import assignments
from gputool.spec.spans import ranges_text

Ends = Mapping[str, Sequence[int]]
_COLOURS = {"fresh": "green", "stale": "red", "unknown": "yellow"}


def regions_text(regions: Sequence[Ends], span: Ends, conditions: Sequence[str]) -> str:
    """A line for each, with only the ranges that are less than the span's."""
    cut = ({name: ends for name, ends in r.items() if ends != span.get(name)} for r in regions)
    text = "\nor ".join(assignments(ranges_text(region)) or "every size" for region in cut)
    return f"{text},\nif {' and '.join(conditions)}" if conditions else text


def _sizes(entry: EntryState) -> str:
    if not entry.span:
        return assignments(entry.sizes)
    timed = assignments({name: n for name, n in entry.sizes.items() if name in entry.span})
    return f"{regions_text(entry.serves, entry.span, entry.conditions)}\n(timed at {timed})"


def _entries(number: int) -> str:
    return f"{number:,} {'entry' if number == 1 else 'entries'}"


def show_entries(result: ProfileResult) -> None:
    groups = defaultdict(list)
    for entry in result.entries:
        span = {**entry.sizes, **ranges_text(entry.span)} if entry.span else {}
        problem = describe_problem(entry.kernel, entry.dtype, entry.options, span)
        where = f" ({entry.path})" if entry.path else ""
        groups[f"{problem}{where} on {entry.device.name}, {entry.device.driver}"].append(entry)
    for heading, entries in groups.items():
        say(heading, "bold", is_wrapped=True)
        rows = [
            [
                _sizes(entry),
                describe_configuration(entry.variant, entry.parameters),
                styled(entry.state, _COLOURS[entry.state]),
                figure(entry.time_ms),
                f"{entry.speedup:.2f}×" if entry.speedup else "",
            ]
            for entry in entries
        ]
        table(["Sizes", "Configuration", "State", "ms", "vs\ndefault"], rows, right=(3, 4))
        for state, reason in dict.fromkeys((e.state, e.reason) for e in entries if e.reason):
            say(f"{state}: {reason}.", _COLOURS[state], is_wrapped=True)
        say()
    counts = Counter(entry.state for entry in result.entries)
    states = ", ".join(f"{number:,} {state}" for state, number in counts.items())
    say(f"{result.profile} has {_entries(len(result.entries))}{states and ': '}{states}.")


def show_advice(result: ProfileResult, kernels: Sequence[str], has_pruned: bool) -> None:
    stale = [entry for entry in result.entries if entry.state == "stale"]
    if any(entry.state == "unknown" and entry.path for entry in result.entries):
        say("To check the entries of your own kernel, name it with --kernel.", "yellow")
    if has_pruned:
        say(f"Removed {_entries(result.pruned)}." if stale else "None is stale, so all stay.")
    elif stale:
        say("Remove the stale entries with --prune, or tune them again:")
        targets = [entry.kernel for entry in stale if not entry.path]
        targets += kernels if any(entry.path for entry in stale) else []
        say_command(
            command_line("tune", *dict.fromkeys(targets), stored=True, output=result.profile)
        )
