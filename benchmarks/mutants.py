"""Makes one small change to a correct kernel, many times over, and counts what `verify` catches.

    python benchmarks/mutants.py FOLDER... [--count 260] [--seed 0] [--only NUMBER]... [--part 1/2]

Each FOLDER is as for faults.py, with kernels in OpenCL, CUDA or Triton. A mutant that does not
build is not counted. One that is only `fragile` counts as caught, as it fails under --strict. Each
is printed with its changed line, for a reader to judge whether a survivor still computes the same.
"""

import argparse
import functools
import itertools
import random
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import yaml
from harness import labelled_kernels, start_cold

import gputool

OPERATORS = {"+": "-", "-": "+", "*": "/", "/": "*", "%": "/", "&&": "||", "||": "&&", "^": "|"}
OPERATORS |= {"==": "!=", "!=": "==", "+=": "-=", "*=": "+=", ">>": "<<", "<<": ">>", "&": "|"}
BOUNDS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}


def _between_spaces(table):
    return rf"(?<= )({'|'.join(map(re.escape, table))})(?= )", lambda found: table[found[0]]


def _removed(pattern):
    return pattern, lambda found: ""


# For each kind, what it changes and into what.
CHANGES = {
    "operator": [_between_spaces(OPERATORS)],
    "bound": [_between_spaces(BOUNDS), (r"(?<= < )\w+(?=[;)])", lambda found: f"{found[0]} - 1")],
    "index": [(r"(?<=\w\[)[^][]+(?=])", lambda found: f"({found[0]}) + 1")],
    "constant": [
        (r"(?<![\w.])(?<!e-)\d+(?![\w.])", lambda found: str(int(found[0]) + 1)),
        (r"\b\d+\.\d*(e-?\d+)?f", lambda found: f"{float(found[0][:-1]) * 1.01 or 0.01!r}f"),
    ],
    "barrier": [_removed(r"\b(barrier\(\w+\)|__syncthreads\(\)|__syncwarp\(\)|\w+\.sync\(\))")],
    "fence": [
        _removed(r"\b__threadfence\(\)"),
        (r"\b__threadfence\(", lambda found: "__threadfence_block("),
    ],
    "scope": [(r"\batomic[A-Z]\w+(?=\()", lambda found: f"{found[0]}_block")],
    "mask": [
        (r"\bif \([^()]*[<>][^()]*\) return;", lambda found: ""),
        (r"\bif \([^()]* < [^()]*\)", lambda found: "if (true)"),
        (r"0xffffffffu?", lambda found: "0x0000ffffu"),
    ],
}
TRITON_CHANGES = {kind: CHANGES[kind] for kind in ("operator", "bound", "constant")} | {
    "barrier": [(r"tl\.debug_barrier\(\)", lambda found: "pass")],
    "scope": [(r"(tl\.atomic_\w+\(.*)\)$", lambda found: f'{found[1]}, scope="cta")')],
    "mask": [_removed(r", mask=([^(),]|\([^()]*\))+(, other=([^(),]|\([^()]*\))+)?")],
}
# A longer array is no fault.
NOT_CHANGED = ("__local", "__shared__", "#", "/*", "*", '"""', "@", "def ", "template", "import")


class Mutant(NamedTuple):
    source: Path
    kind: str
    line: int
    text: str


def mutants_of(folder):
    source = folder / yaml.safe_load((folder / "kernel.yaml").read_text())["source"]
    lines, is_triton = source.read_text().splitlines(), source.suffix == ".py"
    opening = "def " if is_triton else "{"
    body = next(number for number, line in enumerate(lines) if opening in line)
    for number, line in list(enumerate(lines))[body:]:
        code = line.partition("#" if is_triton else "//")[0]
        if code.lstrip().startswith(NOT_CHANGED):
            continue
        for kind, changes in (TRITON_CHANGES if is_triton else CHANGES).items():
            for pattern, change in changes:
                for found in re.finditer(pattern, code):
                    text = code[: found.start()] + change(found) + code[found.end() :]
                    yield Mutant(source, kind, number, text)


def draw(folders, count, seed):
    """The kinds take turns, so that the rare ones are not drowned."""
    by_kind, rng = defaultdict(list), random.Random(seed)
    for mutant in itertools.chain(*map(mutants_of, folders)):
        by_kind[mutant.kind].append(mutant)
    shuffled = [rng.sample(alike, len(alike)) for alike in by_kind.values()]
    return list(filter(None, itertools.chain(*itertools.zip_longest(*shuffled))))[:count]


def fate(mutant, copy):
    """The kind of failure, or how it survived."""
    source = shutil.copytree(mutant.source.parent, copy) / mutant.source.name
    lines = source.read_text().splitlines()
    lines[mutant.line] = mutant.text
    source.write_text("\n".join(lines))
    try:
        result = gputool.verify(copy)
    except gputool.UsageError:
        return "build_failure"
    # The sanitizer's run begins with the plain one, which is enough for most.
    if result and not result.emulated:
        result = gputool.verify(copy, sanitize=True)
    if result.failures:
        return result.failures[0].kind
    if not result:
        return "unchecked"
    if result.warnings and warnings_of(result) - originals_warnings(mutant.source.parent):
        return "fragile" if "fragile" in warnings_of(result) else "warned"
    return "passed"


def warnings_of(result):
    return {warning.kind for warning in result.warnings}


@functools.cache
def originals_warnings(folder):
    return warnings_of(gputool.verify(folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=260)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, action="append")
    parser.add_argument("--part", default="1/1", help="K/N runs every Nth mutant, from the Kth")
    arguments = parser.parse_args()
    folders = list(labelled_kernels(arguments.folders, "correct"))
    part, parts = map(int, arguments.part.split("/"))
    numbered = list(enumerate(draw(folders, arguments.count, arguments.seed)))[part - 1 :: parts]
    home, fates = start_cold(), Counter()
    for number, mutant in numbered:
        if number in (arguments.only or [number]):
            fates[found := fate(mutant, home / f"mutant-{number}")] += 1
            place = f"{mutant.source.parent.name}:{mutant.line + 1}"
            print(
                f"{number:3} {found:14} {mutant.kind:9} {place}  {mutant.text.strip()}", flush=True
            )
    built = fates.total() - fates["build_failure"]
    survived = fates["passed"] + fates["warned"] + fates["unchecked"]
    print(
        f"{built} mutants built, {built - survived} failed and {survived} survived: {dict(fates)}"
    )


if __name__ == "__main__":
    main()
