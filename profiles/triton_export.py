"""Writes a profile as a Python module of `triton.Config`s, which needs no gputool."""

import ast
from collections.abc import Iterator, Mapping, Sequence

from gputool.profiles import lookup
from gputool.profiles.profile import Entry, Profile
from gputool.spec.expressions import Expression
from gputool.spec.languages.triton.loading import LAUNCH_OPTIONS, RARE_OPTIONS, SPELT_CONSTANT
from gputool.spec.plan import Value

_MODULE = '''\
"""Written by gputool export. For a function that has no @triton.autotune:

    config = select("matmul", m=m, n=n, k=k)
    matmul[grid](a, b, c, m, n, k, **config.all_kwargs())
"""

import functools
import math

import triton
import triton.language as tl

# Each has the kernel, the device, the dtype, the options, the sizes, and the configuration.
ENTRIES = [
{rows}
]

# Each has a place in ENTRIES, the regions that it serves, a test of the sizes, and a configuration.
# One with no regions is a default, for where no other is valid.
_CHOICES = [
{choices}
]


def ceil_div(a, b):
    return -(-a // b)


def next_pow2(x):
    return 2 ** (max(math.ceil(x), 1) - 1).bit_length()


def _distance(region, wanted):
    """The product of the ratios to its nearest sizes, and so 1 inside it."""
    distance, nearest = 1.0, {{}}
    # A name such as rows*cols stands for a product, which is that of the nearest sizes.
    for name, (low, high) in sorted(region.items(), key=lambda item: "*" in item[0]):
        extent = wanted.get(name, low)
        if "*" in name:
            extent = math.prod(map(nearest.get, name.split("*")))
        nearest[name] = min(max(extent, low), high)
        pair = nearest[name] + 1.0, extent + 1.0
        distance *= max(pair) / min(pair)
    return distance


@functools.cache
def select(kernel, /, dtype=None, device=None, **wanted):
    """The valid one that was tuned for the nearest sizes. `wanted` are sizes and options."""
    dtype = dtype and str(dtype).removeprefix("torch.")
    entries = [entry for entry in ENTRIES if entry[0] == kernel]
    known = {{key for _, _, _, options, sizes, _ in entries for key in (*options, *sizes)}}
    if entries and (unknown := wanted.keys() - known):
        raise LookupError(f"{{kernel}} has {{sorted(known)}}, and not {{sorted(unknown)}}")
    fitting = []
    for place, regions, is_valid, config in _CHOICES:
        name, card, tuned_for, options, sizes, _ = ENTRIES[place]
        is_alike = name == kernel and dtype in (None, tuned_for) and device in (None, card)
        is_alike &= all(wanted.get(option, value) == value for option, value in options.items())
        if is_alike and is_valid({{**sizes, **wanted}}):
            distances = (_distance(region, wanted) for region in regions)
            fitting.append((min(distances, default=math.inf), config))
    if not fitting:
        raise LookupError(f"no configuration of {{kernel}} was tuned for that")
    return min(fitting, key=lambda pair: pair[0])[1]
'''


def _code(value: Value) -> str:
    """Text stands for itself, unless it spells None, a truth value or one of Triton's types."""
    is_spelt = isinstance(value, str) and SPELT_CONSTANT.fullmatch(value)
    return str(value) if is_spelt else ascii(value)


def _config(parameters: Mapping[str, Value]) -> str:
    arguments = {**LAUNCH_OPTIONS, **parameters}
    names = [name for name in (*LAUNCH_OPTIONS, *RARE_OPTIONS) if name in arguments]
    options = [f"{name}={_code(arguments.pop(name))}" for name in names]
    listed = ", ".join(f"{name!a}: {_code(value)}" for name, value in arguments.items())
    return f"triton.Config({{{listed}}}, {', '.join(options)})"


def _row(entry: Entry) -> str:
    facts = (
        entry.kernel,
        entry.device.name,
        entry.dtype,
        dict(entry.options),
        dict(entry.all_sizes),
    )
    return f"    ({', '.join(map(ascii, facts))},\n     {_config(entry.parameters)}),"


class _SizesByKey(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.Call:
        return ast.Call(node.func, [self.visit(argument) for argument in node.args], [])

    def visit_Name(self, node: ast.Name) -> ast.Subscript:
        return ast.Subscript(ast.Name("sizes"), ast.Constant(node.id))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.Call:
        """In kernel.yaml, `and` and `or` give 0 or 1."""
        return ast.Call(ast.Name("bool"), [self.generic_visit(node)], [])  # type: ignore[list-item]


def _test(conditions: Sequence[str], entry: Entry) -> str:
    """Each is read as an expression of kernel.yaml, so that a profile cannot add code."""
    trees = (
        Expression(text, entry.all_sizes, f"{entry.kernel}: conditions").tree for text in conditions
    )
    tests = [ast.unparse(_SizesByKey().visit(tree)) for tree in trees]
    return f"lambda sizes: {' and '.join(tests) or True}"


def _choices(entries: Sequence[Entry]) -> Iterator[str]:
    places = {id(entry): place for place, entry in enumerate(entries)}
    for entry in lookup.by_precedence(entries):
        place, test = places[id(entry)], _test(entry.conditions, entry)
        yield f"    ({place}, {entry.regions!a}, {test}, ENTRIES[{place}][5]),"
        for fallback in entry.span.fallbacks if entry.span else []:
            test = _test(fallback.conditions, entry)
            yield f"    ({place}, [], {test}, {_config(fallback.parameters)}),"


def to_triton(profile: Profile) -> str:
    rows, choices = map(_row, profile.entries), _choices(profile.entries)
    return _MODULE.format(rows="\n".join(rows), choices="\n".join(choices))
