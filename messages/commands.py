"""Turns the public functions' keywords into a command line, for advice that can be pasted.

A message names an argument as `timeout=` or `device='cpu'`, which the command line shows as flags.
"""

import re
import shlex
from collections.abc import Mapping
from pathlib import PurePath

# Where the word on the command line is not the keyword.
_WORDS = {"sizes": "size", "parameters": "set", "options": "option", "scalars": "scalar"}
_WORDS |= {"baselines": "baseline", "inputs": "input", "architectures": "arch"}
# Stands for a kernel that has no file.
DEFINED = "gputool.define"


class Variable(str):
    """Stands for an array that is in no file."""

    def __repr__(self) -> str:
        return str(self)


class Always(int):
    """A number that a command shows even if it is 0."""

    def __bool__(self) -> bool:
        return True


def flag(keyword: str) -> str:
    return "--" + _WORDS.get(keyword, keyword).replace("_", "-")


def number_or_text(word: str) -> int | float | str:
    if word in ("true", "false"):
        return int(word == "true")
    if re.fullmatch(r"[-+]?\d{1,40}", word):
        return int(word)
    return float(word) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", word) else word


def command_line(*words: str, **keywords: object) -> str:
    """What is None, False, 0 or empty is left out. What has no file gets a call in Python."""
    inputs = given.values() if isinstance(given := keywords.get("inputs"), Mapping) else ()
    if DEFINED in words or any(isinstance(word, Variable) for word in inputs):
        shown = {k: str(v) if isinstance(v, PurePath) else v for k, v in keywords.items() if v}
        pairs = [f"{key.replace('output', 'profile')}={value!r}" for key, value in shown.items()]
        kernel = "kernel" if DEFINED in words else repr(words[1])
        return f"gputool.{words[0]}({', '.join([kernel, *pairs])})"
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
