"""Reads a Triton kernel's file, and runs only as much of it as the kernel needs.

Real files import PyTorch and launch kernels as they are loaded, which needs a GPU.
"""

import ast
import contextlib
import functools
import importlib
import importlib.metadata
import inspect
import re
import symtable
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from gputool.spec.errors import DeviceError, UsageError
from gputool.spec.functions import run_module
from gputool.spec.plan import Value

# The emulator runs the stages of its compiler, which are no public interface.
TESTED_VERSIONS = ("3.9",)
# What a launch is given besides the function's own arguments, with Triton's defaults.
LAUNCH_OPTIONS = {"num_warps": 4, "num_stages": 3}


def import_triton() -> Any:
    try:
        version = importlib.metadata.version("triton")
    except importlib.metadata.PackageNotFoundError:
        raise DeviceError("Triton is not installed. It is gputool's `triton` extra.") from None
    if ".".join(version.split(".")[:2]) not in TESTED_VERSIONS:
        tested = " and ".join(TESTED_VERSIONS)
        advice = f'pip install "triton=={TESTED_VERSIONS[-1]}.*"'
        raise DeviceError(f"Triton {version} is installed, and gputool knows {tested}: {advice}")
    return importlib.import_module("triton")


def marked(text: str, name: str) -> str:
    """With the mark by which messages quote its lines, as they do those of C."""
    return f'#line 1 "{name}"\n{text}'


def unmarked(source: str) -> str:
    return source.partition("\n")[2]


@functools.lru_cache(16)
def parsed(text: str, path: Path) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError) as error:
        place = f"{path}, line {line}" if (line := getattr(error, "lineno", None)) else path
        raise UsageError(f"{place}: {getattr(error, 'msg', error)}.") from None


def decorator(function: ast.FunctionDef, name: str) -> ast.expr | None:
    called = ((one, getattr(one, "func", one)) for one in function.decorator_list)
    return next((one for one, what in called if ast.unparse(what).split(".")[-1] == name), None)


def kernels_in(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return {one.name: one for one in functions if decorator(one, "jit")}


def _names(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The global names that it binds or adds to, and those that it uses."""
    code = ast.unparse(statement)
    top = symtable.symtable(code, "", "exec")
    bound = {one.get_name() for one in top.get_symbols() if one.is_assigned() or one.is_imported()}
    if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
        bound.update(re.findall(r"(?m)^\s*(\w+)\.(?:append|extend|update)\(", code))
    used, tables = set[str](), [top]
    while tables:
        tables += (table := tables.pop()).get_children()
        symbols = (one for one in table.get_symbols() if table is top or one.is_global())
        used.update(one.get_name() for one in symbols if one.is_referenced())
    return bound, used


def _rows(node: ast.stmt | ast.expr) -> range:
    first = min(one.lineno for one in [node, *getattr(node, "decorator_list", [])])
    return range(first - 1, node.end_lineno or node.lineno)


def needed_for(text: str, path: Path, entry: str, keeps_autotune: bool) -> str:
    """The text with all else made blank lines."""
    lines = text.split("\n")
    for name, function in kernels_in(parsed(text, path)).items():
        tuning = None if keeps_autotune and name == entry else decorator(function, "autotune")
        for row in _rows(tuning) if tuning else ():
            lines[row] = ""
    statements = {one: _names(one) for one in parsed("\n".join(lines), path).body}
    kept = {
        one for one in statements if re.match(r"from (__future__|\S+ import \*)", ast.unparse(one))
    }
    seen, left = set(), [entry]
    while left:
        seen.add(name := left.pop())
        for statement, (bound, used) in statements.items():
            if name in bound and statement not in kept:
                kept.add(statement)
                left += used - seen
    rows = {row for statement in kept for row in _rows(statement)}
    return "\n".join(line if row in rows else "" for row, line in enumerate(lines))


def _with_first_imports(text: str, path: Path) -> str:
    """Libraries pick imports for old Tritons by tests that need the whole library, and PyTorch."""
    lines, plain = text.split("\n"), (ast.If, ast.Try, ast.Import, ast.ImportFrom)
    for choice in (one for one in parsed(text, path).body if isinstance(one, ast.If)):
        statements = (node for node in ast.walk(choice) if isinstance(node, ast.stmt))
        rows = range(choice.lineno - 1, choice.body[0].lineno - 1)
        if rows and all(isinstance(one, plain) for one in statements):
            lines[rows.start : rows.stop] = ["if True:", *[""] * (len(rows) - 1)]
    return "\n".join(lines)


def standing_alone(function: Any) -> str:
    """The text of a function that is in no file's top level, with what it takes from around it.

    That goes on the first line and at the end, so that its own lines keep their numbers.
    """
    lines, first = inspect.getsourcelines(function)
    opening = "\n" * (first - 2) + "if True:\n" if lines[0][0].isspace() else "\n" * (first - 1)
    text, around = opening + "".join(lines), inspect.getclosurevars(function).nonlocals
    around = {**function.__globals__, **around}
    used = sorted(_names(ast.parse(text).body[0])[1] & around.keys() - {function.__name__})
    before = ["import triton", "import triton.language as tl"]
    for name, value in ((name, around[name]) for name in used):
        if inspect.ismodule(value):
            before.append(f"import {value.__name__} as {name}")
        elif hasattr(value, "fn"):
            text += "\n" + standing_alone(value.fn)
        elif isinstance(plain := getattr(value, "value", value), int | float | str):
            before.append(
                f"{name} = {plain!r}" if plain is value else f"{name} = tl.constexpr({plain!r})"
            )
    return "; ".join(before) + (text if text[0] == "\n" else f"\n{text}")


@contextlib.contextmanager
def aimed_at(capability: int) -> Iterator[Any]:
    """Answers a file that asks which GPU it has, without starting Triton's own driver."""
    triton = import_triton()
    target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", capability, 32)
    driver, stand_in = triton.runtime.driver, SimpleNamespace(get_current_target=lambda: target)
    before, driver._active = driver._active, stand_in
    try:
        yield target
    finally:
        driver._active = before


def wrappers(text: str, path: Path, entry: str, keeps_autotune: bool = False) -> list[Any]:
    """The function under each of its decorators, outermost first. The last is the JITFunction."""
    needed = functools.partial(needed_for, path=path, entry=entry, keeps_autotune=keeps_autotune)
    try:
        try:
            module = run_module(path, needed(text))
        except ModuleNotFoundError:
            module = run_module(path, needed(_with_first_imports(text, path)))
    except UsageError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f":{one.lineno}" for one in frames if one.filename == str(path)), "")
        problem = f"{path.name}{line}: {entry} needs this, and it raised {error!r}"
        if isinstance(error, ModuleNotFoundError):
            raise DeviceError(f"{problem}. Install it, or add its folder to PYTHONPATH.") from None
        raise UsageError(problem) from None
    layers = [vars(module)[entry]]
    while not isinstance(layers[-1], import_triton().JITFunction):
        layers.append(getattr(layers[-1], "fn", None) or _not_triton(path, entry))
    return layers


def _not_triton(path: Path, entry: str) -> Any:
    raise UsageError(f"{path}: {entry} is not a @triton.jit function, or TRITON_INTERPRET is set.")


def autotuned(text: str, path: Path, entry: str) -> tuple[dict[str, list[Value]], list[str]]:
    """The parameters and the constraint that leave just the configurations of @triton.autotune."""
    with aimed_at(80):
        *outer, function = wrappers(text, path, entry, keeps_autotune=True)
    defaults = {one.name: one.default for one in function.params if one.has_default}
    configs = [
        {**config.kwargs, **{name: getattr(config, name) for name in LAUNCH_OPTIONS}}
        for layer in outer
        for config in getattr(layer, "configs", ())
    ]
    names = list(dict.fromkeys(name for config in configs for name in config))
    rows = [[_plain((defaults | config).get(name)) for name in names] for config in configs]
    values = {name: list(dict.fromkeys(row[i] for row in rows)) for i, name in enumerate(names)}
    return values, _only(rows, names, values)


def _plain(value: Any) -> Value:
    return (
        int(value) if isinstance(value, bool) else value if isinstance(value, Value) else str(value)
    )


def _only(
    rows: Sequence[Sequence[Value]], names: Sequence[str], values: dict[str, list[Value]]
) -> list[str]:
    """Each value rules on the next: one short condition for each start that the rows have."""
    conditions = []
    for i, name in enumerate(names):
        for start in dict.fromkeys(tuple(row[:i]) for row in rows):
            allowed = list(dict.fromkeys(row[i] for row in rows if tuple(row[:i]) == start))
            if len(allowed) < len(values[name]):
                others = [
                    f"{n} != {v!r}"
                    for n, v in zip(names, start, strict=False)
                    if len(values[n]) > 1
                ]
                conditions.append(
                    " or ".join([*others, *(f"{name} == {one!r}" for one in allowed)])
                )
    return conditions
