"""The options that several commands share, and the parsing of their values."""

import itertools
import os
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from gputool.messages.commands import number_or_text
from gputool.messages.errors import UsageError

PAIR_FLAGS = ("--size", "--set", "--option", "--scalar")
KERNEL_HELP = "A catalogue name, a kernel.yaml or its folder, or `all`."
Json = Annotated[bool, Option("--json", help="Print one JSON document, and nothing else.")]
Device = Annotated[
    list[str] | None,
    Option(metavar="ID", help="cuda:0, hip:0, opencl:1, cpu, a list, or all. [default: the best]"),
]
Timeout = Annotated[
    float | None, Option(metavar="S", help="The limit on one launch. [default: by its size]")
]
Size = Annotated[
    list[str] | None,
    Option(metavar="m=512,n=512", help="Problem sizes, also as 512x512. May be repeated."),
]
Dtype = Annotated[str | None, Option(metavar="T", help="float32, float64, ...")]
KernelOption = Annotated[
    list[str] | None,
    Option("--option", metavar="NAME=VALUE", help="Pick one of a kernel's options."),
]
Variant = Annotated[str | None, Option(metavar="NAME", help="Only this variant.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Only these values, as in BLOCK=64,128."),
]
Input = Annotated[
    list[str] | None,
    Option("--input", metavar="NAME=FILE.npy", help="Use this array, and take sizes from it."),
]
Seed = Annotated[int, Option(metavar="N", help="Seeds every random choice.")]
Profile = Annotated[Path | None, Option(metavar="FILE", help="A profile that `tune` wrote.")]
Junit = Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")]
Sarif = Annotated[Path | None, Option(metavar="FILE", help="Write the findings as SARIF.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Blas = Annotated[
    list[Path] | None, Option(metavar="PATH", help="Also use this BLAS library, or folder of them.")
]


def _pairs(flag: str, text: str, example: str) -> list[tuple[str, str]]:
    # A comma only separates where a name follows, so a value may hold one.
    parts = re.split(r"[,\s]+(?=\w+\s*=)", text.strip().strip(","))
    pairs = [(name.strip(), value.strip()) for name, _, value in (p.partition("=") for p in parts)]
    if not all(name.isidentifier() and value and value.isprintable() for name, value in pairs):
        raise UsageError(f"{flag} '{text}': write it as {example}.")
    return pairs


def named_values(flag: str, texts: list[str], example: str) -> dict[str, str]:
    pairs = [pair for text in texts for pair in _pairs(flag, text, example)]
    names = [name for name, _ in pairs]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"{flag}: {name} is given twice.")
    return dict(pairs)


def parse_values(flag: str, texts: list[str] | None) -> dict[str, int | float | str]:
    pairs = named_values(flag, texts or [], "NAME=VALUE")
    return {name: number_or_text(value) for name, value in pairs.items()}


def parse_inputs(texts: list[str] | None) -> dict[str, str]:
    files: dict[str, str] = {}
    for text in texts or []:
        name, _, file = text.partition("=")
        if not (name := name.strip()).isidentifier() or not file:
            raise UsageError(f"--input '{text}': write it as NAME=FILE.npy.")
        if name in files:
            raise UsageError(f"--input: {name} is given twice.")
        # A shell leaves a tilde after `=` as it is.
        files[name] = os.path.expanduser(file)  # noqa: PTH111
    return files


def join_pairs(words: list[str]) -> list[str]:
    """Makes `--size m=4 n=4` one value, where the shell has made it two words."""
    joined: list[str] = []
    takes_more = False
    for before, word in itertools.pairwise(["", *words]):
        if takes_more and re.match(r"\w+=", word) and not os.path.exists(word):  # noqa: PTH110
            joined[-1] += f" {word}"
        else:
            joined.append(word)
            takes_more = before in PAIR_FLAGS or word.startswith(tuple(f"{f}=" for f in PAIR_FLAGS))
    return joined


def problem_keywords(
    sizes: list[str] | None, option: list[str] | None, fixed: list[str] | None
) -> dict[str, Any]:
    """--size, --option and --set, as `tune`, `verify` and `bench` take them."""
    from gputool.cli.sizes import parse_size

    return {
        "sizes": [parse_size(text) for text in sizes or []],
        "options": parse_values("--option", option),
        "parameters": parse_values("--set", fixed),
    }


def start_workers_early(context: Context) -> None:
    """Before a command's imports, so that those of the workers go on beside them."""
    from gputool.devices.worker.forks import forking

    context.with_resource(forking())
