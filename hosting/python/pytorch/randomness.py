"""The card's random numbers come from the CPU's generator, so they are not those of a card."""

from typing import Any

import torch

_Generator = torch.Generator


class _AnyGenerator(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Generator)


class Generator(_Generator, metaclass=_AnyGenerator):  # type: ignore[misc, valid-type]
    def __new__(cls, device: Any = "cpu") -> Any:
        return _Generator("cpu" if torch.device(device).type == "cuda" else device)


class _Philox:
    """Kernels that draw their own numbers take a seed and an offset from the card's generator."""

    def __init__(self) -> None:
        self._seed, self._offset = torch.initial_seed(), 0

    def manual_seed(self, seed: int) -> "_Philox":
        self._seed, self._offset = seed, 0
        return self

    def initial_seed(self) -> int:
        return int(self._seed)

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> None:
        self._offset = offset

    def get_state(self) -> Any:
        words = [self._seed % 2**63, self._offset]
        return torch.tensor(words, dtype=torch.int64, device="cpu").view(torch.uint8)

    def set_state(self, state: Any) -> None:
        self._seed, self._offset = state.view(torch.int64).tolist()


def install() -> None:
    cuda, philox = torch.cuda, _Philox()

    def seed(value: int) -> None:
        philox.manual_seed(int(value))
        torch.default_generator.manual_seed(int(value))

    torch.Generator, cuda.default_generators = Generator, (philox,)
    cuda.manual_seed = cuda.manual_seed_all = seed
    cuda.seed = cuda.seed_all = lambda: None
    cuda.initial_seed = philox.initial_seed
    cuda.get_rng_state = lambda device="cuda": torch.get_rng_state()
    cuda.set_rng_state = lambda state, device="cuda": torch.set_rng_state(state)
    cuda.get_rng_state_all = lambda: [torch.get_rng_state()]
    cuda.set_rng_state_all = lambda states: torch.set_rng_state(states[0])
