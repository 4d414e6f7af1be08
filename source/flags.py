"""Reads compiler flags as people paste them from an nvcc command line."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

# The value of these may follow with no `=`, as in -DSIZE=4.
_ATTACHED = ("-isystem", "-iquote", "-D", "-U", "-I", "-L", "-l")
# The short name of each option that takes a value, with its long name.
_WITH_VALUE = {
    "-D": "--define-macro",
    "-U": "--undefine-macro",
    "-I": "--include-path",
    "-isystem": "--system-include",
    "-iquote": "--iquote",
    "-include": "--pre-include",
    "-L": "--library-path",
    "-l": "--library",
    "-o": "--output-file",
    "-x": "--x",
    "-t": "--threads",
    "-MT": "--dependency-target-name",
    "-MF": "--dependency-output",
    "-arch": "--gpu-architecture",
    "-code": "--gpu-code",
    "-gencode": "--generate-code",
    "-std": "--std",
    "-ccbin": "--compiler-bindir",
    "-cudart": "--cudart",
    "-rdc": "--relocatable-device-code",
    "-maxrregcount": "--maxrregcount",
    "-ftz": "--ftz",
    "-fmad": "--fmad",
    "-prec-div": "--prec-div",
    "-prec-sqrt": "--prec-sqrt",
    "-diag-suppress": "--diag-suppress",
    "-Xcompiler": "--compiler-options",
    "-Xlinker": "--linker-options",
    "-Xptxas": "--ptxas-options",
    "-Xnvlink": "--nvlink-options",
    "-Xarchive": "--archive-options",
    "-optf": "--options-file",
    "-default-stream": "--default-stream",
}
_SHORT_NAMES = {long: short for short, long in _WITH_VALUE.items()} | {
    "--arch": "-arch",
    "--code": "-code",
    "--gencode": "-gencode",
    "--use_fast_math": "-use_fast_math",
    "--fast-math": "-use_fast_math",
}
# Those that say where `#include` looks, in the order in which it does.
SEARCH_PATHS = ("-iquote", "-I", "-isystem")
_TARGETS = ("-arch", "-code", "-gencode")
# About host code, linking or the files that nvcc writes. Device code is always optimised.
_NOT_FOR_THE_DEVICE = re.compile(
    r"-O\d?|-[gclLotx]|-m64|-shared|-Wno-deprecated-gpu-targets|-res-usage|-MM?D|-M[PTF]"
    r"|--?(cubin|ptx|debug|compile|optimize|resource-usage|forward-unknown-to-host-\w+)"
    r"|-default-stream|-ccbin|-cudart|-Xcompiler|-Xlinker|-Xfatbin"
)


@dataclass(frozen=True)
class Flag:
    # nvcc's short name for it, however it was written.
    name: str
    value: str | None = None

    def __str__(self) -> str:
        """As one word."""
        if self.value is None:
            return self.name
        return (
            self.name + ("" if self.name in _ATTACHED and len(self.name) == 2 else "=") + self.value
        )

    @property
    def names_a_target(self) -> bool:
        return self.name in _TARGETS

    @property
    def is_for_the_device(self) -> bool:
        return not _NOT_FOR_THE_DEVICE.fullmatch(self.name)


def _words(flags: Sequence[str]) -> Iterator[str]:
    """An item may hold several flags. A macro's value and a folder's name may hold spaces."""
    for item in filter(None, map(str.strip, flags)):
        if not item.startswith("-") and not re.search(r"\s-\w", item):
            yield item
        elif re.match(r"-[DI]\S", item):
            first, *others = re.split(r"""\s+(?=--?[A-Za-z][^"']*$)""", item, maxsplit=1)
            # Quoted for a shell, as in -DFILE=\"a.h\" and -DFILE='"a.h"'.
            yield re.sub(r"""=(?:\\"(.*)\\"|'"(.*)"')$""", r'="\1\2"', first)
            yield from _words(others)
        else:
            yield from shlex.split(item)


def _flag(word: str, following: Iterator[str]) -> Flag:
    written, equals, value = word.partition("=")
    name = _SHORT_NAMES.get(written, written)
    if name in _WITH_VALUE or name.startswith("-X") or name == "--optimize":
        return Flag(name, value if equals else next(following, ""))
    if threads := re.fullmatch(r"-t(\d+)", word):
        return Flag("-t", threads[1])
    for prefix in _ATTACHED:
        if word.startswith(prefix) and word != "-lineinfo":
            return Flag(prefix, word.removeprefix(prefix))
    return Flag(name, value if equals else None)


def parse_flags(flags: Sequence[str]) -> list[Flag]:
    """Raises ValueError for a quote that is not closed."""
    return parse_words(_words(flags))


def parse_words(words: Iterable[str]) -> list[Flag]:
    """Of a command line that a shell has split. A file is a flag with no value."""
    left = iter(words)
    return [_flag(word, left) for word in left]


def last_value(flags: Sequence[Flag], name: str) -> str | None:
    return next((flag.value for flag in reversed(flags) if flag.name == name), None)


def named_architectures(flags: Sequence[Flag]) -> list[str]:
    """Each as sm_90 or sm_90a. The virtual architecture decides what is compiled, not `code`."""
    values = " ".join(flag.value or "" for flag in flags if flag.name in ("-arch", "-gencode"))
    values = re.sub(r"code=(\[.*?]|\\?\".*?\"|\w+)", "", values)
    numbers = re.findall(r"\b(?:sm|compute)_(\d{2,3}[af]?)\b", values)
    return [f"sm_{number}" for number in dict.fromkeys(numbers)]
