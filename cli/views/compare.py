"""Shows the result of `compare`."""

import re
from collections.abc import Iterator

from gputool.cli.terminal import count, figure, printable, say, styled, table
from gputool.measuring.comparison import Change, Comparison

_HEADINGS = ["Case", "Old ms", "New ms", "Change", "Noise", "Verdict"]
_STYLES = {"slower": "bold red", "faster": "green", "same": "", "noisy": "yellow"}
_STYLES |= {"passed": "bold green", "failed": "bold red", "undecided": "bold yellow"}
_ADVICE = ".\nA longer `bench --max-time`, or a larger size, can decide it."


def _row(change: Change) -> list[str]:
    return [
        f"{change.case} on {change.device}",
        figure(change.old_ms),
        figure(change.new_ms),
        f"{change.ratio - 1:+.1%}",
        "?" if change.noise is None else f"±{change.noise:.0%}",
        "undecided" if change.verdict == "noisy" else change.verdict,
    ]


def _remarks(result: Comparison) -> Iterator[str]:
    for key, (old, new) in result.environment.items():
        yield f"{key} differs: {old or 'unset'}, now {new or 'unset'}"
    yield from (f"{change.case}: {note}" for change in result.cases for note in change.notes)
    yield from (f"Only in the old file: {case}" for case in result.only_old)
    yield from (f"Only in the new file: {case}" for case in result.only_new)
    yield from (f"Failed in the new run: {failure}" for failure in result.failures)


def _summary(result: Comparison) -> str:
    slower, noisy = (
        sum(c.verdict == verdict for c in result.cases) for verdict in ("slower", "noisy")
    )
    return (
        f"{result.verdict.upper()}: {count(slower, 'regression')} past "
        f"{result.threshold_percent:g}% in {count(len(result.cases), 'case')}"
        f"{f', {noisy} too noisy to tell' if noisy else ''}"
        f"{_ADVICE if result.verdict == 'undecided' else ''}"
    )


def show_comparison(result: Comparison) -> None:
    rows = [[*(row := _row(c))[:-1], styled(row[-1], _STYLES[c.verdict])] for c in result.cases]
    table(_HEADINGS, rows, right=(1, 2, 3, 4))
    for remark in _remarks(result):
        say(remark, is_wrapped=True)
    say(_summary(result), _STYLES[result.verdict])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~@#!$]", r"\\\g<0>", " ".join(printable(text).split()))


def to_markdown(result: Comparison) -> str:
    rows = [
        _HEADINGS,
        ["---", *["---:"] * 4, "---"],
        *(map(_escaped, _row(c)) for c in result.cases),
    ]
    lines = [
        f"**{' '.join(_summary(result).split())}**",
        "",
        *(f"| {' | '.join(row)} |" for row in rows),
        "",
    ]
    return "\n".join([*lines, *(f"- {_escaped(remark)}" for remark in _remarks(result))]).rstrip()
