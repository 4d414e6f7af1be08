"""Makes one small change to a correct kernel, many times over, and counts what `verify` catches.

    python benchmarks/mutants.py FOLDER [--count 260] [--seed 0] [--only NUMBER]... [--part 1/2]

FOLDER is as for faults.py. A mutant that does not build is not counted. Each survivor is printed
with its changed line, for a reader to judge whether it still computes the same.
"""

import argparse
import csv
import itertools
import random
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from harness import start_cold

import gputool

OPERATORS = {"+": "-", "-": "+", "*": "/", "/": "*", "%": "/", "&&": "||", "||": "&&", "^": "|"}
OPERATORS |= {"==": "!=", "!=": "==", "+=": "-=", "*=": "+=", ">>": "<<", "<<": ">>", "&": "|"}
BOUNDS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}


def _between_spaces(table):
    return rf"(?<= )({'|'.join(map(re.escape, table))})(?= )", lambda found: table[found[0]]


# For each kind, what it changes and into what.
CHANGES = {
    "operator": [_between_spaces(OPERATORS)],
    "bound": [_between_spaces(BOUNDS), (r"(?<= < )\w+(?=[;)])", lambda found: f"{found[0]} - 1")],
    "index": [(r"(?<=\w\[)[^][]+(?=])", lambda found: f"({found[0]}) + 1")],
    "constant": [
        (r"(?<![\w.])(?<!e-)\d+(?![\w.])", lambda found: str(int(found[0]) + 1)),
        (r"\b\d+\.\d*(e-?\d+)?f", lambda found: f"{float(found[0][:-1]) * 1.01 or 0.01!r}f"),
    ],
    "barrier": [(r"\bbarrier\(\w+\)", lambda found: "")],
}


class Mutant(NamedTuple):
    folder: Path
    kind: str
    line: int
    text: str


def mutants_of(folder):
    lines = (folder / "kernel.cl").read_text().splitlines()
    body = next(number for number, line in enumerate(lines) if "{" in line)
    for number, line in list(enumerate(lines))[body:]:
        code = line.partition("//")[0]
        # A longer array is no fault.
        if code.lstrip().startswith(("__local", "#", "/*", "*")):
            continue
        for kind, changes in CHANGES.items():
            for pattern, change in changes:
                for found in re.finditer(pattern, code):
                    text = code[: found.start()] + change(found) + code[found.end() :]
                    yield Mutant(folder, kind, number, text)


def draw(folders, count, seed):
    """The kinds take turns, so that the rare ones are not drowned."""
    by_kind, rng = defaultdict(list), random.Random(seed)
    for mutant in itertools.chain(*map(mutants_of, folders)):
        by_kind[mutant.kind].append(mutant)
    shuffled = [rng.sample(own, len(own)) for own in by_kind.values()]
    return list(filter(None, itertools.chain(*itertools.zip_longest(*shuffled))))[:count]


def fate(mutant, copy):
    """The kind of failure, or how it survived."""
    source = shutil.copytree(mutant.folder, copy) / "kernel.cl"
    lines = source.read_text().splitlines()
    lines[mutant.line] = mutant.text
    source.write_text("\n".join(lines))
    # The sanitizer's run begins with the plain one, which is enough for most.
    result = gputool.verify(copy) and gputool.verify(copy, sanitize=True)
    if result.failures:
        return result.failures[0].kind
    return "unchecked" if not result else "warned" if result.warnings else "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=260)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, action="append")
    parser.add_argument("--part", default="1/1", help="K/N runs every Nth mutant, from the Kth")
    arguments = parser.parse_args()
    with (arguments.folder / "ANSWERS.tsv").open() as file:
        answers = list(csv.DictReader(file, delimiter="\t"))
    folders = [arguments.folder / one["case"] for one in answers if one["verdict"] == "correct"]
    part, parts = map(int, arguments.part.split("/"))
    numbered = list(enumerate(draw(folders, arguments.count, arguments.seed)))[part - 1 :: parts]
    home, fates = start_cold(), Counter()
    for number, mutant in numbered:
        if number in (arguments.only or [number]):
            fates[found := fate(mutant, home / f"mutant-{number}")] += 1
            place = f"{mutant.folder.name}:{mutant.line + 1}"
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
