"""CuPy's random numbers. They come from NumPy, so a seed gives others than on a card."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gputool.hosting.python.cupy.arrays import on_the_host

_GIVING_NOTHING = ("seed", "shuffle")


class _Drawing:
    def __init__(self, host: Any) -> None:
        self._generator = host

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self._generator, name)

        def draw(*arguments: Any, dtype: Any = None, **keywords: Any) -> Any:
            """Each of CuPy's takes a type."""
            if dtype and name in ("randint", "integers"):
                keywords["dtype"] = dtype
            drawn = method(*arguments, **keywords)
            return None if name in _GIVING_NOTHING else np.asarray(drawn, dtype)

        return on_the_host(draw, f"random.{name}", is_counted=False)


class RandomState(_Drawing):
    def __init__(self, seed: Any = None, method: object = None) -> None:
        super().__init__(np.random.RandomState(None if seed is None else int(seed) % 2**32))


class Generator(_Drawing):
    def __init__(self, bit_generator: Any) -> None:
        super().__init__(np.random.default_rng(bit_generator))


def default_rng(seed: Any = None) -> Generator:
    return seed if isinstance(seed, Generator) else Generator(seed)


GLOBAL = RandomState()
OWN = {
    **{"RandomState": RandomState, "Generator": Generator, "default_rng": default_rng},
    **dict.fromkeys(("XORWOW", "MRG32k3a", "Philox4x3210"), np.random.PCG64),
    **dict.fromkeys(("ranf", "sample"), GLOBAL.random_sample),
    "BitGenerator": np.random.BitGenerator,
    "get_random_state": lambda: GLOBAL,
}
