"""`cupy.testing`: comparisons that take arrays of either side."""

import importlib.metadata
import unittest
from collections.abc import Callable
from typing import Any

import numpy as np
from packaging.requirements import Requirement

from gputool.hosting.python.cupy.functions import array, asnumpy

_COMPARISONS = """allclose array_almost_equal array_almost_equal_nulp array_equal array_less
    array_max_ulp"""


def _on_either_side(compare: Callable[..., Any]) -> Callable[..., None]:
    def check(actual: Any, desired: Any, *arguments: Any, **keywords: Any) -> None:
        __tracebackhide__ = True
        compare(asnumpy(actual), asnumpy(desired), *arguments, **keywords)

    return check


def _on_the_side_of(xp: Any, host: Any) -> Any:
    return host if xp is np else array(host)


def shaped_arange(shape: Any, xp: Any = None, dtype: Any = np.float32, order: Any = "C") -> Any:
    counts, kind = np.arange(1, np.prod(shape, dtype=int) + 1), np.dtype(dtype).kind
    values = counts % 2 == 0 if kind == "b" else counts * (1 + 1j) if kind == "c" else counts
    return _on_the_side_of(xp, values.astype(dtype).reshape(shape).copy(order))


def shaped_random(
    shape: Any,
    xp: Any = None,
    dtype: Any = np.float32,
    scale: float = 10,
    seed: int = 0,
    order: Any = "C",
) -> Any:
    generator, kind = np.random.RandomState(seed), np.dtype(dtype).kind
    values: Any = generator.randint(2, size=shape) if kind == "b" else generator.rand(*shape) * scale
    if kind == "c":
        values = values + 1j * scale * generator.rand(*shape)
    return _on_the_side_of(xp, np.asarray(values, dtype, order))


def installed(*requirements: str) -> bool:
    try:
        return all(
            each.specifier.contains(importlib.metadata.version(each.name), prereleases=True)
            for each in map(Requirement, requirements)
        )
    except importlib.metadata.PackageNotFoundError:
        return False


def with_requires(*requirements: str) -> Any:
    return unittest.skipUnless(installed(*requirements), f"requires: {', '.join(requirements)}")


OWN = {
    **{
        f"assert_{name}": _on_either_side(getattr(np.testing, f"assert_{name}"))
        for name in _COMPARISONS.split()
    },
    **{each.__name__: each for each in (shaped_arange, shaped_random, installed, with_requires)},
    "assert_warns": lambda category: unittest.TestCase().assertWarns(category),
}
