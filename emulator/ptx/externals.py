"""Calls of functions that PTX only declares: maths, printf, assert, and the compiler's checks."""

import re
from collections.abc import Sequence

from gputool.emulator.engine.abi import Flow, Kind
from gputool.emulator.errors import BadSource, Unsupported
from gputool.emulator.ptx import library
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.code import Register
from gputool.emulator.ptx.frame import Place
from gputool.emulator.ptx.local_memory import load_local, store_local
from gputool.emulator.ptx.opcodes import BITS
from gputool.emulator.ptx.syntax import Function
from gputool.source.pruning.clang import UNBUILT

# Numba's code is made to call this. With such a name, an optimised build leaves it out.
OUTSIDE_AXIS = "__ubsan_handle_outside_axis"
# Each of clang's checks, its handler here, and the arguments that it takes.
_CHECKS = {
    "__ubsan_handle_out_of_bounds": ("bad_index", [1]),
    OUTSIDE_AXIS: ("bad_axis", [0, 1, 2]),
    "__ubsan_handle_shift_out_of_bounds": ("bad_shift", [2]),
}


class Unbuilt(BadSource):
    """The kernel needs a function that did not compile. The arguments are its unit and number."""


def readable(symbol: str) -> str:
    """The last name in a mangled C++ symbol, before any template arguments."""
    name, rest = symbol, re.sub(r"^_Z[ZNLK]*", "", symbol)
    if symbol.startswith("_ZZ") and (named := re.findall(r"E(\d+)(\w+?)(?=E\d|$)", symbol)):
        return str(named[-1][1][: int(named[-1][0])])
    while symbol.startswith("_Z") and (length := re.match(r"L?(\d{1,4})", rest)):
        name, rest = rest[length.end() :][: int(length[1])], rest[length.end() + int(length[1]) :]
        if not symbol.startswith("_ZN"):
            break
    return name


def stop(builder: Builder, kind: Kind) -> None:
    builder.emit("give_up", fault=kind)
    builder.emit("", flow=Flow.EXIT)


def fits(
    builder: Builder, function: Function, results: Sequence[str], arguments: Sequence[str]
) -> bool:
    if (len(results), len(arguments)) != (len(function.results), len(function.parameters)):
        return False
    formals = (*function.results, *function.parameters)
    return all(
        formal.space == "reg" or _place(builder, actual, formal.nbytes) is not None
        for formal, actual in zip(formals, (*results, *arguments), strict=True)
    )


def _place(builder: Builder, name: str, nbytes: int) -> Place | None:
    address = builder.named(name)
    return builder.frame.place_of(address, nbytes) if isinstance(address, int) else None


def _argument(builder: Builder, name: str, kind: str) -> Register:
    if (place := _place(builder, name, BITS[kind] // 8)) is None:
        return builder.source(name, kind)
    load_local(builder, register := Register(BITS[kind] == 64), place, kind)
    return register


def _return(builder: Builder, results: Sequence[str], register: Register, kind: str) -> None:
    for name in results:
        if (place := _place(builder, name, BITS[kind] // 8)) is None:
            raise ValueError(f"`{name}` is not a parameter of {BITS[kind]} bits")
        store_local(builder, register, place, kind)


def call(
    builder: Builder, function: Function, results: Sequence[str], arguments: Sequence[str]
) -> None:
    name = function.name
    if formula := library.formula_of(name):
        pairs = zip(arguments, formula.source_types.values(), strict=True)
        sources, kind = [_argument(builder, *pair) for pair in pairs], formula.result_types["d"]
        builder.apply(formula, [result := Register(BITS[kind] == 64)], sources)
        _return(builder, results, result, kind)
    elif name == "vprintf":
        text, values = (_argument(builder, argument, "u64") for argument in arguments)
        builder.emit("print", [result := Register(False), text, values], [result])
        _return(builder, results, result, "s32")
    elif name == "__assertfail":
        stop(builder, Kind.ASSERTION)
    elif name in _CHECKS:
        handler, places = _CHECKS[name]
        builder.emit(handler, [_argument(builder, arguments[place], "u64") for place in places])
    elif found := re.search(rf"{UNBUILT}([a-z]+)_(\d+)_", name):
        raise Unbuilt(found[1], int(found[2]))
    else:
        raise Unsupported(f"the function `{readable(name).removeprefix('__nv_')}`")
