"""Writes a profile as a Python module of `triton.Config`s, which needs no gputool."""

from gputool.profiles.profile import Entry, Profile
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


@functools.cache
def select(kernel, /, dtype=None, device=None, **wanted):
    """The one that was tuned at the nearest sizes. `wanted` are sizes and options."""
    dtype = dtype and str(dtype).removeprefix("torch.")
    entries = [entry for entry in ENTRIES if entry[0] == kernel]
    known = {{key for _, _, _, options, sizes, _ in entries for key in (*options, *sizes)}}
    if entries and (unknown := wanted.keys() - known):
        raise LookupError(f"{{kernel}} has {{sorted(known)}}, and not {{sorted(unknown)}}")
    fitting = [
        (sum(abs(math.log(max(wanted.get(k, n), 1) / max(n, 1))) for k, n in sizes.items()), config)
        for _, card, tuned_for, options, sizes, config in entries
        if dtype in (None, tuned_for) and device in (None, card)
        if all(wanted.get(option, value) == value for option, value in options.items())
    ]
    if not fitting:
        raise LookupError(f"no configuration of {{kernel}} was tuned for that")
    return min(fitting, key=lambda pair: pair[0])[1]
'''


def _code(value: Value) -> str:
    """Text stands for itself, unless it spells None, a truth value or one of Triton's types."""
    is_spelt = isinstance(value, str) and SPELT_CONSTANT.fullmatch(value)
    return str(value) if is_spelt else ascii(value)


def _row(entry: Entry) -> str:
    arguments = LAUNCH_OPTIONS | entry.parameters
    names = [name for name in (*LAUNCH_OPTIONS, *RARE_OPTIONS) if name in arguments]
    options = [f"{name}={_code(arguments.pop(name))}" for name in names]
    listed = ", ".join(f"{name!a}: {_code(value)}" for name, value in arguments.items())
    facts = (
        entry.kernel,
        entry.device.name,
        entry.dtype,
        dict(entry.options),
        dict(entry.all_sizes),
    )
    config = f"triton.Config({{{listed}}}, {', '.join(options)})"
    return f"    ({', '.join(map(ascii, facts))},\n     {config}),"


def to_triton(profile: Profile) -> str:
    return _MODULE.format(rows="\n".join(map(_row, profile.entries)))
