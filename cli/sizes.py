"""Reads `--size` as people type it."""

import re
from decimal import Decimal

from gputool.cli.options import named_values
from gputool.messages.errors import UsageError
from gputool.spec.expressions import Expression

EXAMPLE = "m=512,n=512,k=512"
Extent = int | tuple[int, int]


def parse_size(text: str) -> dict[str, Extent] | tuple[Extent, ...]:
    """`512x64` has no names, and gives the extents in order."""
    if "=" in text:
        pairs = named_values("--size", [text], EXAMPLE)
        return {name: _extent_or_span(name, value) for name, value in pairs.items()}
    if re.search(r"\d\s*[,*]\s*\d", text):
        raise UsageError(
            f"--size '{text}': write several sizes like 512x64, or name one: n=4*1024."
        )
    return tuple(_extent_or_span("each size", part) for part in re.split("[xX×]", text))


def _extent_or_span(name: str, text: str) -> Extent:
    # Phones and word processors turn dots into an ellipsis.
    ends = re.split(r"\.{2,3}|…", text)
    if len(ends) == 1:
        found = re.fullmatch(r"\s*(\d{1,30})\s*[-:\N{EN DASH}]\s*(\d{1,30})\s*", text)
        if found and int(found[1]) < int(found[2]):
            raise UsageError(f"--size: {name} is '{text}'. Write a span as {found[1]}..{found[2]}.")
        return _extent(name, text)
    if len(ends) > 2:
        raise UsageError(f"--size: {name} is '{text}'. A span has no step: write it like 16..4096.")
    if not all(end.strip() for end in ends):
        raise UsageError(f"--size: {name} is '{text}'. Give a span both its ends, as in 16..4096.")
    return _extent(name, ends[0]), _extent(name, ends[1])


def _extent(name: str, text: str) -> int:
    text, problem = text.strip(), "Write it like 1024, 1e6 or 2**20"
    if re.fullmatch(r"\d{1,3}([.,' ]\d{3})+", text):
        problem = "Leave out the separators"
    elif re.fullmatch(r"\d+ ?[kKmMgG]i?", text):
        problem = "That could count in 1000s or in 1024s, so write it like 4e6 or 4*2**20"
    elif re.fullmatch(r"[-+]?\d[\d_]{0,40}(\.\d{0,40})?([eE][-+]?\d\d?)?", text, re.ASCII):
        if (number := Decimal(text)) == int(number):
            return int(number)
    elif re.fullmatch(r"[\d(][-+*/^() \d]*", text, re.ASCII):
        return Expression(text.replace("^", "**"), (), "--size").integer({})
    raise UsageError(f"--size: {name} must be a whole number, not '{text}'. {problem}.")
