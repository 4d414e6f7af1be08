"""`load` and both exports pick from a span by one rule."""

import dataclasses
import runpy
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
from conftest import ROOT, run
from test_c_export import PROFILE, entry_for, export, hold_equal

from gputool.kernels import find_kernel
from gputool.profiles.choice import Chooser
from gputool.profiles.profile import Fallback, Profile, Sample, SpanRecord, read_profile
from gputool.spec.defaults import possible_defaults
from gputool.spec.model import Configuration
from gputool.spec.problem import Problem
from gputool.spec.size_conditions import size_conditions

# With the BLOCK that `load` must take, where 512 and 2048 are defaults.
PICKS = {
    1: 16,
    99: 16,
    100: 32,
    110: 128,
    128: 32,
    130: 64,
    199: 64,
    200: 128,
    160: 32,
    288: 128,
    500: 128,
    513: 512,
    2049: 2048,
}


@pytest.fixture
def stored(kernel, device):
    """The problem, and entries: two spans that overlap, and one size inside them."""
    keys = {
        "derived": {"most": "4 * BLOCK"},
        "constraints": ["n <= max(most, 99) or BLOCK == 32 and n % 32 == 0 and n < 500"],
    }
    folder = kernel(parameters={"BLOCK": [16, 32, 64, 128, 512, 2048]}, **keys)
    problem = Problem.create(find_kernel(folder))

    def entry(block, n, span=None, serves=None, tuned="2026-01-01"):
        chosen = Configuration("default", {"BLOCK": block})
        samples = [Sample(sizes={"n": n}, share_of_best=0.8, unseen=True)]
        record = span and SpanRecord(sizes={"n": span}, serves=[{"n": serves}], samples=samples)
        own = {"span": record, "tuned": tuned, "conditions": size_conditions(problem, chosen, {})}
        return entry_for(problem.resized({"n": n}), chosen, device).model_copy(update=own)

    return problem, [
        entry(16, 20, [10, 300], [10, 199]),
        entry(128, 250, [10, 300], [200, 300]),
        entry(32, 128, [100, 199], [100, 199], "2026-02-01"),
        entry(64, 150, [100, 199], [100, 199], "2026-02-01"),
        entry(128, 110),
    ]


def test_load_and_c_agree_inside_and_outside(stored, device):
    problem, entries = stored
    export(entries, "--kernel", "twice/")
    chooser, problems = Chooser(problem.spec, PROFILE), [problem.resized({"n": n}) for n in PICKS]
    assert [chooser.choose(p, device).configuration.parameters["BLOCK"] for p in problems] == [
        *PICKS.values()
    ]
    assert hold_equal(problems, device) == {"default", "none"}
    assert hold_equal(problems, device, or_default=True) == {"default"}


def exported_for_triton(entries, monkeypatch):
    triton = ModuleType("triton")
    triton.Config, triton.language = lambda values, **_: SimpleNamespace(**values), None
    monkeypatch.setitem(sys.modules, "triton", triton)
    monkeypatch.setitem(sys.modules, "triton.language", triton)
    PROFILE.write_text(Profile(entries=entries).model_dump_json())
    run("export", PROFILE, "--format", "triton", "-o", "tuned.py")
    return runpy.run_path("tuned.py")["select"]


def test_triton_agrees_too(stored, monkeypatch):
    problem, entries = stored
    defaults = possible_defaults(problem, problem.spec.variants["default"], {})
    fallbacks = [Fallback(parameters=c.parameters, conditions=defaults[c]) for c in defaults]
    span = entries[0].span.model_copy(update={"fallbacks": fallbacks})
    select = exported_for_triton(
        [entries[0].model_copy(update={"span": span}), *entries[1:]], monkeypatch
    )
    assert {n: select("twice", n=n).BLOCK for n in PICKS} == PICKS
    with pytest.raises(LookupError):
        select("twice", n=10**4)


def test_all_three_agree_on_regions_that_bound_a_product(kernel, device, monkeypatch):
    folder = kernel(sizes={"m": 9, "k": 5, "n": 9}, parameters={"BLOCK": [16, 32, 64]})
    base, span = Problem.create(find_kernel(folder)), {"m": [4, 99], "n": [4, 999]}
    regions = {
        16: {**span, "m*n": [16, 600]},
        32: {**span, "m": [4, 20], "m*n": [601, 98901]},
        64: {**span, "m": [21, 99], "m*n": [601, 98901]},
    }
    entries = [
        entry_for(base, Configuration("default", {"BLOCK": block}), device).model_copy(
            update={"span": SpanRecord(sizes=span, serves=[region])}
        )
        for block, region in regions.items()
    ]
    picks = {
        (20, 30): 16,
        (20, 31): 32,
        (21, 29): 64,
        (1, 150): 16,
        (1, 200): 32,
        (5000, 6): 16,
        (5000, 7): 64,
    }
    select = exported_for_triton(entries, monkeypatch)
    assert {(m, n): select("twice", m=m, n=n).BLOCK for m, n in picks} == picks
    export(entries, "--kernel", folder)
    chooser, problems = (
        Chooser(base.spec, PROFILE),
        [base.resized({"m": m, "n": n}) for m, n in picks],
    )
    assert [chooser.choose(p, device).configuration.parameters["BLOCK"] for p in problems] == [
        *picks.values()
    ]
    assert hold_equal(problems, device) == {"default"}
    run("report", PROFILE, "-o", "page.html")
    assert "Which configuration serves which size" in Path("page.html").read_text()


def test_a_condition_in_a_profile_cannot_add_code(stored):
    entry = stored[1][0].model_copy(update={"conditions": ["__import__('os')"]})
    PROFILE.write_text(Profile(entries=[entry]).model_dump_json())
    assert "is not allowed" in run("export", PROFILE, "--format", "triton", expect=2).stderr


def test_the_report_maps_each_span(stored):
    PROFILE.write_text(Profile(entries=stored[1]).model_dump_json())
    run("report", PROFILE, "-o", "page.html")
    page = Path("page.html").read_text()
    assert page.count("<figcaption>Loss against the best") == 2 and "n=200..300" in page


def test_a_stored_span_opens_whole_and_picks_as_it_did(device):
    """Never rewrite the fixture."""
    path = ROOT / "tests/fixtures/span/profile.yaml"
    entries, spec = read_profile(path).entries, find_kernel("reduce")
    recorded = entries[0].device.model_dump() | entries[0].capacity.model_dump(
        exclude={"capability"}
    )
    tuned_on, chooser = dataclasses.replace(device, **recorded), Chooser(spec, path)
    picks = {(4096, 9000): 0, (200, 100): 1, (1000, 100): 2, (16, 64): 3, (1, 1): 3}
    for (rows, cols), place in picks.items():
        choice = chooser.choose(Problem.create(spec, sizes={"rows": rows, "cols": cols}), tuned_on)
        assert choice.warning is None and choice.configuration == entries[place].configuration
