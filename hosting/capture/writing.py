"""Writes a folder for each recorded kernel: its `kernel.yaml`, and its first launch's inputs."""

import itertools
import math
import re
import shutil
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gputool.devices.runtimes import RUNTIMES
from gputool.hosting.capture.axes import guess_axes
from gputool.hosting.capture.recording import RecordedArray, RecordedScalar, Recording
from gputool.hosting.capture.sizes import Sizing, guess_sizes
from gputool.hosting.layout import PYTHON_CACHES
from gputool.hosting.report import Captured
from gputool.messages.errors import UsageError
from gputool.profiles.storage import unwritable
from gputool.scaffolding.draft import Draft, guess, guesses_in, plain, spec_lines
from gputool.spec.loader import load_spec

BLOCKS, WARPS = (64, 128, 256, 512), (4, 8)
# The most shared memory for each thread that is taken to follow from the block's size.
SHARED_BYTES_EACH = 16
INPUTS = '''\
from pathlib import Path

import numpy as np

CAPTURED = dict(np.load(Path(__file__).with_name("inputs.npz")))
# Random values would not do for these, which may be indices, counts or settings.
ALWAYS = {always!r}


def inputs(case, **arrays):
    """The program's own inputs. Floats are random, except in the normal case at its sizes."""
    given = {{}}
    for name, values in CAPTURED.items():
        shape = arrays[name].shape
        if name in ALWAYS or (case == "normal" and values.shape == shape):
            given[name] = np.resize(values, shape)
    return given
'''


def _role(array: RecordedArray, has_a_formula: bool, sizing: Sizing) -> str:
    if not array.is_changed:
        return "in"
    # At smaller sizes, the kernel may write less of an array whose length stays.
    is_all_written = array.written.all() and (
        has_a_formula or not sizing.names or array.values.size == 1
    )
    needs_values = array.read.any() and array.had_values
    return "out" if is_all_written and not needs_values and not array.is_symbol else "inout"


def _is_float(array: RecordedArray) -> bool:
    return "float" in array.type and not array.values.dtype.names


def _range_of(array: RecordedArray) -> list[float] | None:
    values = array.values.astype(np.float64)
    if not (array.had_values and np.isfinite(values).all()):
        return None
    low, high = float(values.min()), float(values.max())
    return [low, high] if low < high else sorted((0.0, high or 1.0))


def _argument(argument: RecordedArray | RecordedScalar, sizing: Sizing) -> Any:
    if isinstance(argument, RecordedScalar):
        formula = (sizing.names | sizing.strides).get(argument.name)
        keys = {"name": argument.name, "type": argument.type, "value": formula or argument.value}
        is_guessed = formula not in (None, argument.name)
        return guess(keys, f"it always equalled {formula}") if is_guessed else keys
    formula = sizing.lengths.get(argument.name)
    role = _role(argument, bool(formula) or argument.name in sizing.shapes, sizing)
    shape = sizing.shapes.get(argument.name) or [
        formula or len(argument.values),
        *argument.values.shape[1:],
    ]
    keys = {"name": argument.name, "type": argument.type, "shape": shape, "role": role}
    if role != "out" and _is_float(argument) and (bounds := _range_of(argument)):
        keys["range"] = bounds
    if argument.is_symbol:
        keys["symbol"] = True
    return guess(keys, "from what one launch read and wrote")


def _geometry(recording: Recording, sizing: Sizing) -> dict[str, Any]:
    first, source = recording.sightings[0], Path(recording.source).read_text("utf-8", "replace")
    block: list[Any] = list(first.block)
    grid: list[Any] = list(first.grid)
    keys: dict[str, Any] = {}
    for axis, (product, tile) in sizing.tiles.items():
        grid[axis] = product if tile == 1 else f"ceil_div({product}, {tile})"
    shared: Any = first.shared_bytes
    product, tile = sizing.tiles.get(0, ("", 0))
    if first.block == (tile,):
        name = next(
            name
            for name in ("THREADS" + "_" * n for n in itertools.count())
            if not re.search(rf"\b{name}\b", source)
        )
        is_free = recording.takes_any_block and sizing.steps.get(product, 1) == 1
        others = [each for each in BLOCKS if is_free and each <= recording.max_block]
        why = "its threads seem to work alone" if others else "add the other sizes that it can take"
        keys["parameters"] = {name: guess(list(dict.fromkeys((tile, *others))), why)}
        block, grid[0] = [name], f"ceil_div({product}, {name})"
        if shared and shared % tile == 0 and shared // tile <= SHARED_BYTES_EACH:
            shared = guess(f"{shared // tile} * {name}", f"it was {shared}")
    why = f"it was {list(first.grid)}"
    # A tuple is written on one line.
    keys |= {"block": tuple(block), "grid": guess(grid, why) if sizing.names else tuple(grid)}
    if math.prod(recording.cluster) > 1:
        keys["cluster"] = recording.cluster
        keys["constraints"] = [
            f"({blocks}) % {each} == 0"
            for blocks, each in zip(grid, recording.cluster, strict=False)
            if each > 1 and isinstance(blocks, str)
        ]
    return keys | {"shared_memory": shared}


def _tiling(recording: Recording, sizing: Sizing) -> dict[str, Any]:
    """For Triton. The constant that the grid is divided by can be tuned."""
    defines, first = dict(recording.constants or {}), recording.sightings[0]
    grid: list[Any] = list(first.grid)
    parameters: dict[str, Any] = {}
    for axis, (product, tile) in sizing.tiles.items():
        names = [name for name, value in defines.items() if value == tile and name[:4] != "num_"]
        divisor = names[0] if len(names) == 1 and tile > 1 else tile
        if isinstance(divisor, str):
            parameters[divisor] = guess([defines.pop(divisor)], "add the others that it can take")
        grid[axis] = product if tile == 1 else f"ceil_div({product}, {divisor})"
    warps = list(dict.fromkeys((defines.pop("num_warps"), *WARPS)))
    parameters |= {"num_warps": guess(warps, "the first is the one that was seen")}
    parameters |= {"num_stages": (defines.pop("num_stages"),)}
    why = f"it was {list(first.grid)}"
    return {
        "parameters": parameters,
        "defines": defines,
        "grid": guess(grid, why) if sizing.names else tuple(grid),
    }


def _language_of(recording: Recording) -> str | None:
    if recording.is_numbas or recording.constants:
        return "numba" if recording.is_numbas else "triton"
    return None if recording.source.endswith(".cu") else "cuda"


def _draft(recording: Recording) -> Draft:
    sizing = (guess_axes if recording.is_numbas else guess_sizes)(recording)
    for array in recording.arrays:
        if array.name in sizing.lengths and (extent := sizing.extents.get(array.name)):
            array.values, array.written = array.values[:extent], array.written[:extent]
    arguments = [_argument(argument, sizing) for argument in recording.arguments]
    sizes = {
        name: guess({"default": value, "max": value}, "as in the first launch")
        for name, value in sizing.values.items()
    }
    requires = [
        guess(
            f"{product} % {step} == 0", "only such sizes were seen. Remove this if it takes others"
        )
        for product, step in sizing.steps.items()
        if step > 1
    ]
    keys = {
        "language": _language_of(recording),
        "entry": recording.entry,
        "flags": recording.flags,
        "arch": recording.architecture if recording.architecture != "sm_80" else None,
        "sizes": sizes,
        "requires": requires,
        **(_tiling if recording.constants else _geometry)(recording, sizing),
        "structs": recording.structs,
        "arguments": arguments,
    }
    named = {
        name
        for each in recording.arguments
        if isinstance(each, RecordedScalar)
        for name in _pointers_in(each.value)
    }
    listed = [
        each.name
        for each in recording.arguments
        if each.name not in named and not getattr(each, "is_symbol", False)
    ]
    if listed != recording.passed:
        keys["launches"] = [{"arguments": recording.passed}]
    left_out = [f"other sizes, as {sizing.doubt}"] if sizing.doubt else []
    return Draft(Path(recording.source), recording.name, keys, left_out)


def _pointers_in(value: Any) -> Iterable[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _pointers_in(item)


def _write(recording: Recording, folder: Path) -> Captured:
    if PYTHON_CACHES in Path(recording.source).parts:
        # What is kept there may be deleted at any time.
        recording = replace(recording, source=str(shutil.copy(recording.source, folder)))
    draft = _draft(recording)
    roles = {keys["name"]: keys.get("role") for keys in map(plain, draft.keys["arguments"])}
    inputs = [
        array for array in recording.arrays if roles[array.name] != "out" and array.had_values
    ]
    if inputs:
        draft.keys["inputs"] = "inputs.py:inputs"
        always = [array.name for array in inputs if array.is_symbol or not _is_float(array)]
        (folder / "inputs.py").write_text(INPUTS.format(always=always))
        # NumPy's files have no small floats but float16.
        arrays: dict[str, Any] = {
            each.name: each.values.astype(np.float32)
            if each.values.dtype.kind == "V" and _is_float(each)
            else each.values
            for each in inputs
        }
        with zipfile.ZipFile(
            folder / "inputs.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive:
            for name, values in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, values)
    lines = spec_lines(draft, folder, reference="default")
    (folder / "kernel.yaml").write_text("\n".join([*lines, ""]), "utf-8")
    load_spec(folder / "kernel.yaml", RUNTIMES)
    return Captured(recording.entry, str(folder), guesses_in(lines), bool(draft.keys["sizes"]))


def _new_folder(parent: Path, name: str) -> Path:
    """An earlier one may have been edited, and is left as it is."""
    for number in itertools.count(1):
        folder = parent / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def write_all(recordings: Iterable[Recording], parent: Path) -> list[Captured]:
    """A kernel that several programs launch is written once."""
    by_kernel: dict[object, Recording] = {}
    for recording in recordings:
        if (key := recording.key) not in by_kernel or by_kernel[key].obstacle:
            by_kernel[key] = recording
    captured = []
    for recording in by_kernel.values():
        if recording.obstacle:
            captured.append(Captured(recording.entry, None, [recording.obstacle]))
            continue
        try:
            folder = _new_folder(parent, recording.name)
            captured.append(_write(recording, folder))
        except UsageError as error:
            shutil.rmtree(folder)
            captured.append(
                Captured(recording.entry, None, [f"kernel.yaml cannot describe it: {error}"])
            )
        except OSError as error:
            raise unwritable(parent, error) from None
    return captured
