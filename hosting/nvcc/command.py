"""Sorts nvcc's command line by who needs each part."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputool.source.flags import SEARCH_PATHS, Flag, last_value, parse_words
from gputool.source.nvcc import FLAG_MACROS, listed

_SYNONYMS = {
    "--compile": "-c",
    "--device-c": "-dc",
    "--device-w": "-c",
    "-dw": "-c",
    "--device-link": "-dlink",
    "--lib": "-lib",
    "--shared": "-shared",
    "--preprocess": "-E",
    "--generate-dependencies": "-M",
    "--generate-nonsystem-dependencies": "-MM",
    "--generate-dependencies-with-compile": "-MD",
    "--generate-nonsystem-dependencies-with-compile": "-MMD",
    "--generate-dependency-targets": "-MP",
    "--verbose": "-v",
    "-V": "--version",
    "--debug": "-g",
    "--run": "-run",
    "--ptx": "-ptx",
    "--cubin": "-cubin",
    "--fatbin": "-fatbin",
}
# nvcc's other options whose value may be the next word.
_WITH_VALUE = re.compile(
    r"--?(keep-dir|Werror|odir|output-directory|m|machine|diag-(warn|error)|split-compile"
    r"|cudadevrt|target-dir(ectory)?|time|idirafter)"
)
# What clang takes as g++ does, and what changes the host's code.
_FOR_CLANG = re.compile(
    r"-O[0-3sg]?|-pthread|-m(arch|tune)=.*|-m(no-)?(avx|sse|fma|f16c|popcnt|bmi).*"
    r"|-f(no-)?(exceptions|rtti|strict-aliasing|fast-math|visibility.*|wrapv|(un)?signed-char)"
)
# What nvcc passes on although it does not know it, as CMake has it do.
_FOR_THE_HOST = re.compile(
    r"-f(?!tz|mad|atbin|orward)[\w=+,-]+|-m[a-z][\w=.-]+|-W[\w=,/.-]+|-pthread|-rdynamic"
)
_FOR_THE_PREPROCESSOR = ("-D", "-U", "-include", *SEARCH_PATHS)
_LIBRARY_FILES = ("libcudart", "libcudart_static")


def is_an_sdks(folder: str) -> bool:
    """The system's own folders are searched all the same, but after ours."""
    marks = (
        "cuda_runtime_api.h",
        *(f"{name}.{end}" for name in _LIBRARY_FILES for end in ("a", "so")),
    )
    return any(Path(folder, mark).exists() for mark in marks)


def _expanded(flags: Sequence[Flag], is_inner: bool = False) -> Iterator[Flag]:
    left = iter(flags)
    for flag in left:
        if flag.name == "-optf" and not is_inner:
            for name in (flag.value or "").split(","):
                yield from _expanded(parse_words(shlex.split(Path(name).read_text())), True)
        elif flag.value is None and _WITH_VALUE.fullmatch(flag.name):
            yield Flag(flag.name, str(next(left, "")))
        elif flag.name == "--optimize":
            yield Flag(f"-O{flag.value}")
        elif flag.name == "-l" and flag.value == "ib":
            yield Flag("-lib")
        else:
            yield Flag(_SYNONYMS.get(flag.name, flag.name), flag.value)


@dataclass
class Command:
    flags: list[Flag]
    # Macros, folders and forced headers, for every compiler.
    preprocessing: list[Flag] = field(default_factory=list)
    # For the host's compiler, as it takes them.
    host: list[str] = field(default_factory=list)
    # Files, libraries and the linker's options, in their order.
    inputs: list[str] = field(default_factory=list)

    def has(self, *names: str) -> bool:
        return any(flag.name in names for flag in self.flags)

    def value(self, name: str) -> str | None:
        return last_value(self.flags, name)

    def is_cuda(self, word: str) -> bool:
        return self.is_source(word) and (self.value("-x") or Path(word).suffix[1:]) == "cu"

    def is_source(self, word: str) -> bool:
        if word.startswith("-") or re.search(r"\.(o|obj|a|so(\.\d+)*)$", word):
            return False
        return self.has("-x") or Path(word).suffix in (".cu", ".c", ".cc", ".cpp", ".cxx")

    @property
    def is_relocatable(self) -> bool:
        return self.has("-dc") or self.value("-rdc") == "true"

    @property
    def host_compiler(self) -> str:
        named = self.value("-ccbin") or "g++"
        return str(Path(named, "g++")) if Path(named).is_dir() else named

    @property
    def preprocessor_words(self) -> list[str]:
        return [word for flag in self.preprocessing for word in (flag.name, flag.value or "")]

    @property
    def macros_of_flags(self) -> list[str]:
        """Without the one that tells libraries to launch kernels from kernels."""
        words = list(map(str, self.flags))
        return [
            f"-D{macro}"
            for pattern, macro in FLAG_MACROS.items()
            if macro != "__CUDACC_RDC__" and any(re.fullmatch(pattern, word) for word in words)
        ]

    @property
    def host_words_for_clang(self) -> list[str]:
        return list(filter(_FOR_CLANG.fullmatch, self.host))

    @property
    def dependency_words(self) -> list[str]:
        named = (flag for flag in self.flags if re.fullmatch(r"-MM?D?|-M[PTF]", flag.name))
        return [word for flag in named for word in (flag.name, flag.value) if word]

    def _add_for_preprocessor(self, flag: Flag) -> None:
        for item in listed(flag.name, flag.value or ""):
            if flag.name not in SEARCH_PATHS or not is_an_sdks(item):
                self.preprocessing.append(Flag(flag.name, item))

    def _add_for_host(self, words: Sequence[str]) -> None:
        for word in words:
            if re.fullmatch(r"-[DUI].+", word):
                self._add_for_preprocessor(Flag(word[:2], word[2:]))
            else:
                self.host.append(word)

    def add(self, flag: Flag) -> None:
        value = flag.value or ""
        if flag.name in _FOR_THE_PREPROCESSOR:
            self._add_for_preprocessor(flag)
        elif flag.name == "-Xcompiler":
            parts = (word for part in shlex.split(value) for word in re.split(r"(?<!\\),", part))
            self._add_for_host([word.replace("\\,", ",") for word in parts if word])
        elif flag.name == "-Xlinker":
            self.inputs.append("-Wl," + ",".join(shlex.split(value)))
        elif flag.name in ("-L", "-l"):
            wanted = (
                item for item in value.split(",") if flag.name == "-l" or not is_an_sdks(item)
            )
            self.inputs += (flag.name + item for item in wanted)
        elif not flag.name.startswith("-") or flag.name.startswith("-Wl,"):
            self.inputs.append(str(flag))
        elif re.fullmatch(r"-O\d?|-g", flag.name) or _is_for_the_host(flag):
            self.host.append(str(flag))


def _is_for_the_host(flag: Flag) -> bool:
    is_nvccs = re.fullmatch(
        r"-Werror|-Wno-deprecated-gpu.*|-Wext.*|-Wdefault.*|-maxrregcount", flag.name
    )
    return not is_nvccs and bool(_FOR_THE_HOST.fullmatch(str(flag)))


def parse_command(words: Sequence[str]) -> Command:
    command = Command(list(_expanded(parse_words(words))))
    for flag in command.flags:
        command.add(flag)
    return command
