"""Turns the public functions' keywords into a command line, for advice that can be pasted.

A message names an argument as `timeout=` or `device='cpu'`, which the command line shows as flags.
"""

import shlex
from collections.abc import Mapping

# Where the word on the command line is not the keyword.
_WORDS = {"sizes": "size", "parameters": "set", "options": "option", "scalars": "scalar"}
_WORDS |= {"baselines": "baseline"}


def flag(keyword: str) -> str:
    return "--" + _WORDS.get(keyword, keyword).replace("_", "-")


def command_line(*words: str, **keywords: object) -> str:
    """What is None, False, 0 or empty is left out."""
    line = ["gputool", *words]
    for keyword, value in keywords.items():
        if isinstance(value, Mapping):
            pairs = [f"{name}={item}" for name, item in value.items()]
            # Each use of this flag is a problem of its own.
            pairs = [",".join(pairs)] if pairs and keyword == "sizes" else pairs
            line += [word for pair in pairs for word in (flag(keyword), pair)]
        elif value:
            line += [flag(keyword)] if value is True else [flag(keyword), str(value)]
    return shlex.join(line)
