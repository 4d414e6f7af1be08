"""Checks and interprets the arguments that the public functions have in common."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from gputool.kernels import Target, find_kernels
from gputool.messages.errors import UsageError, unknown
from gputool.spec.dtypes import dtype_name
from gputool.spec.given import Inputs, given_problem
from gputool.spec.model import KernelSpec
from gputool.spec.plan import Value
from gputool.spec.problem import Problem
from gputool.spec.request import Request

Item = TypeVar("Item")
# By name, or all of a kernel's in order.
Extents = Mapping[str, int] | tuple[int, ...]
Sizes = Mapping[str, int] | Sequence[Extents] | None


def _are_sizes(sizes: object) -> bool:
    if isinstance(sizes, Mapping | None):
        return True
    if not isinstance(sizes, Sequence) or isinstance(sizes, str):
        return False
    return all(isinstance(item, Mapping | tuple | list | np.ndarray) for item in sizes)


def _by_name(extents: Extents, spec: KernelSpec, specs: Sequence[KernelSpec]) -> dict[str, int]:
    if not isinstance(extents, Mapping):
        names = [name for name, rule in spec.sizes.items() if not rule.optional]
        if len(extents) != len(names):
            example = ",".join(f"{n}={x}" for n, x in zip(names, itertools.cycle(extents)))
            advice = f"write it as {example}" if names else "it takes none"
            given = "x".join(map(str, extents))
            raise UsageError(
                f"{spec.name}: {given} does not give one number for each size: {advice}."
            )
        return dict(zip(names, extents, strict=True))
    known = {name for spec in specs for name in spec.sizes}
    named = {}
    for name, extent in extents.items():
        alike = [other for other in known if other.lower() == name.lower()]
        if (name := alike[0] if len(alike) == 1 else name) in named:
            raise UsageError(f"{spec.name}: the size {name} is given twice.")
        named[name] = extent
    return _applicable(named, "size", spec, specs)


def _applicable(
    chosen: Mapping[str, Item], kind: str, spec: KernelSpec, specs: Sequence[KernelSpec]
) -> dict[str, Item]:
    """Of several kernels, each takes the names it has. A name that none has is an error."""

    def names(spec: KernelSpec) -> list[str]:
        variants = spec.variants.values()
        return {
            "size": list(spec.sizes),
            "option": list(spec.options),
            "parameter": [name for variant in variants for name in variant.parameters],
        }[kind]

    known = dict.fromkeys(name for spec in specs for name in names(spec))
    for name in chosen:
        if name not in known:
            raise UsageError(f"{spec.name}: {unknown(kind, name, known)}")
    return {name: value for name, value in chosen.items() if name in names(spec)}


def _narrowed(
    specs: Sequence[KernelSpec], dtype: str | None, variant: str | None
) -> list[KernelSpec]:
    """Of several kernels, those that have this dtype and variant."""
    if not specs:
        raise UsageError("Name a kernel: a catalogue name such as gemm, or a kernel.yaml.")
    kept = [s for s in specs if dtype in (None, *s.dtypes) and variant in (None, *s.variants)]
    if not kept:
        check_has(specs[0], dtype, variant)
    return kept


def check_has(spec: KernelSpec, dtype: DTypeLike | None, variant: str | None) -> None:
    Problem.create(spec, dtype_name(dtype))
    if variant is not None:
        spec.variant(variant)


def requests(
    kernels: Target | Sequence[Target],
    sizes: Sizes = None,
    dtype: DTypeLike | None = None,
    options: Mapping[str, Value] | None = None,
    variant: str | None = None,
    parameters: Mapping[str, Value] | None = None,
    inputs: Inputs | None = None,
    is_run: bool = True,
) -> list[Request]:
    if not isinstance(inputs, Mapping | None):
        raise UsageError('`inputs=` takes arrays or files by name, as in {"x": x}.')
    if not _are_sizes(sizes):
        raise UsageError('`sizes=` takes sizes by name, as in {"n": 100}, or a list of those.')
    dtype, listed = dtype_name(dtype), [sizes] if isinstance(sizes, Mapping) else sizes or []
    specs, made = _narrowed(find_kernels(kernels), dtype, variant), []
    if inputs and (len(specs) > 1 or len(listed) > 1):
        raise UsageError("`inputs=` is for one kernel at one size. Run the others apart.")
    for spec in specs:
        for function in filter(None, (spec.reference, spec.check) if is_run else ()):
            function.check_is_written()
        chosen = _applicable(options or {}, "option", spec, specs)
        fixed = _applicable(parameters or {}, "parameter", spec, specs)
        named = [_by_name(extents, spec, specs) for extents in listed or [{}]]
        problems = list(
            dict.fromkeys(Problem.create(spec, dtype, chosen, extents) for extents in named)
        )
        if inputs:
            problems = [given_problem(spec, inputs, dtype, chosen, named[0], fixed)]
            dtype = problems[0].dtype
        for problem in problems:
            problem.under(fixed).check()
        made.append(Request(spec, problems, bool(sizes or inputs), dtype, chosen, variant, fixed))
    return made
