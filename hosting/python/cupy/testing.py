"""`cupy.testing`: comparisons that take arrays of either side, and decorators for tests."""

import functools
import importlib.metadata
import inspect
import itertools
import sys
import unittest
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from packaging.requirements import Requirement

from gputool.hosting.python.arrays.lacking import refuse
from gputool.hosting.python.cupy.functions import array, asnumpy

_COMPARISONS = """allclose array_almost_equal array_almost_equal_nulp array_equal array_less
    array_max_ulp"""
_TYPES = {"float": "efd", "complex": "FD", "signed": "bhilq", "unsigned": "BHILQ"}
_TYPES |= {"int": "?bhilqBHILQ", "all": "?bhilqBHILQefdFD"}
_LEFT_OUT = {"no_float16": "e", "no_bool": "?", "no_complex": "FD"}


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
    values: Any = (
        generator.randint(2, size=shape) if kind == "b" else generator.rand(*shape) * scale
    )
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


def product(parameter: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    return product_dict(*([{key: x} for x in parameter[key]] for key in sorted(parameter)))


def product_dict(*parameters: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [dict(ChainMap(*reversed(each))) for each in itertools.product(*parameters)]


def parameterize(*cases: Mapping[str, Any]) -> Callable[[type], None]:
    """The class gives way to one for each case, which has that case's values as attributes."""

    def decorator(tests: type) -> None:
        for number, case in enumerate(cases):
            values = {key: staticmethod(x) if callable(x) else x for key, x in case.items()}
            made = type(f"{tests.__name__}_param_{number}", (tests,), values)
            made.__module__ = tests.__module__
            setattr(sys.modules[tests.__module__], made.__name__, made)

    return decorator


def _hiding(names: Iterable[str | None], test: Any, wrapper: Any) -> Any:
    """pytest must not take these parameters for fixtures."""
    signature = inspect.signature(test)
    rest = [each for name, each in signature.parameters.items() if name not in names]
    functools.update_wrapper(wrapper, test).__signature__ = signature.replace(parameters=rest)  # type: ignore[attr-defined]
    return wrapper


def for_dtypes(dtypes: Iterable[Any], name: str = "dtype") -> Callable[[Any], Any]:
    def decorator(test: Any) -> Any:
        def with_each(*arguments: Any, **keywords: Any) -> None:
            for dtype in dtypes:
                test(*arguments, **keywords, **{name: np.dtype(dtype).type})

        return _hiding([name], test, with_each)

    return decorator


def _for_these(codes: str) -> Callable[..., Any]:
    def for_them(name: str = "dtype", **without: bool) -> Any:
        left_out = "".join(_LEFT_OUT[key] for key, is_asked in without.items() if is_asked)
        return for_dtypes([code for code in codes if code not in left_out], name)

    return for_them


def _on_both_sides(compare: Callable[..., Any]) -> Callable[..., Any]:
    """As `numpy_cupy_allclose`: the test runs with each, and the results must agree."""

    def decorating(
        *bounds: Any, name: str = "xp", scipy_name: str | None = None, **keywords: Any
    ) -> Callable[[Any], Any]:
        if others := keywords.keys() - {
            "rtol",
            "atol",
            "decimal",
            "type_check",
            "contiguous_check",
        }:
            return lambda test: _hiding(
                [name, scipy_name], test, lambda *_, **__: refuse(f"cupy.testing's {min(others)}")
            )
        checks_type = keywords.pop("type_check", True)
        keywords.pop("contiguous_check", None)

        def decorator(test: Any) -> Any:
            def results(arrays: str, science: str, *arguments: Any, **given: Any) -> Any:
                given[name] = importlib.import_module(arrays)
                if scipy_name:
                    given[scipy_name] = importlib.import_module(science)
                result = test(*arguments, **given)
                return result if isinstance(result, tuple | list) else [result]

            def with_both(*arguments: Any, **given: Any) -> None:
                ours = results("cupy", "cupyx.scipy", *arguments, **given)
                theirs = results("numpy", "scipy", *arguments, **given)
                for actual, desired in zip(
                    map(asnumpy, ours), map(np.asarray, theirs), strict=True
                ):
                    assert actual.shape == desired.shape
                    assert actual.dtype == desired.dtype or not checks_type
                    limits = {key: _for_type(x, actual.dtype) for key, x in keywords.items()}
                    compare(actual, desired, *bounds, **limits)

            return _hiding([name, scipy_name], test, with_both)

        return decorator

    return decorating


def _for_type(bound: Any, dtype: np.dtype[Any]) -> Any:
    return bound.get(dtype.type, bound.get("default")) if isinstance(bound, dict) else bound


OWN = {
    **{each.__name__: each for each in (product, product_dict, parameterize, for_dtypes)},
    **{f"for_{name}_dtypes": _for_these(codes) for name, codes in _TYPES.items()},
    **{
        f"numpy_cupy_{name}": _on_both_sides(getattr(np.testing, f"assert_{name}"))
        for name in _COMPARISONS.split()
    },
    **{
        f"assert_{name}": _on_either_side(getattr(np.testing, f"assert_{name}"))
        for name in _COMPARISONS.split()
    },
    **{each.__name__: each for each in (shaped_arange, shaped_random, installed, with_requires)},
    "assert_warns": lambda category: unittest.TestCase().assertWarns(category),
}
