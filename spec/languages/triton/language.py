"""Triton, whose compiler decides the block, and builds again for some arguments."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gputool.emulator.architectures import DEFAULT_ARCHITECTURE, WARP_SIZE
from gputool.messages.errors import unknown
from gputool.source.files import TEXT, read_text
from gputool.source.line_marks import line_mark
from gputool.spec.dtypes import DType
from gputool.spec.languages.language import Constants, Described, Language, Leniency, Macros, Source
from gputool.spec.languages.python.functions import Imports
from gputool.spec.languages.python.imports import local_imports
from gputool.spec.languages.triton import loading, statements
from gputool.spec.languages.triton.versions import warn_if_untested
from gputool.spec.plan import Plan

if TYPE_CHECKING:
    from gputool.spec.schema import Tolerance

_TF32 = (
    "It is within the bound for TF32, which tl.dot uses on float32 by default. "
    'Pass it input_precision="ieee", or allow that with `tolerance: {tf32: true}`.'
)
_HALF = (
    "It is within the bound for arithmetic in {0}. Compute in float32, or allow that with "
    "`tolerance: {{accumulator: {0}}}`."
)


def _read(described: Described) -> Source:
    warn_if_untested()
    last = described.files[-1]
    if isinstance(last, str):
        text, path = last, described.home / TEXT
    else:
        text, path = read_text(last), last
    answered = statements.on_a_card(text, DEFAULT_ARCHITECTURE.capability)
    imports = _imports(described, answered, path.resolve())
    # With a line mark, messages quote its lines as they do those of C.
    marked = line_mark(1, path.name) + text
    source = Source(marked, path, imports=imports)
    if (kernel := _autotuned(described, answered, path.resolve(), imports)) is None:
        return source
    name = f"{path.resolve()}: {described.entry}"
    parameters, constraints = loading.autotuned(kernel, name)
    autotuning = loading.autotuning_of(kernel, name)
    return dataclasses.replace(
        source, parameters=parameters, constraints=constraints, autotuning=autotuning
    )


def _imports(described: Described, text: str, path: Path) -> Imports:
    """Those of the statements that its entries need. It also checks that those exist."""
    kernels, needed = statements.kernels_in(statements.parsed(text, path)), []
    for entry in described.entries:
        if described.captured and entry == described.captured.name:
            continue
        if entry in statements.numba_kernels_in(statements.parsed(text, path)):
            raise described.error(
                "language", f"{entry} is a Numba kernel. Write `language: numba`."
            )
        if entry not in kernels:
            raise described.error("entry", unknown("@triton.jit function", entry, kernels))
        needed.append(statements.needed_for(text, path, entry, not described.has_parameters))
    return local_imports("\n".join(needed), path, searches_path=True)


def _autotuned(described: Described, text: str, path: Path, imports: Imports) -> Any:
    """The kernel with its `@triton.autotune`, for a variant that has no parameters of its own."""
    entry, captured = described.entry, described.captured
    if described.has_parameters or not entry:
        return None
    if captured and entry == captured.name:
        return captured.kernel
    if not statements.is_autotuned(statements.parsed(text, path), entry):
        return None
    with loading.aimed_at(DEFAULT_ARCHITECTURE.capability):
        return loading.load_kernel(text, path, imports, entry, keeps_autotune=True)


def _spell(dtype: DType) -> str:
    return f"tl.{dtype.name}"


def _block_size(macros: Macros) -> int:
    return WARP_SIZE * int(macros.get("num_warps", loading.LAUNCH_OPTIONS["num_warps"]))


@functools.lru_cache(16)
def _constexprs(source: str) -> set[str]:
    return set(re.findall(r"(\w+)\s*:\s*[\"']?[\w.]*constexpr\b", source))


def _constants(source: str, names: Mapping[str, Any], macros: Macros) -> Constants:
    """A size or an option is one only if a `tl.constexpr` has its name, as each costs a build."""
    named = {name: value for name, value in names.items() if name in _constexprs(source)}
    return tuple({**named, **macros}.items())


def _specialisation(plan: Plan) -> frozenset[object]:
    """Each constant, and for each integer whether it is 1 or a multiple of 16."""
    traits: set[object] = set(plan.program.constants)
    for name, value in plan.scalars.items():
        if value.dtype.kind in "iu":
            traits.add((name, value.item() == 1, value.item() % 16 == 0))
    return frozenset(traits)


def _leniencies(plan: Plan, tolerance: "Tolerance") -> Iterator[Leniency]:
    inputs = {np.dtype(array.dtype).name for array in plan.arrays if array.role != "out"}
    has_dot = re.search(r"\bdot\((?!.*ieee)", plan.program.text)
    if "float32" in inputs and has_dot and not tolerance.tf32:
        yield tolerance.model_copy(update={"tf32": True}), _TF32
    for name in ("float16", "bfloat16"):
        if name in inputs and not tolerance.accumulator:
            yield tolerance.model_copy(update={"accumulator": name}), _HALF.format(name)


TRITON = Language(
    "triton",
    _read,
    _spell,
    endings=(".py",),
    has_cooperative_launch=True,
    block_size=_block_size,
    constants=_constants,
    specialisation=_specialisation,
    leniencies=_leniencies,
)
