"""Checks and interprets the arguments that the public functions have in common."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from gputool.kernels import Target, find_kernels
from gputool.messages.commands import number_or_text
from gputool.messages.errors import UsageError, unknown
from gputool.spec.dtypes import dtype_name
from gputool.spec.given import Inputs, given_problem
from gputool.spec.model import KernelSpec
from gputool.spec.plan import Value
from gputool.spec.problem import Problem
from gputool.spec.request import Request
from gputool.spec.spans import span_of

Item = TypeVar("Item")
# A pair is the two ends of a span.
Extent = int | tuple[int, int]
# By name, or all of a kernel's in order.
Extents = Mapping[str, Extent] | tuple[Extent, ...]
Sizes = Mapping[str, Extent] | Sequence[Extents] | None
# For each, one value or several.
Parameters = Mapping[str, Value | Sequence[Value]] | None


def _are_sizes(sizes: object) -> bool:
    if isinstance(sizes, Mapping | None):
        return True
    if not isinstance(sizes, Sequence) or isinstance(sizes, str):
        return False
    return all(isinstance(item, Mapping | tuple | list | np.ndarray) for item in sizes)


def _by_name(extents: Extents, spec: KernelSpec, specs: Sequence[KernelSpec]) -> dict[str, Any]:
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


def _values_of(spec: KernelSpec, name: str, given: Value | Sequence[Value]) -> tuple[Value, ...]:
    """Commas separate the values in a text, except for those inside a value that is listed."""
    if isinstance(given, Sequence) and not isinstance(given, str):
        if not given:
            raise UsageError(f"`parameters=`: {name} has no value. Give at least one.")
        return tuple(dict.fromkeys(given))
    listed = [v for variant in spec.variants.values() for v in variant.parameters.get(name, ())]
    if isinstance(given, str) and given not in listed and re.fullmatch(r"\d+\.\.\d+", given):
        raise UsageError(
            f"`parameters=`: {name}={given} is a range. List each value, as in 64,128."
        )
    if not isinstance(given, str) or "," not in given or given in listed:
        return (given,)
    with_commas = sorted((str(v) for v in listed if "," in str(v)), key=len, reverse=True)
    one_value = "|".join([*map(re.escape, with_commas), "[^,]*?"])
    words = re.findall(rf"(?:^|,)\s*({one_value})\s*(?=,|$)", given)
    values = [word if word in listed else number_or_text(word) for word in words]
    if with_commas and not set(values) <= set(listed):
        return (given,)
    if "" in values:
        raise UsageError(f"`parameters=`: {name}={given} has an empty value. Write it as 64,128.")
    return tuple(dict.fromkeys(values))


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
    parameters: Parameters = None,
    inputs: Inputs | None = None,
    is_run: bool = True,
    takes_spans: bool = False,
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
        narrowed = {
            name: _values_of(spec, name, given)
            for name, given in _applicable(parameters or {}, "parameter", spec, specs).items()
        }
        first = {name: values[0] for name, values in narrowed.items()}
        named = [_by_name(extents, spec, specs) for extents in listed or [{}]]
        every = [span_of(spec, dtype, chosen, extents) for extents in named]
        problems = list(dict.fromkeys(span.base for span in every if not span.ranges))
        spans = list({str(span): span for span in every if span.ranges}.values())
        if spans and (inputs or not takes_spans):
            reason = "`inputs=` gives one size" if inputs else "only `tune` takes a span"
            raise UsageError(f"{spans[0]}: {reason}. Give one number for each size.")
        if inputs:
            problems = [given_problem(spec, inputs, dtype, chosen, named[0], first)]
            dtype = problems[0].dtype
        for problem in problems:
            problem.under(first).check()
        has_sizes = bool(sizes or inputs)
        made.append(Request(spec, problems, has_sizes, dtype, chosen, variant, narrowed, spans))
    return made
