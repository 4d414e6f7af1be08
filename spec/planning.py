"""Works out the program and the launches for one problem and one configuration."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gputool.messages.errors import OutOfRange
from gputool.source import templates
from gputool.spec.dtypes import DTYPES
from gputool.spec.expressions import Expression
from gputool.spec.languages.language import Language
from gputool.spec.languages.python.language import PYTHON
from gputool.spec.model import (
    ArrayArgument,
    Baseline,
    Configuration,
    LaunchRule,
    ScalarArgument,
    Variant,
)
from gputool.spec.plan import Formal, Launch, Memory, Plan, Program, Value
from gputool.spec.problem import Problem
from gputool.spec.tensor_maps import TENSOR_MAP


def unmet_requirement(
    problem: Problem, variant: Variant, device: Mapping[str, int]
) -> Expression | None:
    """The condition, if any, that rules this variant out for this problem."""
    names = with_derived({**problem.names, **device, **variant.first_values}, variant.derived)
    return next((rule for rule in variant.requires if not rule.holds(names)), None)


def with_derived(names: Mapping[str, Any], derived: Mapping[str, Expression]) -> dict[str, Any]:
    """Adds derived values to names that may be arrays."""
    names = dict(names)
    for name, expression in derived.items():
        names[name] = expression.values(names)
    return names


def make_plan(
    problem: Problem,
    configuration: Configuration,
    device: Mapping[str, int],
    scalars: Mapping[str, Value] | None = None,
) -> Plan:
    """Raises OutOfRange where the configuration is not valid for the problem."""
    variant = problem.spec.variants[configuration.variant]
    problem = problem.under(configuration.parameters)
    problem.check()
    names = {**problem.names, **device, **configuration.parameters}
    approximate = with_derived(names, variant.derived)
    for condition in (*variant.requires, *variant.constraints):
        if not condition.holds(approximate):
            raise OutOfRange(f"'{condition}' does not hold")
    for name, expression in variant.derived.items():
        names[name] = expression.value(names)

    macros = {**problem_defines(problem, variant), **configuration.parameters}
    macros |= {name: expression.value(names) for name, expression in variant.defines.items()}
    arrays = variant.scratch + variant.local_arrays
    language = variant.language
    formals = _formals(problem, (*variant.scalars, *arrays), language)
    formals |= {rule.name: Formal(rule.name, TENSOR_MAP, False) for rule in variant.tensor_maps}
    local_bytes = {
        local_array.name: problem.array(local_array, names).nbytes
        for local_array in variant.local_arrays
    }
    in_memory = problem.arrays + tuple(problem.array(scratch, names) for scratch in variant.scratch)
    layouts = in_memory if language.passes_layouts else ()
    launches, constants = [], tuple[tuple[str, Value], ...]()
    # The entry points that are wanted with each set of macros.
    builds: dict[str, dict[tuple[str, tuple[Formal, ...]], None]] = {}
    for rule in (rule for rule in variant.launches if rule.when.value(names)):
        defined = macros | {name: text.value(names) for name, text in rule.defines.items()}
        entry = templates.instantiated(rule.entry, names | defined)
        header = header_of(variant, defined)
        passed = tuple(formals.get(name) or _literal(name) for name in rule.arguments)
        builds.setdefault(header, {})[entry, passed] = None
        local = tuple((name, local_bytes[name]) for name in rule.arguments if name in local_bytes)
        build = list(builds).index(header)
        block, grid, shared = _geometry(rule, names)
        if language.constants:
            constants = language.constants(variant.source, names, defined)
        if language.block_size:
            block = (language.block_size(defined), 1, 1)[: len(block)]
        how = rule.cooperative, layouts, _cluster(rule, names)
        launches.append(Launch(entry, rule.arguments, block, grid, shared, local, build, *how))
    (text, entries), *others = (
        (header + variant.source, tuple(wanted))
        for header, wanted in (builds or {header_of(variant, macros): {}}).items()
    )
    symbols = tuple(formal for formal in formals.values() if formal.memory is Memory.SYMBOL)
    own_scalars = {
        scalar.name: problem.scalar_values(scalar, names)[0] for scalar in variant.scalars
    }
    keywords = {**problem.all_options, **configuration.parameters} if language.is_function else {}
    program = Program(
        language.name,
        text,
        entries,
        flags=variant.flags,
        path=variant.source_path,
        pickled=variant.pickled,
        symbols=symbols,
        others=tuple(others),
        constants=constants,
        imports=variant.imports,
        is_function=language.is_function,
    )
    return Plan(
        program,
        in_memory,
        problem.scalars(scalars) | own_scalars,
        tuple(launches),
        keywords,
        problem.aliases,
        problem.spec.fills_outputs,
        problem.spec.any_alignment and not variant.tensor_maps,
        variant.allowed,
        variant.pointers,
        tensor_maps=tuple(rule.evaluated(in_memory, names) for rule in variant.tensor_maps),
    )


def _cluster(rule: LaunchRule, names: Mapping[str, Any]) -> tuple[int, ...]:
    if not rule.cluster:
        return ()
    cluster = (*(extent.integer(names) for extent in rule.cluster), 1, 1)[:3]
    if min(cluster) < 1:
        raise OutOfRange(f"{rule.entry} would launch clusters of {cluster}")
    return cluster


def _geometry(
    rule: LaunchRule, names: Mapping[str, Any]
) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    rank = max(len(rule.block), len(rule.grid))
    block, grid = (
        (*(extent.integer(names) for extent in extents), 1, 1)[:rank]
        for extents in (rule.block, rule.grid)
    )
    shared = rule.shared_memory.integer(names)
    if min(*block, *grid) < 1 or shared < 0:
        raise OutOfRange(f"{rule.entry} would launch grid {grid} of block {block}")
    return block, grid, shared


def header_of(variant: Variant, macros: Mapping[str, Value]) -> str:
    """Not -D flags: those would also rewrite the compiler's own headers."""
    if not variant.language.dialect:
        return ""
    taken = {n for rule in variant.launches for n in templates.shadowed(rule.entry, variant.source)}
    return "".join(f"#define {name} {text}\n" for name, text in macros.items() if name not in taken)


def _literal(text: str) -> Formal:
    return Formal(text, np.dtype("int32" if text.lstrip("-").isdigit() else "float32"), False)


def baseline_plan(problem: Problem, baseline: Baseline) -> Plan:
    """A plan that calls a library's Python function in place of a kernel."""
    formals = _formals(problem, (), PYTHON)
    function = baseline.function
    entries = ((function.name, tuple(formals.values())),)
    program = Program(
        PYTHON.name,
        function.text,
        entries,
        path=function.path,
        pickled=function.pickled,
        imports=function.imports,
        is_function=True,
    )
    launch = Launch(function.name, tuple(formals))
    return Plan(
        program,
        problem.arrays,
        problem.scalars(),
        (launch,),
        problem.all_options,
        problem.aliases,
        problem.spec.fills_outputs,
    )


def _formals(
    problem: Problem, extra: Iterable[ScalarArgument | ArrayArgument], language: Language
) -> dict[str, Formal]:
    formals = {}
    for item in (*problem.spec.arguments, *extra):
        is_array = isinstance(item, ArrayArgument)
        memory = item.memory if language.has(item.memory) else Memory.GLOBAL
        formals[item.name] = Formal(item.name, problem.dtype_of(item), is_array, memory)
    return formals


@functools.lru_cache(256)
def _mentions(source: str, macro: str) -> bool:
    return re.search(rf"\b{macro}(\b|_)", source) is not None


def problem_defines(problem: Problem, variant: Variant) -> dict[str, Value]:
    defines: dict[str, Value] = {}
    if problem.spec.generic:
        defines["REAL"] = variant.language.spell(DTYPES[problem.dtype])
        defines["REAL_BYTES"] = DTYPES[problem.dtype].itemsize
        if _mentions(variant.source, "REAL_IS"):
            defines[f"REAL_IS_{problem.dtype.upper()}"] = 1
    for name, value in problem.all_options.items():
        # One build then serves every value of an option that the source does not test.
        if not _mentions(variant.source, name.upper()):
            continue
        if isinstance(value, str):
            defines[re.sub(r"\W", "_", f"{name}_{value}").upper()] = 1
        else:
            defines[name.upper()] = value
    return defines
