"""The result of `verify` as JUnit XML."""

from xml.etree import ElementTree

from gputool.cli.terminal import printable
from gputool.probes.report import VerifyResult
from gputool.spec.model import describe_configuration
from gputool.spec.plan import assignments


def to_junit(result: VerifyResult) -> str:
    suite = ElementTree.Element("testsuite", name="gputool verify")

    if not result.independent_reference:
        properties = ElementTree.SubElement(suite, "properties")
        ElementTree.SubElement(properties, "property", name="independent_reference", value="false")

    def case(group: str, name: str, seconds: float = 0) -> ElementTree.Element:
        return ElementTree.SubElement(
            suite,
            "testcase",
            classname=printable(group),
            name=printable(name),
            time=f"{seconds:.3f}",
        )

    def mark(parent: ElementTree.Element, tag: str, message: str, details: str = "") -> None:
        ElementTree.SubElement(parent, tag, message=printable(message)).text = printable(details)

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
            ran = case(check.kernel, " ".join(filter(None, parts)), check.seconds)
            if check.partial:
                mark(ran, "skipped", f"the time ran out after {check.cases} of its cases")
    for failure in result.failures:
        summary = f"{failure.kind}: {failure.message.splitlines()[0]}"
        details = "\n".join([failure.message, *failure.details[1:], failure.reproduce])
        mark(failed := case(failure.kernel, failure.headline), "failure", summary, details)
        if failure.printed:
            ElementTree.SubElement(failed, "system-out").text = printable(failure.printed)
    for skip in result.skipped:
        mark(case(skip.kernel, skip.what), "skipped", skip.reason)
    for lost in result.unchecked:
        mark(case("unchecked", lost.device), "error", lost.reason)
    if not result.cases and not result.failures:
        mark(case("unchecked", "any case"), "error", "nothing could be checked")
    warnings = (f"{warning.headline}: {warning.message}" for warning in result.warnings)
    lines = filter(None, [result.reference_caveat, *warnings])
    ElementTree.SubElement(suite, "system-out").text = printable("\n".join(lines))
    for attribute, tag in (
        ("tests", "."),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites", suite.attrib)
    root.append(suite)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]
