"""Keeps a source's local variables apart in an unoptimised build.

LLVM merges a function's variables into one array. Here each becomes an instruction of the
emulator's own instead, so that it keeps its name and its bounds, whatever points to it.
"""

import re

from gputool.emulator.cuda.intermediate import FUNCTION

_ALLOCA = re.compile(r'(?m)^  (%(?:[\w.$-]+|"[^"]*")) = alloca (.+), align \d+$')
_NAMED_TYPE = r'%(?:[\w.$-]+|"[^"]*")'
_TYPE_DEFINITION = re.compile(rf"(?m)^({_NAMED_TYPE}) = type (.*)")
_ATTRIBUTES = re.compile(r"(?m)^attributes #(\d+) = (.*)")
_NARROW_TYPES = {1: r"\bi[18]\b", 2: r"\b(i16|half|bfloat)\b"}
# Added to the number of a group of attributes, for its twin that does not ask for inlining.
_TWIN = 1_000_000


def with_separate_variables(ir: str) -> str:
    """Only in functions that have lines. Those of the emulator's own headers have none."""
    types = dict(_TYPE_DEFINITION.findall(ir))
    granules: dict[str, int] = {}

    def granule_of(kind: str) -> int:
        """The size of its narrowest member, up to a word."""
        if kind not in granules:
            text = types.get(kind, kind)
            inner = (granule_of(name) for name in re.findall(_NAMED_TYPE, text) if name in types)
            bare = re.sub(_NAMED_TYPE, "", text)
            narrow = (size for size, pattern in _NARROW_TYPES.items() if re.search(pattern, bare))
            granules[kind] = min([4, *inner, *narrow])
        return granules[kind]

    def declaration(alloca: re.Match[str]) -> str:
        register, kind = alloca.groups()
        # The size of a variable-length array follows its type.
        if re.search(r", i\d+ %", kind):
            return alloca[0]
        name = re.sub(r"[^\w.]", "", register.removesuffix(".addr")) or "no.name"
        instruction = f"gputool_local $0, {name}, $1, {granule_of(kind)};"
        size = f"i64 ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)"
        return f'  {register} = call ptr asm sideeffect "{instruction}", "=l,l"({size})'

    def rewritten(function: re.Match[str]) -> str:
        head, _, body = function[0].partition("\n")
        if "!dbg" not in head:
            return function[0]
        if any(kind[0] in "[%{<" for _, kind in _ALLOCA.findall(body)):
            # The emulator inlines it, and uses its variables' room again once it has returned.
            head = re.sub(r" #(\d+)", lambda group: f" #{int(group[1]) + _TWIN}", head)
        return f"{head}\n{_ALLOCA.sub(declaration, body)}"

    twins = (
        f"attributes #{int(number) + _TWIN} = {listed.replace('alwaysinline', 'noinline')}\n"
        for number, listed in _ATTRIBUTES.findall(ir)
    )
    return FUNCTION.sub(rewritten, ir) + "".join(twins)
