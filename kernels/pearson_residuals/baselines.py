import functools
from typing import Any

import numpy


@numpy.errstate(all="ignore")
def with_arrays(theta: float, clip: float, x: Any, mu: Any, out: Any, **_: Any) -> None:
    numpy.multiply(mu, 1 / theta, out=out)
    out += 1
    out *= mu
    numpy.sqrt(out, out=out)
    numpy.divide(x - mu, out, out=out)
    out.clip(-clip, clip, out=out)
    out[mu == 0] = 0


@functools.cache
def _fused() -> Any:
    import cupy

    formula = "out = mu == 0 ? 0 : max(-clip, min(clip, (x - mu) * rsqrt(mu + mu * mu * inverse)))"
    return cupy.ElementwiseKernel("T x, T mu, T inverse, T clip", "T out", formula, "residuals")


def with_cupy(theta: float, clip: float, x: Any, mu: Any, out: Any, **_: Any) -> None:
    _fused()(x, mu, 1 / theta, clip, out)
