"""Ways in which a run may differ from the usual, on a device that observes every access."""

from dataclasses import dataclass
from enum import Enum


class Twist(Enum):
    """Each has the words with which a failure names it."""

    NONE = ""
    REVERSED = "with blocks, warps and lanes in reverse order, as a card may run them"
    SHUFFLED = "with blocks, warps and lanes taking turns at random, as a card may run them"
    SPLIT = (
        "with lanes that had diverged not meeting again, as a card may run them. __activemask() "
        "then has only some of them: take the mask from __ballot_sync() before they diverge"
    )
    MISALIGNED = "with each array one element past an aligned address, as `any_alignment` allows"
    AUTOTUNED = (
        "after the trial runs of @triton.autotune, which leave their results in the arguments. "
        "One that the kernel updates needs `restore_value`, or `reset_to_zero` if it starts at 0"
    )
    FAR_BLOCKS = "in the outermost blocks alone, over memory that holds zeros"

    @property
    def is_an_order(self) -> bool:
        return self in (Twist.REVERSED, Twist.SHUFFLED, Twist.SPLIT)


@dataclass(frozen=True)
class Conditions:
    twist: Twist = Twist.NONE
    seed: int = 0


@dataclass(frozen=True)
class Autotuning:
    """What a kernel's own tuner does to the arguments between its trial runs."""

    # The kernel's parameters, as a launch passes them.
    parameters: tuple[str, ...]
    zeroed: frozenset[str]
    restored: frozenset[str]
