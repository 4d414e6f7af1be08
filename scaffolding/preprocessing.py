"""Expands a source's macros, and finds those that it expects from outside."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pcpp

from gputool.source.declarations import declarations_in
from gputool.source.masking import code_and_directives
from gputool.spec.languages.language import Language

_DEFAULT = re.compile(
    r"#\s*if(?:ndef\s+|\s*!\s*defined[\s(]+)(\w+)\)?\s*#\s*define\s+\1[ \t]+\(?(\d+)\)?[ \t]*$",
    re.MULTILINE,
)
_BUILT_IN = re.compile(
    r"_.*|(CLK?|FLT|DBL|HALF|M|FP|CUDA|CUDART|HIP|CU|cl)_.*|U?(S?CHAR|SHRT|INT\d*|L?LONG|SIZE)_M..|"
    r"CHAR_BIT|INFINITY|NAN|NULL|MAXFLOAT|HUGE_VALF?|\w+_t|memory_\w+|\w+_cast|"
    r"(read|write)_(only|write)|atomic_\w+|thread_\w+|cooperative_groups"
)
# Capitals, a name in Kernel Tuner's manner, or a type in OpenCV's.
_LIKE_A_MACRO = re.compile(r"[A-Z][A-Z0-9_]*|[a-z]\w*_\w+|[a-z]+T\d?")
_FUNCTION_HEAD = re.compile(r"\b(?!(?:if|for|while|switch)\b)\w+\s*\(([^(){};]*)\)\s*{")


@dataclass(frozen=True)
class Source:
    # With no comments, text or directives.
    code: str
    # Macros that it uses, and does not define.
    undefined: list[str]
    # Macros that it defines unless they are given, each with its value.
    defaults: dict[str, int]


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.line_directive = None
        self.compared: list[str] = []

    def on_error(self, *_: object) -> None:
        """The compiler will say it better."""

    def on_directive_handle(self, directive: Any, *_: object) -> bool:
        if not re.fullmatch("define|undef|if|ifn?def|elif|else|endif", directive.value):
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)
        return True

    def on_unknown_macro_in_expr(self, name: str) -> int:
        self.compared.append(name)
        return 0


def preprocess(path: Path, language: Language) -> Source:
    assert language.dialect
    text = code_and_directives(language.dialect.paste([path], []))
    preprocessor, expanded = _Preprocessor(), io.StringIO()
    for macro in language.predefined_macros:
        preprocessor.define(macro)
    preprocessor.parse(re.sub(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+unroll(.*)", r"(\1);", text))
    preprocessor.write(expanded)
    code = expanded.getvalue()
    code = _without_host_functions(code) if language.has_templates else code
    # Neither a member nor a function.
    used = re.findall(r"(?<![\w.:])(?<!->)[A-Za-z_]\w*\b(?!\s*(?:\(|::))", code, re.ASCII)
    names = dict.fromkeys([*filter(_LIKE_A_MACRO.fullmatch, used), *preprocessor.compared])
    return Source(
        code,
        [name for name in names if not (_BUILT_IN.fullmatch(name) or _is_declared(name, code))],
        {name: int(value) for name, value in _DEFAULT.findall(text)},
    )


def _without_host_functions(code: str) -> str:
    marked = f'\n# 1 "source"\n{code}'
    for one in sorted(declarations_in(marked), key=lambda one: -one.start):
        is_host = one.body and not re.search(
            r"__device__|__global__|constexpr", marked[one.start : one.body]
        )
        if is_host and not one.is_device:
            marked = f"{marked[: one.start]}{' ' * (one.end - one.start)}{marked[one.end :]}"
    return marked[len(marked) - len(code) :]


def _is_declared(name: str, code: str) -> bool:
    more = r"(,\s*\w+\s*)*"
    signs = (
        # After its type, or as a pointer.
        rf"\b(?!(?:return|case|else|do)\b)[A-Za-z_]\w*\s+{name}\s*[,;=)\[>{{:]",
        rf"\b(float|double|half|void|u?(int|char|short|long))\d*\s*[*&]+\s*{name}\b",
        rf"\b(u?int|float|double|long|size_t)\s+\w+\s*{more},\s*{name}\s*{more};",
        # After a template's arguments, where a statement starts; or a function, passed by name.
        rf"(^|[;{{}}])\s*[\w:\s]+<[^;{{}}=?]*>\s*{name}\s*;",
        rf"\b(?!(?:return|else)\b)[A-Za-z_]\w*[\s*&]+{name}\s*\([^;{{}}]*\)\s*{{",
        # Assigned to, indexed, or named after a struct or in an enum.
        rf"\b{name}\s*(\[|\.[A-Za-z_]|->|=(?!=))|}}\s*{name}\s*;",
        rf"\benum\b[^{{;]*{{[^}}]*\b{name}\b",
    )
    is_parameter = (re.search(rf"[*&]\s*{name}\s*(,|$)", x) for x in _FUNCTION_HEAD.findall(code))
    return re.search("|".join(signs), code) is not None or any(is_parameter)
