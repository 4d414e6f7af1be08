"""The options that several commands share, and the parsing of their values."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gputool.spec.errors import UsageError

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
    list[str] | None, Option(metavar="m=512,n=512", help="Problem sizes. May be repeated.")
]
Dtype = Annotated[str | None, Option(metavar="T", help="float32, float64, ...")]
KernelOption = Annotated[
    list[str] | None,
    Option("--option", metavar="NAME=VALUE", help="Pick one of a kernel's options."),
]
Variant = Annotated[str | None, Option(metavar="NAME", help="Only this variant.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Hold a parameter at one value.")
]
Seed = Annotated[int, Option(metavar="N", help="Seeds every random choice.")]
Profile = Annotated[Path | None, Option(metavar="FILE", help="A profile that `tune` wrote.")]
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


def _unique(flag: str, pairs: list[tuple[str, str]]) -> dict[str, str]:
    names = [name for name, _ in pairs]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"{flag}: {name} is given twice.")
    return dict(pairs)


def parse_sizes(texts: list[str] | None) -> list[dict[str, int]]:
    sizes = [_unique("--size", _pairs("--size", t, "m=512,n=512,k=512")) for t in texts or []]
    for name, value in (pair for extents in sizes for pair in extents.items()):
        if not re.fullmatch(r"[-+]?\d+(_\d+)*", value, re.ASCII) or len(value) > 40:
            raise UsageError(f"--size: {name} must be a whole number in digits, not '{value}'.")
    return [{name: int(value) for name, value in extents.items()} for extents in sizes]


def parse_values(flag: str, texts: list[str] | None) -> dict[str, int | float | str]:
    pairs = [pair for text in texts or [] for pair in _pairs(flag, text, "NAME=VALUE")]
    return {name: _number_or_text(value) for name, value in _unique(flag, pairs).items()}


def _number_or_text(text: str) -> int | float | str:
    if text in ("true", "false"):
        return int(text == "true")
    if re.fullmatch(r"[-+]?\d{1,40}", text):
        return int(text)
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) else text


def problem_keywords(
    sizes: list[str] | None, option: list[str] | None, fixed: list[str] | None
) -> dict[str, Any]:
    """--size, --option and --set, as `tune`, `verify` and `bench` take them."""
    return {
        "sizes": parse_sizes(sizes),
        "options": parse_values("--option", option),
        "parameters": parse_values("--set", fixed),
    }
