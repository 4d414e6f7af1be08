"""The loop that every compiler's pruning shares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Removal:
    """A declaration that was taken out."""

    # The part of it that has its name.
    code: str
    error: str
    # Whether it was a device function of the user's, whose loss is worth a note.
    is_device_function: bool


class Refused(Exception):
    """It has an error that taking out declarations does not mend. The argument is its text."""


class Prunable(Protocol):
    text: str

    def prune(self, log: str) -> None:
        """Takes out each declaration that the compiler's log blames. Raises Refused if none."""

    def explained(self, log: str) -> str:
        """The errors that matter, after those of the declarations that they only miss."""


def build_pruning(source: Prunable, build: Callable[[str], str | None], passes: int) -> None:
    """`build` returns the compiler's log if the text fails, and None once it builds.

    Each pass takes out one layer of host code: what failed, and then what called that.
    """
    for passes_left in reversed(range(passes)):
        if (log := build(source.text)) is None:
            return
        if not passes_left:
            raise Refused(source.explained(log))
        source.prune(log)


def notes_on(removals: list[Removal], most: int = 3) -> list[str]:
    lost = [removal.error.partition("\n")[0] for removal in removals if removal.is_device_function]
    note = "a device function that the kernel does not call was left out"
    return [f"{note}: {error}" for error in lost[:most]]
