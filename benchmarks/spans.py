"""A span's configurations against tuning each size by itself, on sizes that neither has seen.

    python benchmarks/spans.py KERNEL SPAN [--sizes 20] [--seconds 10] [--keep FOLDER]

It tunes the span, and then four single sizes along its diagonal, each from cold and with the
default budget. `load` picks from either profile. Then it draws sizes evenly in ratio, tunes each
for `--seconds` with the others as guides, and times all four choices in turn. With `--keep`, the
profiles of the single sizes are kept there for the next run.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import start_cold, timed_json

import gputool
from gputool.arguments import requests
from gputool.cli.sizes import parse_size
from gputool.devices.suitability import default_configuration
from gputool.devices.worker.handle import Worker
from gputool.fleet.selection import Selector
from gputool.measuring.contest import Contender, time_in_turn
from gputool.measuring.sampler import StoppingRule, median
from gputool.probes.harness import Harness
from gputool.probes.plan.values import Case
from gputool.probes.reference.oracle import Oracle
from gputool.profiles.choice import Chooser
from gputool.profiles.profile import read_profile
from gputool.spec.plan import assignments

ROUNDS = StoppingRule(9, 31, 2.5)


def tune_span(kernel, text, profile):
    start_cold()
    result, seconds = timed_json("tune", kernel, "--size", text, "-o", profile)
    (span,) = result["spans"]
    print(f"The span took {seconds:.0f} s, and reports {span['unseen']}", flush=True)
    for entry in span["entries"]:
        print(" ", entry["variant"], assignments(entry["parameters"]), entry["span"]["serves"])
    return seconds, len(span["entries"])


def tune_four(kernel, span, profile):
    """They share a compiler's cache and guide each other, as a user's four commands would."""
    if not (record := profile.with_suffix(".json")).exists():
        start_cold()
        problems = [span.at([share] * len(span.ranges)) for share in (0.125, 0.375, 0.625, 0.875)]
        sizes = [assignments(problem.shown_sizes, ",") for problem in problems]
        seconds = [timed_json("tune", kernel, "--size", size, "-o", profile)[1] for size in sizes]
        record.write_text(json.dumps(seconds))
    return sum(json.loads(record.read_text()))


def tune_each(kernel, problems, seconds, profile):
    start_cold()
    done = [entry.sizes for entry in read_profile(profile, missing_ok=True).entries]
    for problem in problems:
        if problem.shown_sizes not in done:
            assert gputool.tune(kernel, sizes=problem.sizes, max_time=seconds, profile=profile)


def times_in_turn(harness, problem, configurations):
    contenders = {c: Contender.checked(harness, Case(problem), c, 60) for c in configurations}
    time_in_turn(list(contenders.values()), ROUNDS, 60)
    harness.oracle.release()
    return [median(contenders[configuration].samples) for configuration in configurations]


def pick_s(kernel, profile, problem):
    """What a call spends on finding its configuration, once it has met that size."""
    loaded = gputool.load(kernel, profile)
    arrays = {a.name: np.zeros(a.shape, a.dtype) for a in problem.arrays if a.role != "out"}
    call = loaded._sorter.sort({}, {**arrays, **problem.shown_sizes})
    loaded._preparer.prepare(call)
    start = time.perf_counter()
    for _ in range(10_000):
        loaded._preparer.prepare(call)
    return (time.perf_counter() - start) / 10_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel")
    parser.add_argument("span")
    parser.add_argument("--sizes", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    start_cold()
    folder = given.keep or Path(tempfile.mkdtemp(dir=start_cold()))
    folder.mkdir(exist_ok=True)
    (request,) = requests(given.kernel, parse_size(given.span), takes_spans=True)
    (span,), rng = request.spans, np.random.default_rng(1)
    problems = [span.at(rng.random(len(span.ranges))) for _ in range(given.sizes)]
    profiles = [folder / f"{name}.yaml" for name in ("span", "four", "each")]
    span_s, count = tune_span(given.kernel, given.span, profiles[0])
    four_s = tune_four(given.kernel, span, profiles[1])
    tune_each(given.kernel, problems, given.seconds, profiles[2])

    (device,) = Selector(None, timed=True).choose(request.languages)
    choosers, rows = [Chooser(request.spec, profile) for profile in profiles], []
    with Oracle(device) as oracle, Worker(device) as worker:
        for problem in problems:
            chosen = [chooser.choose(problem, device).configuration for chooser in choosers]
            chosen.append(default_configuration(problem, device))
            of_span, nearest, own, default = times_in_turn(Harness(worker, oracle), problem, chosen)
            rows.append((own / of_span, own / nearest, default / of_span))
            shares = "span {:.2f}, nearest {:.2f}; {:.2f} of the default".format(*rows[-1])
            print(f"{assignments(problem.shown_sizes):36}{own:9.3f} ms: {shares}", flush=True)
    names = (f"{count} configurations", "The nearest of four", "The span over the default")
    for name, shares in zip(names, zip(*rows, strict=True), strict=True):
        print(f"{name}: {statistics.geometric_mean(shares):.2f}, and {min(shares):.2f} at least")
    print(f"The span took {span_s:.0f} s, and the four sizes {four_s:.0f} s: {span_s / four_s:.2f}")
    print(f"A pick takes {pick_s(given.kernel, profiles[0], problems[0]) * 1e6:.2f} µs")


if __name__ == "__main__":
    main()
