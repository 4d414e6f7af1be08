"""Runs a file of tests under `gputool run`, and reads each one's outcome."""

import shutil
import sys
from xml.etree import ElementTree

from running import gputool_run

PYTEST = (sys.executable, "-m", "pytest", "-q", "--junitxml=tests.xml")


def run_suite(file, *options, expect):
    shutil.copytree(file.parent, ".", dirs_exist_ok=True)
    return gputool_run(*options, *PYTEST, file.name, expect=expect)


def outcomes():
    """For each test, `passed` or the tag that it has, and the text there."""
    cases = ElementTree.parse("tests.xml").iter("testcase")
    return {
        case.get("name"): next(((mark.tag, mark.text) for mark in case), ("passed", ""))
        for case in cases
    }


def check_findings(expected, also_failing=()):
    """`expected` has the kind of each test's finding, and words that it must have."""
    seen = outcomes()
    failed = {name for name, (tag, _) in seen.items() if tag == "failure"}
    assert failed - set(also_failing) == expected.keys()
    for name, (kind, *words) in expected.items():
        text = seen[name][1]
        assert text.startswith(f"gputool: {kind}") and all(word in text for word in words), text
