"""The result of `verify` as JUnit XML."""

from gputool.cli.views.junit_suite import Suite, add_output, mark
from gputool.probes.report import VerifyResult
from gputool.spec.model import describe_configuration
from gputool.spec.plan import assignments


def to_junit(result: VerifyResult) -> str:
    properties = {} if result.independent_reference else {"independent_reference": "false"}
    suite = Suite("gputool verify", **properties)
    for check in result.checks:
        if (check.cases or check.partial) and not check.failed_cases:
            configuration = describe_configuration(check.variant, check.parameters)
            parts = (
                configuration,
                check.dtype,
                assignments(check.options),
                check.device,
                check.sanitizer,
            )
            ran = suite.case(check.kernel, " ".join(filter(None, parts)), check.seconds)
            if check.partial:
                mark(ran, "skipped", f"the time ran out after {check.cases} of its cases")
    for failure in result.failures:
        summary = f"{failure.kind}: {failure.message.splitlines()[0]}"
        details = "\n".join([failure.message, *failure.details[1:], failure.reproduce])
        mark(failed := suite.case(failure.kernel, failure.headline), "failure", summary, details)
        if failure.printed:
            add_output(failed, failure.printed)
    for skip in result.skipped:
        mark(suite.case(skip.kernel, skip.what), "skipped", skip.reason)
    for lost in result.unchecked:
        mark(suite.case("unchecked", lost.device), "error", lost.reason)
    if not result.cases and not result.failures:
        mark(suite.case("unchecked", "any case"), "error", "nothing could be checked")
    warnings = (f"{warning.headline}: {warning.message}" for warning in result.warnings)
    lines = filter(None, [result.reference_caveat, *warnings])
    add_output(suite.element, "\n".join(lines))
    return suite.to_xml()
