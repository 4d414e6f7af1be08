"""Reads a Triton kernel's file, and finds the statements of it that the kernel needs.

Real files import PyTorch and launch kernels as they are loaded, which needs a GPU.
"""

import ast
import functools
import re
import symtable
from collections.abc import Iterator
from pathlib import Path

from gputool.messages.errors import UsageError

# Each of these changes the list, set or dict that it is called on.
_MUTATORS = {"append", "extend", "insert", "update", "add", "setdefault", "remove", "pop", "clear"}


def unmarked(source: str) -> str:
    """Without the line mark that it starts with."""
    return source.partition("\n")[2]


@functools.lru_cache(16)
def parsed(text: str, path: Path) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError) as error:
        place = f"{path}, line {line}" if (line := getattr(error, "lineno", None)) else path
        raise UsageError(f"{place}: {getattr(error, 'msg', error)}.") from None


def _name_of(wrapper: ast.expr) -> str:
    """As `triton.jit`, `jit` and `triton.jit(debug=True)` are all named jit."""
    return ast.unparse(getattr(wrapper, "func", wrapper)).split(".")[-1]


def decorator(function: ast.FunctionDef, name: str) -> ast.expr | None:
    return next((node for node in function.decorator_list if _name_of(node) == name), None)


def _is_numbas(function: ast.FunctionDef, tree: ast.Module) -> bool:
    if not (wrapper := decorator(function, "jit")):
        return False
    *before, _ = words = ast.unparse(getattr(wrapper, "func", wrapper)).split(".")
    return before[-1:] == ["cuda"] or _imported_packages(tree).get(words[0]) == "numba"


def numba_kernels_in(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    return {function.name: function for function in functions if _is_numbas(function, tree)}


def _wrapped(call: ast.expr) -> tuple[str | None, set[str]]:
    """For `triton.autotune(...)(triton.jit(f))`: the name f, and those of its wrappers."""
    wrappers = set()
    while isinstance(call, ast.Call) and call.args:
        wrappers.add(_name_of(call.func))
        call = call.args[0]
    return call.id if isinstance(call, ast.Name) else None, wrappers


def _assigned_calls(tree: ast.Module) -> Iterator[tuple[str, str | None, set[str]]]:
    """The target of each `name = call(...)`, and what `_wrapped` says of that call."""
    for statement in ast.walk(tree):
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call() as call):
                yield name, *_wrapped(call)


def kernels_in(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    """Those under `@triton.jit`, and those made by a call, as in `f = triton.jit(f)`."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    # As in Python, the last at the top level has the name, whatever is nested in other functions.
    functions.sort(key=lambda function: function in tree.body)
    jitted = (each for each in functions if decorator(each, "jit") and not _is_numbas(each, tree))
    kernels = {function.name: function for function in jitted}
    plain = {function.name: function for function in functions}
    for name, inner, wrappers in _assigned_calls(tree):
        if inner in plain and "jit" in wrappers:
            kernels[name] = plain[inner]
        elif inner in kernels and wrappers & {"autotune", "heuristics"}:
            kernels[name] = kernels[inner]
    return kernels


def is_autotuned(tree: ast.Module, entry: str) -> bool:
    by_call = (name for name, _, wrappers in _assigned_calls(tree) if "autotune" in wrappers)
    return entry in by_call or decorator(kernels_in(tree)[entry], "autotune") is not None


def global_names(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The global names that it binds or changes, and those that it uses."""
    top = symtable.symtable(ast.unparse(statement), "", "exec")
    bound = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
        bound |= _changed_in_place(statement)
    used, tables = set[str](), [top]
    while tables:
        table = tables.pop()
        tables += table.get_children()
        symbols = (s for s in table.get_symbols() if table is top or s.is_global())
        used.update(symbol.get_name() for symbol in symbols if symbol.is_referenced())
    return bound, used


def _changed_in_place(statement: ast.stmt) -> set[str]:
    """As by `sizes["m"] = 4`, `settings.scale = 2` or `configs.append(config)`."""
    names = set()
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(ast.Name(name), _, ast.Store()):
                names.add(name)
            case ast.Subscript(ast.Name(name), _, ast.Store()):
                names.add(name)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method))) if method in _MUTATORS:
                names.add(name)
    return names


def _set_by_functions(tree: ast.Module) -> dict[str, set[str]]:
    """For each function, the global names that a call of it may set or change."""
    names = {}
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
        declarations = (node for node in ast.walk(function) if isinstance(node, ast.Global))
        names[function.name] = {name for node in declarations for name in node.names}
        names[function.name] |= _changed_in_place(function) & global_names(function)[1]
    return names


def _called_on_loading(statement: ast.stmt) -> set[str]:
    """The names that it uses as the file loads. For a definition, those of its decorators."""
    parts: list[ast.AST] = [statement]
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        parts = list(statement.decorator_list)
    return {node.id for part in parts for node in ast.walk(part) if isinstance(node, ast.Name)}


def _imported_packages(statement: ast.AST) -> dict[str, str]:
    """For each name that it imports, the top package that this comes from."""
    packages = {}
    for node in ast.walk(statement):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                package = (getattr(node, "module", None) or alias.name).partition(".")[0]
                packages[alias.asname or alias.name.partition(".")[0]] = package
    return packages


def _rows(node: ast.stmt | ast.expr) -> range:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    return range(first - 1, node.end_lineno or node.lineno)


def needed_for(text: str, path: Path, entry: str, keeps_autotune: bool) -> str:
    """The text with all else made blank lines."""
    lines = text.split("\n")
    kernels = kernels_in(parsed(text, path))
    for function in kernels.values():
        is_kept = keeps_autotune and function is kernels.get(entry)
        if not is_kept and (tuning := decorator(function, "autotune")):
            for row in _rows(tuning):
                lines[row] = ""
    tree = parsed("\n".join(lines), path)
    rows = {row for statement in _needed_statements(tree, entry) for row in _rows(statement)}
    return "\n".join(line if row in rows else "" for row, line in enumerate(lines))


def _needed_statements(tree: ast.Module, entry: str) -> set[ast.stmt]:
    setters, kept = _set_by_functions(tree), set[ast.stmt]()
    packages = {name: top for node in tree.body for name, top in _imported_packages(node).items()}
    # For each statement, the names that it binds or changes, and those that it uses.
    effects = {}
    for statement in tree.body:
        code = ast.unparse(statement)
        if re.match(r"from (__future__|\S+ import \*)", code):
            kept.add(statement)
        elif not code.startswith("if __name__ == '__main__'"):
            bound, used = global_names(statement)
            bound.update(
                *(setters[name] for name in _called_on_loading(statement) & setters.keys())
            )
            if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                # After `helpers.SCALE = 3`, all that is imported from helpers may differ.
                patched = {
                    packages[name] for name in _changed_in_place(statement) & packages.keys()
                }
                bound |= {name for name, package in packages.items() if package in patched}
            effects[statement] = bound, used
    seen, left = set(), [entry]
    while left:
        seen.add(name := left.pop())
        for statement, (bound, used) in effects.items():
            if name in bound and statement not in kept:
                kept.add(statement)
                left += used - seen
    return kept


def on_a_card(text: str, capability: int) -> str:
    """With the answers of such a card in place of the usual questions to PyTorch."""
    text = re.sub(r"\btorch\.cuda\.is_available\(\)", "True", text)
    question = r"\btorch\.cuda\.get_device_capability\([^()\n]*\)"
    return re.sub(question, str(divmod(capability, 10)), text)


def with_first_imports(text: str, path: Path) -> str:
    """Libraries pick imports for old Tritons by tests that need the whole library, and PyTorch."""
    lines, plain = text.split("\n"), (ast.If, ast.Try, ast.Import, ast.ImportFrom)
    for choice in (node for node in parsed(text, path).body if isinstance(node, ast.If)):
        statements = (node for node in ast.walk(choice) if isinstance(node, ast.stmt))
        rows = range(choice.lineno - 1, choice.body[0].lineno - 1)
        if rows and all(isinstance(statement, plain) for statement in statements):
            lines[rows.start : rows.stop] = ["if True:", *[""] * (len(rows) - 1)]
    return "\n".join(lines)
