"""Writes a profile as a Python module of `triton.Config`s, which needs no gputool."""

from gputool.profiles.profile import Entry, Profile
from gputool.spec.triton_source import LAUNCH_OPTIONS

_MODULE = '''\
"""Written by gputool export. For a function that has no @triton.autotune:

    config = select("matmul", m=m, n=n, k=k)
    matmul[grid](a, b, c, m, n, k, **config.all_kwargs())
"""

import functools
import math

import triton

# Each has the kernel, the device, the dtype, the options, the sizes, and the configuration.
ENTRIES = [
{rows}
]


@functools.cache
def select(kernel, /, dtype=None, device=None, **wanted):
    """The one that was tuned at the nearest sizes. `wanted` are sizes and options."""
    dtype = dtype and str(dtype).removeprefix("torch.")
    fitting = [
        (sum(abs(math.log(max(wanted.get(k, n), 1) / max(n, 1))) for k, n in sizes.items()), config)
        for name, card, tuned_for, options, sizes, config in ENTRIES
        if name == kernel and dtype in (None, tuned_for) and device in (None, card)
        if all(wanted.get(option, value) == value for option, value in options.items())
    ]
    if not fitting:
        raise LookupError(f"no configuration of {{kernel}} was tuned for that")
    return min(fitting, key=lambda pair: pair[0])[1]
'''


def _row(entry: Entry) -> str:
    own = {name: value for name, value in entry.parameters.items() if name not in LAUNCH_OPTIONS}
    options = (
        f"{name}={entry.parameters.get(name, usual)!r}" for name, usual in LAUNCH_OPTIONS.items()
    )
    facts = (
        entry.kernel,
        entry.device.name,
        entry.dtype,
        dict(entry.options),
        dict(entry.all_sizes),
    )
    return (
        f"    ({', '.join(map(ascii, facts))},\n     triton.Config({own!a}, {', '.join(options)})),"
    )


def to_triton(profile: Profile) -> str:
    return _MODULE.format(rows="\n".join(map(_row, profile.entries)))
