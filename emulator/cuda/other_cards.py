"""Finds the lines that another architecture builds differently, as `__CUDA_ARCH__` decides."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gputool.emulator.architectures import capability_of
from gputool.source.line_marks import OUTPUT_MARK, Line

# Where the flags name no architecture, these stand for the cards that came since.
LATER = ("sm_90a", "sm_120a")
LINES_SHOWN = 5
_MACROS = """__CUDA_ARCH__ __CUDA_ARCH_SPECIFIC__ __CUDA_ARCH_FAMILY_SPECIFIC__
    __CUDA_ARCH_FEAT_SM90_ALL __CUDA_ARCH_FEAT_SM100_ALL"""
# Tests whose answer is the same on sm_80 and on every later card.
_SAME_FROM_SM_80 = re.compile(
    r"(defined\W*|ifn?def\s+)__CUDA_ARCH__\b"
    r"|__CUDA_ARCH__\W*?((>=|<)\s*800|[<>=!]=?\s*[1-7]?\d\d)\b"
)
# The preprocessed text, given further flags. None if that fails.
Preprocess = Callable[[Sequence[str]], str | None]


@dataclass
class Differences:
    remarks: list[str] = field(default_factory=list)
    # Set where no architecture that the flags name builds the code that was emulated.
    unchecked: str | None = None


def macros_for(architecture: str) -> list[str]:
    number = capability_of(architecture)
    macros = [f"__CUDA_ARCH__={10 * number}"]
    if architecture.endswith("a"):
        macros += [f"__CUDA_ARCH_FEAT_SM{number}_ALL", f"__CUDA_ARCH_SPECIFIC__={10 * number}"]
    if architecture.endswith(("a", "f")):
        macros.append(f"__CUDA_ARCH_FAMILY_SPECIFIC__={10 * number}")
    return [*(f"-U{macro}" for macro in _MACROS.split()), *(f"-D{macro}" for macro in macros)]


def _code_by_line(text: str, libraries: tuple[str, ...]) -> dict[Line, list[str]]:
    """A header may be included twice, so a line has a list."""
    code: dict[Line, list[str]] = {}
    markers = list(OUTPUT_MARK.finditer(text))
    for marker, following in itertools.zip_longest(markers, markers[1:]):
        if not marker[2].startswith(libraries):
            lines = text[marker.end() : following.start() if following else None].split("\n")[1:]
            for number, line in enumerate(lines, int(marker[1])):
                if line.strip():
                    code.setdefault(Line(marker[2], number), []).append("".join(line.split()))
    return code


def _listed(lines: Sequence[Line]) -> str:
    """As `k.cu:3-7, k.cu:12`."""
    runs = itertools.groupby(enumerate(lines), lambda row: (row[1].file, row[1].number - row[0]))
    places = []
    for _, run in runs:
        first, *rest = (line for _, line in run)
        places.append(f"{first}-{rest[-1].number}" if rest else str(first))
    return ", ".join(places[:LINES_SHOWN]) + (" and more" if places[LINES_SHOWN:] else "")


def may_differ_after_sm_80(source: str) -> bool:
    return "__CUDA_ARCH" in _SAME_FROM_SM_80.sub("", source)


def differences(
    emulated: str,
    source: str,
    preprocessed: str,
    preprocess: Preprocess,
    named: Sequence[str],
    libraries: tuple[str, ...],
) -> Differences:
    """`preprocessed` is the source as the `emulated` architecture has it."""
    others = [name for name in named if name != emulated]
    if not named and may_differ_after_sm_80(source):
        others = [name for name in LATER if capability_of(name) > capability_of(emulated)]
    found, ours = Differences(), _code_by_line(preprocessed, libraries) if others else {}
    if named and emulated not in named:
        found.remarks.append(f"it ran as {emulated}, and its flags name {' and '.join(named)}")
    # The lines of each architecture that differs, and the first that has those.
    differing: dict[str, str] = {}
    is_built_as_emulated = emulated in named or not named
    for name in others:
        theirs = _code_by_line(preprocess(macros_for(name)) or preprocessed, libraries)
        changed = sorted(line for line in theirs if theirs[line] != ours.get(line))
        if lines := changed or sorted(ours.keys() - theirs.keys()):
            differing.setdefault(_listed(lines), name)
        else:
            is_built_as_emulated = True
    reasons = [
        f"{name} builds other code than {emulated} at {lines}, and that code was left unchecked"
        for lines, name in differing.items()
    ]
    if is_built_as_emulated:
        found.remarks += reasons
    else:
        found.unchecked = "; ".join(reasons)
    return found
