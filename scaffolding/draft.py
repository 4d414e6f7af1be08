"""A `kernel.yaml` with comments, and a reference whose body is still to be written."""

import json
import keyword
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from gputool.messages.errors import UsageError
from gputool.profiles.storage import make_folder, unwritable
from gputool.spec.documents import Dumper

GUESS = "guess: "
COMMENT_COLUMN = 44


@dataclass(frozen=True)
class Noted:
    value: Any
    note: str


def guess(value: Any, why: str) -> Noted:
    return Noted(value, GUESS + why)


def plain(item: Any) -> Any:
    return item.value if isinstance(item, Noted) else item


def python_name(name: str) -> str:
    """An argument that is called `in` or `lambda` could not be a parameter of the reference."""
    return f"{name}_" if keyword.iskeyword(name) or name == "np" else name


@dataclass
class Draft:
    source: Path
    function: str
    # Those of `kernel.yaml`, after `source`. A value, or an item in one, may be Noted.
    keys: dict[str, Any]
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Written:
    files: list[str]
    guesses: list[str]
    left_out: list[str]


def _flow(value: Any) -> str:
    if isinstance(value, str) and "'" in value:
        return json.dumps(value)
    # Inside a list, so that it is quoted as it would be anywhere.
    text = yaml.dump(
        [value], Dumper=Dumper, default_flow_style=True, sort_keys=False, width=math.inf
    )
    return text.strip()[1:-1]


def _line(start: str, item: Any) -> str:
    text = start + _flow(plain(item))
    return f"{text:{COMMENT_COLUMN}}  {_comment(item.note)}" if isinstance(item, Noted) else text


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


def spec_lines(draft: Draft, folder: Path, reference: str) -> list[str]:
    source = Path(os.path.relpath(draft.source.resolve(), folder.resolve())).as_posix()
    lines = ["# A draft. Check each line that is marked as a guess."]
    lines += [_comment(f"Left out: {text}") for text in draft.left_out]
    keys = {"name": draft.function, "source": source, **draft.keys, "reference": reference}
    for key, value in keys.items():
        if isinstance(value, dict) and value:
            lines += [f"{key}:", *(_line(f"  {_flow(k)}: ", item) for k, item in value.items())]
        elif isinstance(value, list) and value:
            lines += [f"{key}:", *(_line("  - ", item) for item in value)]
        elif value:
            lines.append(_line(f"{key}: ", value))
    return lines


def _reference(draft: Draft) -> str:
    arguments = [plain(item) for item in draft.keys["arguments"]]
    given = [
        argument["name"] for argument in arguments if argument.get("role") not in ("out", "local")
    ]
    outputs = [
        argument["name"] for argument in arguments if argument.get("role") in ("out", "inout")
    ]
    wanted = outputs[0] if len(outputs) == 1 else f"a dict with the keys {', '.join(outputs)}"
    return (
        f"import numpy as np\n\n\ndef {python_name(draft.function)}({', '.join(given)}):\n"
        f'    """Returns {wanted}. Floats come as float64."""\n'
        "    raise NotImplementedError\n"
    )


def write(draft: Draft, folder: Path) -> Written:
    lines = spec_lines(draft, folder, f"reference.py:{python_name(draft.function)}")
    texts = {folder / "kernel.yaml": "\n".join([*lines, ""])}
    texts[folder / "reference.py"] = _reference(draft)
    for path in filter(os.path.lexists, texts):
        raise UsageError(f"{path} exists, and is left as it is. Name another folder to write to.")
    make_folder(folder)
    for path, text in texts.items():
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise unwritable(path, error) from None
    return Written(list(map(str, texts)), guesses_in(lines), draft.left_out)


def guesses_in(lines: list[str]) -> list[str]:
    return [" ".join(line.split()) for line in lines[1:] if f"# {GUESS}" in line]
