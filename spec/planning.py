"""Works out the program and the launches for one problem and one configuration."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from gputool.spec.dtypes import DTYPES
from gputool.spec.expressions import Expression
from gputool.spec.model import ArrayArgument, Baseline, Configuration, ScalarArgument, Variant
from gputool.spec.plan import Formal, Launch, Plan, Program, Value
from gputool.spec.problem import OutOfRange, Problem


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
    scalars: Mapping[str, float] | None = None,
) -> Plan:
    """Raises OutOfRange where the configuration is not valid for the problem."""
    variant = problem.spec.variants[configuration.variant]
    problem.check()
    names = {**problem.names, **device, **configuration.parameters}
    approximate = with_derived(names, variant.derived)
    for condition in (*variant.requires, *variant.constraints):
        if not condition.holds(approximate):
            raise OutOfRange(f"'{condition}' does not hold")
    for name, expression in variant.derived.items():
        names[name] = expression.value(names)

    launches = []
    for rule in variant.launches:
        if rule.when.value(names):
            rank = max(len(rule.block), len(rule.grid))
            block, grid = (
                (*(extent.integer(names) for extent in extents), 1, 1)[:rank]
                for extents in (rule.block, rule.grid)
            )
            shared = rule.shared_memory.integer(names)
            if min(*block, *grid) < 1 or shared < 0:
                raise OutOfRange(f"{rule.entry} would launch grid {grid} of block {block}")
            launches.append(Launch(rule.entry, rule.arguments, block, grid, shared))

    formals = _formals(problem, (*variant.scalars, *variant.scratch))
    entries = {run.entry: tuple(formals[name] for name in run.arguments) for run in launches}
    defines = {
        **_problem_defines(problem, variant),
        **configuration.parameters,
        **{name: expression.value(names) for name, expression in variant.defines.items()},
    }
    if variant.language == "python":
        header, keywords = "", {**problem.options, **configuration.parameters}
    else:
        # Not -D flags: those would also rewrite the compiler's own headers.
        header, keywords = "".join(f"#define {k} {v}\n" for k, v in defines.items()), {}
    own_scalars = {
        scalar.name: problem.convert(scalar, scalar.values[0].value(names), scalar.values[0].where)
        for scalar in variant.scalars
    }
    text, path = header + variant.source, variant.source_path
    return Plan(
        Program(variant.language, text, tuple(entries.items()), variant.flags, path),
        problem.arrays + tuple(problem.array(scratch, names) for scratch in variant.scratch),
        problem.scalars(scalars) | own_scalars,
        tuple(launches),
        keywords,
        problem.aliases,
        problem.spec.fills_outputs,
    )


def baseline_plan(problem: Problem, baseline: Baseline) -> Plan:
    """A plan that calls a library's Python function in place of a kernel."""
    formals = _formals(problem, ())
    function = baseline.function
    entries = ((function.name, tuple(formals.values())),)
    program = Program("python", function.text, entries, (), function.path, function.pickled)
    launch = Launch(function.name, tuple(formals))
    return Plan(
        program,
        problem.arrays,
        problem.scalars(),
        (launch,),
        problem.options,
        problem.aliases,
        problem.spec.fills_outputs,
    )


def _formals(
    problem: Problem, extra: Iterable[ScalarArgument | ArrayArgument]
) -> dict[str, Formal]:
    return {
        item.name: Formal(item.name, problem.dtype_of(item), isinstance(item, ArrayArgument))
        for item in (*problem.spec.arguments, *extra)
    }


@functools.lru_cache(256)
def _mentions(source: str, macro: str) -> bool:
    return re.search(rf"\b{macro}(\b|_)", source) is not None


def _problem_defines(problem: Problem, variant: Variant) -> dict[str, Value]:
    defines: dict[str, Value] = {}
    if problem.spec.generic:
        defines["REAL"] = DTYPES[problem.dtype].spelt_in(variant.language)
        defines["REAL_BYTES"] = DTYPES[problem.dtype].itemsize
    for name, value in problem.options.items():
        # One build then serves every value of an option that the source does not test.
        if not _mentions(variant.source, name.upper()):
            continue
        if isinstance(value, str):
            defines[re.sub(r"\W", "_", f"{name}_{value}").upper()] = 1
        else:
            defines[name.upper()] = value
    return defines
