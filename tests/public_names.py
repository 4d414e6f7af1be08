"""Lists all that a script may rely on. `python tests/public_names.py` prints it, for a release."""

import dataclasses
import inspect
import json
import subprocess
import sys
import tempfile
import typing
from pathlib import Path

import pydantic
import typer

import gputool
from gputool.cli.main import app
from gputool.devices import protocol, runtimes
from gputool.measuring.comparison import Comparison
from gputool.spec import schema

RESULTS = {
    "detect": "DetectResult",
    "build": "BuildResult",
    "tune": "TuneResult",
    "verify": "VerifyResult",
    "stress": "StressResult",
    "bench": "BenchResult",
}


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            yield from (f"gputool {name} {flag}" for flag in parameter.opts if flag[0] == "-")


def keys_of_type(kind, path, enclosing=()):
    """The path of each field, as `detect.devices.id`."""
    for argument in typing.get_args(kind):
        yield from keys_of_type(argument, path, enclosing)
    if not inspect.isclass(kind) or kind in enclosing:
        return
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        fields = {field.name: hints[field.name] for field in dataclasses.fields(kind)}
    elif issubclass(kind, pydantic.BaseModel):
        fields = {name: field.annotation for name, field in kind.model_fields.items()}
    else:
        return
    for name, annotation in fields.items():
        yield f"{path}.{name}"
        yield from keys_of_type(annotation, f"{path}.{name}", (*enclosing, kind))


def printed_json(*words):
    command = [sys.executable, "-P", "-m", "gputool.cli", *words, "--json"]
    return json.loads(subprocess.check_output(command))


def json_keys():
    for command, result in RESULTS.items():
        yield from keys_of_type(getattr(gputool, result), f"json {command}")
    yield from keys_of_type(Comparison, "json compare")
    yield from (f"json kernels.kernels.{key}" for key in printed_json("kernels")["kernels"][0])
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "k.cl")).write_text("__kernel void k(__global int *y) { *y = 1; }")
        yield from (f"json init.{key}" for key in printed_json("init", source))


def parameters(function, path):
    """With its position, if it may be passed by that, and its default."""
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_positional = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        default = parameter.default
        is_plain = isinstance(default, int | float | str | tuple | None)
        shown = f"={default!r}" if is_plain else "" if default is parameter.empty else "=..."
        yield f"{path}({f'{position}: ' * is_positional}{parameter.name}{shown})"


def python_names():
    for name in dir(gputool):
        yield (path := f"python gputool.{name}")
        value = getattr(gputool, name)
        if inspect.isfunction(value):
            yield from parameters(value, path)
        elif inspect.isclass(value):
            fields = getattr(value, "__dataclass_fields__", {})
            members = {*vars(value), *fields}
            yield from (f"{path}.{member}" for member in members if not member.startswith("_"))
    # What a back end of a user's own is made of.
    yield from parameters(runtimes.Runtime, "python Runtime")
    yield from parameters(protocol.DeviceInfo, "python DeviceInfo")
    yield from (f"python RUNTIMES[{name}]" for name in runtimes.RUNTIMES)


def public_names():
    keys = keys_of_type(schema.Kernel, "kernel.yaml ")
    return {*flags(), *json_keys(), *python_names(), *(key.replace(" .", " ") for key in keys)}


if __name__ == "__main__":
    sys.stdout.write("".join(f"{name}\n" for name in sorted(public_names())))
