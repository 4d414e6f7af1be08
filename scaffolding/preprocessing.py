"""Expands a source's macros, and finds those that it expects from outside."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gputool.messages.errors import UsageError
from gputool.source.declarations import without_host_functions
from gputool.source.macros import MOST_TOKENS, TooManyTokens, expand_macros
from gputool.source.masking import code_and_directives
from gputool.source.syntax import SyntaxTree
from gputool.spec.languages.language import Language

_DEFAULT = re.compile(
    r"#\s*if(?:ndef\s+|\s*!\s*defined[\s(]+)(\w+)\)?\s*#\s*define\s+\1[ \t]+\(?(\d+)\)?[ \t]*$",
    re.MULTILINE,
)
_BUILT_IN = re.compile(
    r"_.*|(CLK?|FLT|DBL|HALF|M|FP|CUDA|CUDART|HIP|CU|cl)_.*|U?(S?CHAR|SHRT|INT\d*|L?LONG|SIZE)_M..|"
    r"CHAR_BIT|INFINITY|NAN|NULL|MAXFLOAT|HUGE_VALF?|\w+_t|memory_\w+|\w+_cast|"
    r"atomic_\w+|thread_\w+|nv_bfloat162?|cooperative_groups"
)
# Capitals, a name in Kernel Tuner's manner, or a type in OpenCV's.
_LIKE_A_MACRO = re.compile(r"[A-Z][A-Z0-9_]*|[a-z]\w*_\w+|[a-z]+T\d?")
_KERNEL = re.compile(r"\b(__global__|__kernel)\b")
_QUOTED_INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*"(.+?)"')
# Neither a member nor a function.
_PLAIN_NAME = re.compile(r"(?<![\w.:])(?<!->)[A-Za-z_]\w*\b(?!\s*(?:\(|::))", re.ASCII)


@dataclass(frozen=True)
class Source:
    # With no comments, text or directives.
    code: str
    tree: SyntaxTree
    # Macros that it uses, and does not define.
    undefined: list[str]
    # Macros that it defines unless they are given, each with its value.
    defaults: dict[str, int]
    # The user's headers that are not beside it.
    missing_headers: list[str]
    # Those that the user gave, each with its value.
    given_macros: Mapping[str, str]
    # Before any `#if` is applied.
    mentions_a_kernel: bool


def preprocess(path: Path, language: Language, macros: Mapping[str, str]) -> Source:
    assert language.dialect
    pasted = language.dialect.paste([path], [])
    text = code_and_directives(pasted)
    try:
        given = (f"{name} {value}" for name, value in macros.items())
        code, compared = expand_macros(text, [*language.predefined_macros, *given])
    except TooManyTokens:
        raise UsageError(
            f"{path}: with its headers and macros it has over {MOST_TOKENS:,} tokens, which is too "
            "many to draft from. Copy the kernel's signature into a file, and draft from that."
        ) from None
    if language.has_templates:
        code = without_host_functions(code)
    tree = SyntaxTree(code, language.dialect.qualifiers)
    used = filter(_LIKE_A_MACRO.fullmatch, _PLAIN_NAME.findall(code))
    known = tree.declared_names().union(language.dialect.qualifiers)
    undefined = [
        name
        for name in dict.fromkeys([*used, *compared])
        if name not in known and not _BUILT_IN.fullmatch(name)
    ]
    defaults = {name: int(value) for name, value in _DEFAULT.findall(text) if name not in macros}
    missing = list(dict.fromkeys(_QUOTED_INCLUDE.findall(pasted)))
    return Source(code, tree, undefined, defaults, missing, macros, bool(_KERNEL.search(text)))
