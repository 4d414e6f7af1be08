"""Drafts the description of a @triton.jit function, without running its file."""

import ast
import re
from pathlib import Path
from typing import Any

from gputool.messages.errors import UsageError
from gputool.scaffolding.draft import Draft, Noted, guess, python_name
from gputool.scaffolding.from_source import DEFAULT_EXTENTS, chosen_kernel
from gputool.source.files import read_text
from gputool.spec.languages.triton import statements

MAX_ROW = 8192
_ROLES = {"load": "in", "store": "out"}
_FLOATS = re.compile(r"(?i)eps|alpha|beta|scale|^p$|prob|temp|softcap|^lr$|factor|multipl|^offset$")


def draft_from_triton(path: Path, entry: str | None) -> Draft:
    tree = statements.parsed(read_text(path), path)
    kernels, of_numba = statements.kernels_in(tree), statements.numba_kernels_in(tree)
    if entry in of_numba or (of_numba and not kernels):
        raise UsageError(
            f"{path} has Numba's `@cuda.jit`, whose source does not give a kernel's types. "
            "Describe it from a real launch: gputool run --capture kernels/ pytest"
        )
    function = kernels[name := chosen_kernel(path, kernels, entry, "@triton.jit")]
    constants = [
        parameter.arg for parameter in function.args.args if "constexpr" in ast.unparse(parameter)
    ]
    passed = [parameter.arg for parameter in function.args.args if parameter.arg not in constants]
    roles, code = _roles(function, passed), ast.unparse(function)
    floats = [name for name in passed if _is_float(name, code)]
    plain = [name for name in passed if name not in roles and name not in floats]
    blocks = [constant for constant in constants if re.search("(?i)block|tile", constant)]
    # A constant that masks compare with is a size, whose value it takes by its name.
    plain += [
        constant
        for constant in constants
        if constant not in blocks and re.search(rf"< {constant}\b", code)
    ]
    constants = [constant for constant in constants if constant not in plain]
    sizes = [name for name in plain if not re.search("(?i)stride|seed", name)] or ["n"]
    rank = 1 + max(map(int, re.findall(r"program_id\((?:axis=)?(\d)", code)), default=0)
    # A program that does not step by a block takes a row, and its block covers the columns.
    is_by_rows = bool(blocks) and rank == 1 and not re.search(r"\*\s*\w*(BLOCK|TILE)", code, re.I)
    sizes = ["rows", *sizes] if is_by_rows and len(sizes) == 1 else sizes
    steps = zip(sizes[:rank], [*blocks, 1, 1, 1], strict=False)
    grid = sizes[:1] if is_by_rows else [f"ceil_div({size}, {block})" for size, block in steps]
    parameters = {
        constant: guess(
            [64, 32, 128] if constant in blocks else [1], "its values. The first is the default"
        )
        for constant in constants
        if not (is_by_rows and constant in blocks)
    }
    parameters["num_warps"] = Noted([4, 8], "32 threads each")
    defines = {
        block: guess(f"next_pow2({sizes[-1]})", "a whole row") for block in blocks if is_by_rows
    }
    if tuning := statements.decorator(function, "autotune"):
        # Its configurations hold where there are no `parameters`.
        module = ast.unparse(statements.parsed(read_text(path), path))
        tuned = re.findall(r"'(\w+)':", ast.unparse(tuning)) or re.findall(r"'(\w+)':", module)
        defines |= {
            constant: guess(1, "its value")
            for constant in constants
            if constant not in {*tuned, *defines}
        }
        parameters = {}
    extent = DEFAULT_EXTENTS[min(len(sizes), len(DEFAULT_EXTENTS)) - 1]
    longest = guess({"default": extent, "max": MAX_ROW}, "the longest row that one block takes")
    capped = {sizes[-1]: longest} if is_by_rows else {}
    keys = {
        "language": "triton",
        "entry": name,
        "sizes": {size: guess(extent, "a size, and its default") for size in sizes} | capped,
        "parameters": parameters,
        "defines": defines,
        "grid": guess(grid, "programs"),
        "arguments": [_argument(name, roles.get(name), sizes, name in floats) for name in passed],
    }
    return Draft(path, name, keys)


def _is_float(name: str, code: str) -> bool:
    """A size may be made a float too, as for a mean, but then a mask or a loop has it."""
    is_bound = re.search(rf"(<=? |range\(.*)\b{name}\b", code)
    return bool(_FLOATS.search(name) or (f" {name}.to(tl.float" in code and not is_bound))


def _argument(name: str, role: str | None, sizes: list[str], is_float: bool) -> Any:
    keys: dict[str, Any] = {"name": python_name(name)}
    if role:
        shaped = {"type": "float32", "shape": sizes[:2], "role": role}
        return guess(keys | shaped, "the type, the shape and the role")
    if name in sizes:
        return keys | {"type": "int32", "value": name}
    if is_float:
        return guess(keys | {"type": "float32", "value": 0.5}, "the value")
    return guess(
        keys | {"type": "int32", "value": sizes[-1] if "stride" in name.lower() else 1}, "the value"
    )


def _roles(function: ast.FunctionDef, passed: list[str]) -> dict[str, str]:
    """Of the arguments that addresses start from."""
    assigned = {
        ast.unparse(node.targets[0]): node.value
        for node in reversed(list(ast.walk(function)))
        if isinstance(node, ast.Assign)
    }

    def base(node: ast.expr, depth: int = 0) -> str | None:
        match node:
            case ast.Name(name) if name in passed:
                return name
            case ast.Name(name) if name in assigned and depth < 20:
                return base(assigned[name], depth + 1)
            case ast.BinOp(left, ast.Add() | ast.Sub(), _) | ast.Subscript(left):
                return base(left, depth)
            case ast.Call(_, [first, *_]) | ast.Call(_, [], [ast.keyword(_, first), *_]):
                return base(first, depth)
        return None

    roles: dict[str, str] = {}
    for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
        action = ast.unparse(call.func).rpartition(".")[2]
        role = "inout" if action.startswith("atomic_") else _ROLES.get(action)
        if role and (name := base(call)):
            roles[name] = role if roles.get(name, role) == role else "inout"
    return {name: "in" for name in passed if re.search("(?i)ptr$", name)} | roles
