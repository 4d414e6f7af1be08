"""Shows what `run` has found. It all goes to standard error, as the output is the program's."""

import dataclasses
import shlex
import signal
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gputool.cli.terminal import count, note, styled
from gputool.cli.views.junit_suite import Suite, add_output, mark
from gputool.hosting.report import CAVEAT, RunFinding, RunResult, Severity, ran_on_the_host
from gputool.messages.commands import command_line

STOPPED = 3
NOTES_SHOWN, KERNELS_SHOWN, LINES_SHOWN, UNCHECKED_SHOWN = 6, 8, 5, 20


def show_finding(finding: RunFinding, strict: bool) -> None:
    """Notes wait for the summary."""
    if finding.severity is not Severity.NOTE:
        fails = finding.fails(strict)
        heading = f"{'FAIL' if fails else 'WARN'} {finding.headline}"
        # In one write, as the program's own output goes on meanwhile.
        text = styled("\n  ".join([heading, *finding.body]))
        text.stylize("bold red" if fails else "bold yellow", 0, len(heading))
        note(text)


def _show_some(lines: Sequence[str], most: int, style: str = "") -> None:
    for line in lines[:most]:
        note(line, style)
    if len(lines) > most:
        note(f"  and {len(lines) - most:,} more, which --report lists", "dim")


def ending(result: RunResult) -> str | None:
    """How the command failed, if it did."""
    if not (code := result.returncode):
        return None
    if code > 0:
        places = [f"{Path(error.file).name}:{error.line}" for error in result.compiler_errors]
        cause = f" after a compiler error at {places[0]}" if places else ""
        return f"the command failed with exit code {code}{cause}"
    return f"the command was ended by signal {-code} ({signal.strsignal(-code)})"


def _show_kernels(result: RunResult) -> None:
    launches, repeats, instructions = Counter[str](), Counter[str](), Counter[str]()
    for kernel in (kernel for program in result.programs for kernel in program.kernels):
        launches[kernel.name] += kernel.launches
        repeats[kernel.name] += kernel.repeats
        instructions[kernel.name] += kernel.instructions
    rows = [
        f"  {name}: {count(launches[name], 'launch')}, {count(steps, 'warp instruction')}"
        + f" ({repeats[name]:,} not run, as they would have changed nothing)" * bool(repeats[name])
        for name, steps in instructions.most_common()
    ]
    if rows:
        architectures = ", ".join(sorted({program.architecture for program in result.programs}))
        programs = count(len(result.programs), "program")
        note(
            f"{programs} made {count(result.launches, 'launch')} of "
            f"{count(len(rows), 'kernel')}, as {architectures}:"
        )
        _show_some(rows, KERNELS_SHOWN)
    if calls := sum((Counter(program.on_the_host) for program in result.programs), Counter[str]()):
        note(ran_on_the_host(calls))
    if idle := sorted(
        {name for program in result.programs for name in program.unlaunched} - set(launches)
    ):
        more = f" and {len(idle) - KERNELS_SHOWN:,} more" if idle[KERNELS_SHOWN:] else ""
        note(f"Never launched: {', '.join(idle[:KERNELS_SHOWN])}{more}", "yellow")
    if result.unreached:
        note(f"No launch reached {count(len(result.unreached), 'line')}:", "yellow")
        _show_some([f"  {line}" for line in result.unreached], LINES_SHOWN)


def _show_captured(result: RunResult) -> None:
    for captured in result.captured:
        if captured.folder:
            guesses = count(len(captured.remarks), "guess")
            sizes = "" if captured.has_sizes else " at one size"
            verify = command_line("verify", captured.folder)
            note(f"Captured {captured.kernel}{sizes}, with {guesses} marked: {verify}")
        else:
            note(f"Not captured: {captured.kernel}: {captured.remarks[0]}", "yellow")


def show_summary(result: RunResult) -> None:
    notes = [finding for finding in result.findings if finding.severity is Severity.NOTE]
    texts = [
        "\n  ".join([f"note {each.program}".strip() + f": {each.message}", *each.details])
        for each in notes
    ]
    _show_some(texts, NOTES_SHOWN, "dim")
    _show_kernels(result)
    _show_captured(result)
    _show_some([f"UNCHECKED {each}." for each in result.unchecked], UNCHECKED_SHOWN, "yellow")
    if result.programs:
        note(CAVEAT, "dim")
    failures = sum(map(result.fails, result.findings))
    warnings = len(result.findings) - len(notes) - failures
    parts = [
        count(failures, "finding") if failures else "no finding",
        warnings and count(warnings, "warning"),
        # A program that the emulator stops exits with an error, which is no news.
        None if result.unchecked and result.returncode == STOPPED else ending(result),
    ]
    verdict, style = {
        0: ("PASSED", "green"),
        1: ("FAILED", "red"),
        3: ("NOT FULLY CHECKED", "yellow"),
    }[result.exit_code]
    note(
        f"{verdict}: {', '.join(part for part in parts if part)}, in {result.seconds:.1f} s",
        f"bold {style}",
    )


def to_report(result: RunResult) -> dict[str, Any]:
    programs = [
        {name: value for name, value in vars(program).items() if name not in ("lines", "reached")}
        for program in result.programs
    ]
    fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    verdict = {"passed": result.exit_code == 0, "exit_code": result.exit_code, "emulated": True}
    return {**verdict, **fields, "launches": result.launches, "programs": programs}


def to_junit(result: RunResult) -> str:
    """A case for each kernel with no finding, each finding, and each thing left unchecked."""
    suite = Suite("gputool run", emulated="true")
    failures = list(filter(result.fails, result.findings))
    failed = {finding.kernel for finding in failures}
    for program in result.programs:
        for name in dict.fromkeys(
            kernel.name for kernel in program.kernels if kernel.name not in failed
        ):
            ran = suite.case(program.name, name)
            if any(unchecked.program == program.name for unchecked in result.unchecked):
                mark(ran, "skipped", "its program was not checked to the end")
    for finding in failures:
        place = (
            f" at {Path(finding.lines[0].file).name}:{finding.lines[0].line}"
            if finding.lines
            else ""
        )
        case = suite.case(finding.program, finding.headline + place)
        mark(case, "failure", f"{finding.kind}: {finding.message}", "\n".join(finding.body))
    for i, unchecked in enumerate(result.unchecked, 1):
        mark(suite.case("unchecked", unchecked.program or f"reason {i}"), "error", unchecked.reason)
    command = suite.case("command", shlex.join(result.command), result.seconds)
    if failure := ending(result):
        mark(
            command,
            "skipped" if result.unchecked and not result.has_failed_tests else "failure",
            failure,
        )
    others = (
        f"{each.severity}: {each.message}" for each in result.findings if not result.fails(each)
    )
    add_output(suite.element, "\n".join([CAVEAT, *others]))
    return suite.to_xml()
