"""Reads `--size` as people type it."""

import re
from decimal import Decimal

from gputool.cli.options import named_values
from gputool.messages.errors import UsageError
from gputool.spec.expressions import Expression

EXAMPLE = "m=512,n=512,k=512"


def parse_size(text: str) -> dict[str, int] | tuple[int, ...]:
    """`512x64` has no names, and gives the extents in order."""
    if "=" in text:
        pairs = named_values("--size", [text], EXAMPLE)
        return {name: _extent(name, value) for name, value in pairs.items()}
    if re.search(r"\d\s*[,*]\s*\d", text):
        raise UsageError(
            f"--size '{text}': write several sizes like 512x64, or name one: n=4*1024."
        )
    return tuple(_extent("each size", part) for part in re.split("[xX×]", text))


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
