"""What nvcc makes of a command line, so that every compiler is given the code that nvcc sees."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gputool.source.flags import SEARCH_PATHS, Flag, last_value, parse_flags

_FOR_THE_PREPROCESSOR = ("-D", "-U", "-include", *SEARCH_PATHS)
_PROGRAM_OR_FILE = re.compile(r"(.*/)?(nvcc|s?ccache)|[^-].*\.(cu|c|cc|cpp|cxx|o|a|so)")
_MACRO = re.compile(r"[A-Za-z_]\w*(=.*)?")
_UNESCAPED_COMMA = re.compile(r'(?<!\\),(?=(?:[^"]*"[^"]*")*[^"]*$)')
# The macro that each of these flags defines.
FLAG_MACROS = {
    r"-rdc=true|-dc|--device-c": "__CUDACC_RDC__",
    r"--?expt-relaxed-constexpr": "__CUDACC_RELAXED_CONSTEXPR__",
    r"--?(expt-)?extended-lambda": "__CUDACC_EXTENDED_LAMBDA__",
    r"-G|--device-debug": "__CUDACC_DEBUG__",
}
_ASM_WITH_OPERANDS = re.compile(
    r'\b(?:asm|__asm|__asm__)\b[\s\w]{0,40}\((?:[\s\\]*"(?:[^"\\\n]|\\.)*")+(?=[\s\\]*:)'
)
_LAUNCH = re.compile(r"(?<!operator)(?<!operator )(<\s*<\s*<)([^;\"]{1,1000}?)(>\s*>\s*>)(?=\s*\()")
# clang wants dynamic shared memory to be an array. The indent tells one that is in a function.
_DYNAMIC_OBJECT = re.compile(r"(?m)^([ \t]+extern\s+__shared__\s[^;\[\]\n]*[\w>*])[ \t]+(\w+)\s*;")
_OPERANDS_WITH_NO_COMMA = re.compile(r'("[=+]?[rlhfdn]"\s*\([^()\n]*\))(?=\s*"[=+]?[rlhfdn]"\s*\()')
_OLD_STANDARDS = {"c++03": "199711L", "c++11": "201103L", "c++14": "201402L"}


def plain_flags(flags: Sequence[Flag], read_options: Callable[[Path], str]) -> Iterator[Flag]:
    """One for each thing that the command says, with no lists, and without its own files.

    `read_options` gives the text of a file that `--options-file` names.
    """
    for flag in flags:
        value = flag.value or ""
        if flag.name == "-optf":
            for name in value.split(","):
                inner = parse_flags(shlex.split(read_options(Path(name))))
                yield from plain_flags(
                    [each for each in inner if each.name != "-optf"], read_options
                )
        elif flag.name == "-Xcompiler":
            # nvcc preprocesses device code with the host's compiler.
            host_flags = parse_flags(re.split(r"[,\s]+", value))
            yield from (each for each in host_flags if each.name in _FOR_THE_PREPROCESSOR)
        elif flag.name in _FOR_THE_PREPROCESSOR:
            yield from (Flag(flag.name, item) for item in listed(flag.name, value))
        elif flag.value is not None or not _PROGRAM_OR_FILE.fullmatch(flag.name):
            yield flag


def listed(name: str, value: str) -> list[str]:
    items = _UNESCAPED_COMMA.split(value)
    # nvcc would refuse such a list, as in -DT=pair<int,int>, so it is meant as one macro.
    if name == "-D" and not all(map(_MACRO.fullmatch, items)):
        items = [value]
    return [item.replace("\\,", ",") for item in items]


def _with_escaped_registers(text: str) -> str:
    """In inline PTX with operands, nvcc lets `%laneid` stand for `%%laneid`."""

    def escaped(statement: re.Match[str]) -> str:
        return re.sub(r"(?<!%)%(?=[a-z_]{2})", "%%", statement[0])

    return _ASM_WITH_OPERANDS.sub(escaped, text)


def _with_closed_chevrons(text: str) -> str:
    """nvcc takes `k << <1, 32>> > ()`, which is how Visual Studio formats a launch."""

    def closed(launch: re.Match[str]) -> str:
        opening, configuration, closing = launch.groups()
        return f"<<<{opening.replace('<', '')}{configuration}>>>{closing.replace('>', '')}"

    return _LAUNCH.sub(closed, text)


def in_clangs_syntax(text: str) -> str:
    """Rewrites what only nvcc would take, and keeps each line where it was."""
    text = _DYNAMIC_OBJECT.sub(r"\1 \2_[]; auto &\2 = *\2_;", text)
    text = _OPERANDS_WITH_NO_COMMA.sub(r"\1,", text)
    return _with_closed_chevrons(_with_escaped_registers(text))


def as_nvcc_sees_it(text: str, words: Sequence[str]) -> str:
    """Gives the user's text nvcc's answers about the compiler.

    Libraries and the compiler's own headers need the true ones, so the names are changed.
    """
    flags = parse_flags(words)
    values: dict[str, str | None] = {"__NVCC__": "1", "__clang__": None}
    for pattern, macro in FLAG_MACROS.items():
        values[macro] = "1" if any(re.fullmatch(pattern, str(flag)) for flag in flags) else None
    if standard := _OLD_STANDARDS.get(last_value(flags, "-std") or ""):
        values["__cplusplus"] = standard
    set_by_hand = {
        (flag.value or "").partition("=")[0] for flag in flags if flag.name in ("-D", "-U")
    }
    for macro, value in values.items():
        if macro in text and macro not in set_by_hand:
            text = re.sub(rf"\b{macro}\b", f"gt_nvcc{macro}", text)
            if value:
                text = f"#define gt_nvcc{macro} {value}\n{text}"
    return text
