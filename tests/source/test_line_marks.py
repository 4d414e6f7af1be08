"""Findings and build errors name the user's own file and line."""

import re

import pytest
from conftest import run

from gputool.spec.loader import load_spec

ONE_CASE = ("--size", "n=64", "--case", "normal")
KERNEL = "__global__ void twice(int n, const float *x, float *y) { BODY }"
BRANCHES = """#if 0
#include "one.h"
#elif 0 /* over
           two lines */
#  if 1
#    include "kernel.cl"
#  endif
#elif defined(BLOCK) && \\
      1
"""


@pytest.fixture
def cuda(kernel):
    def write(text, file="kernel.cl", **keys):
        folder = kernel(language="cuda", sizes={"n": {"default": 64, "max": 64}}, **keys)
        (folder / "one.h").write_text("#pragma once\n\n#define ONE 1\n")
        (folder / file).write_text(text, "utf-8")
        spec = folder / "kernel.yaml"
        spec.write_text(spec.read_text().replace("kernel.cl", file), "utf-8")
        return folder

    return write


def test_allow_finds_a_line_after_branches_in_a_file_with_any_name(cuda):
    body = "int t = threadIdx.x; float next = x[t + 1]; if (t < n) y[t] = 2 * x[t];"
    text = f"{BRANCHES.replace('kernel.cl', 'größe.cu')}{KERNEL.replace('BODY', body)}\n#endif"
    allow = [{"finding": "out_of_bounds", "line": 10, "reason": "padded"}]
    said = run("verify", cuda(text, "größe.cu", allow=allow), *ONE_CASE).stdout
    assert re.search(r"allowed \(padded\).* größe.cu:10", said)


def test_the_marks_after_branches_are_not_hashed(cuda, monkeypatch):
    """Entries that were stored without them stay fresh."""
    folder = cuda(f"{BRANCHES}{KERNEL}\n#endif")
    marked = load_spec(folder / "kernel.yaml", ()).variants["default"]
    monkeypatch.setattr("gputool.spec.languages.c_family.with_marks_after_branches", str)
    plain = load_spec(folder / "kernel.yaml", ()).variants["default"]
    assert marked.source != plain.source
    assert (marked.source_hash, marked.trial_hash) == (plain.source_hash, plain.trial_hash)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "entry", "expected"),
    [
        (f"{BRANCHES}{KERNEL}\n#endif", "twice", "kernel.cl:10: error: use of undeclared"),
        (KERNEL.replace("BODY }", ""), "twice", "the source ends before its last `{` is closed"),
        (f"template <int N> {KERNEL}".replace("BODY", ""), "twice<float>", "exactly one kernel"),
    ],
)
def test_a_build_error_is_at_a_line_that_exists(cuda, text, entry, expected):
    said = run("verify", cuda(text, entry=entry), *ONE_CASE, expect=1).stdout
    assert expected in said and not re.search(r"kernel\.yaml:\d", said)
