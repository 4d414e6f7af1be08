"""Shows the progress and the result of `verify`."""

from collections import defaultdict

from gputool.cli.terminal import count, say, say_command
from gputool.cli.views.emulation import CAVEAT, show_observations
from gputool.probes.report import Failure, VerifyResult
from gputool.spec.model import describe_configuration
from gputool.spec.plan import assignments


def show_failure(failure: Failure, word: str, style: str) -> None:
    say(f"{word} {failure.headline}", style)
    for text in failure.details:
        say(text, indent=2)
    if failure.cases > 1:
        extent = (
            f"{count(failure.cases, 'case')} of {count(failure.configurations, 'configuration')}"
        )
        say(f"Seen in {extent}.", indent=2)
    say_command(failure.reproduce)
    say()


def show_verification(result: VerifyResult) -> None:
    for check in result.checks:
        if check.printed:
            configuration = describe_configuration(check.variant, check.parameters)
            say(f"{check.kernel} {configuration} printed:", "bold")
            say(check.printed.rstrip(), indent=2)
    for failure in result.failures:
        show_failure(failure, "FAIL", "bold red")
    for warning in result.warnings:
        show_failure(warning, "WARN", "bold yellow")
    reasons = defaultdict(list)
    for skip in result.skipped:
        reasons[skip.reason].append(f"{skip.kernel} {skip.what}")
    for reason, whats in reasons.items():
        others = f" and {len(set(whats)) - 1} more" if len(set(whats)) > 1 else ""
        summary, _, command = reason.partition("\n")
        say(f"skip {whats[0]}{others}: {summary}", "dim")
        if command:
            say_command(command)
    for lost in result.unchecked:
        say(f"UNCHECKED {lost.device}: {lost.reason}", "bold red")
    show_observations(result)
    _show_kernels(result)
    if result.emulated:
        say(CAVEAT, "dim")
    if result.reference_caveat:
        say(result.reference_caveat, "yellow", is_wrapped=True)
    say(summary_of(result), "bold green" if result.passed else "bold red")


def summary_of(result: VerifyResult) -> str:
    devices = ", ".join(f"{label} ({name})" for label, name in result.devices.items())
    cases = count(result.cases, "case") + f" on {devices}"
    found = [
        count(len(listed), noun)
        for listed, noun in ((result.failures, "failure"), (result.warnings, "warning"))
        if listed
    ]
    if result.passed:
        return f"PASSED: {', '.join([cases, *found])}"
    nothing = " Nothing could be checked." if not result.cases and not result.failures else ""
    if result.unchecked and not result.failures:
        ran = ", ".join([cases, *found])
        return f"UNCHECKED: it did not check everything. No failure in {ran}.{nothing}"
    return f"FAILED: {' and '.join(found)}{' in ' if found else ''}{cases}.{nothing}"


def _show_kernels(result: VerifyResult) -> None:
    cut_short = {(check.kernel, check.device) for check in result.checks if check.partial}
    by_kernel = defaultdict(list)
    for check in result.checks:
        if check.cases:
            by_kernel[check.kernel, check.device].append(check)
    for (kernel, device), checks in by_kernel.items():
        checked = len({(check.variant, assignments(check.parameters)) for check in checks})
        extent = count(checked, "configuration")
        if totals := {c.variant: c.total for c in result.coverage if c.kernel == kernel}:
            known = None not in totals.values()
            total = count(sum(filter(None, totals.values())), "configuration")
            extent = f"{checked} of {total if known else 'very many configurations'}"
        dtypes = ", ".join(dict.fromkeys(check.dtype for check in checks))
        tools = ", ".join(dict.fromkeys(check.sanitizer for check in checks if check.sanitizer))
        where = f" on {device}" if len(result.devices) > 1 else ""
        word, style, rest = "ok  ", "green", ""
        if any(check.failed_cases for check in checks):
            word, style = "fail", "red"
        elif (kernel, device) in cut_short:
            word, style, rest = "part", "yellow", ", and the rest was left unchecked"
        say(
            f"{word} {kernel}{where}: "
            f"{extent}, {dtypes}, {count(sum(check.cases for check in checks), 'case')}"
            f"{tools and f', also under {tools}'}{rest}",
            style,
        )
