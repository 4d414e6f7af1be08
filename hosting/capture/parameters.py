"""The types of a kernel's parameters, from its mangled name and from its LLVM IR."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputool.emulator.cuda.device_code import DeviceCode
from gputool.hosting.capture.recording import Structs, Undescribable
from gputool.scaffolding.draft import python_name
from gputool.scaffolding.types import Types, number_type
from gputool.source.syntax import SyntaxTree
from gputool.spec.dtypes import DTYPES

POINTER = "pointer"
_IN_THE_IR = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{
        "i1": "bool",
        "half": "float16",
        "bfloat": "bfloat16",
        "float": "float32",
        "double": "float64",
    },
    **{"%struct.__half": "float16", "%struct.__nv_bfloat16": "bfloat16", "ptr": POINTER},
    **{'%"struct.c10::Half"': "float16", '%"struct.c10::BFloat16"': "bfloat16"},
}
_PAIRS = {"__half2": "float16", "__nv_bfloat162": "bfloat16"}
_QUALIFIER = re.compile(r"\b(const|volatile|restrict|__restrict)\b|\(anonymous namespace\)::")


class Type(NamedTuple):
    # In `kernel.yaml`.
    name: str
    # Of an array, or the lanes of a vector.
    extents: tuple[int, ...] = ()


class Parameter(NamedTuple):
    name: str
    # For a pointer, what it points to.
    type: Type
    is_pointer: bool


def split(text: str) -> list[str]:
    """At the commas that are in no brackets, and up to a closing one that has no partner."""
    parts, depth = [""], 0
    for letter in text:
        depth += (letter in "(<[{") - (letter in ")>]}")
        if depth < 0:
            break
        if letter == "," and not depth:
            parts.append("")
        else:
            parts[-1] += letter
    return [part.strip() for part in parts if part.strip()]


def entry_and_types(signature: str) -> tuple[str, list[str] | None]:
    """The types are None for an `extern "C"` kernel, whose name does not have them."""
    signature, depth = _QUALIFIER.sub("", signature).removeprefix("void "), 0
    for i, letter in enumerate(signature):
        depth += (letter == "<") - (letter == ">")
        if letter == "(" and not depth:
            return signature[:i].strip(), split(signature[i + 1 :])
    return signature, None


class TypeReader:
    def __init__(self, code: DeviceCode, source: str) -> None:
        self._code, self.structs = code, Structs()
        self._tree = SyntaxTree(Path(source).read_text("utf-8", "replace"))

    def parameters(self, symbol: str, signature: str) -> list[Parameter]:
        entry, spellings = entry_and_types(signature)
        if spellings is None:
            spellings = self._spelt_in_the_source(entry)
        declared, names = split(self._code.head_of(symbol)), self._code.parameter_names(symbol)
        if not len(declared) == len(names) == len(spellings):
            raise Undescribable("its parameters could not be read")
        names = [
            python_name(name if name.isidentifier() else f"argument{i}")
            for i, name in enumerate(names)
        ]
        return list(map(self._parameter, names, declared, spellings))

    def _spelt_in_the_source(self, entry: str) -> list[str]:
        types, kernel = Types(self._tree), self._tree.kernels().get(entry)
        return (
            [types.resolved(each.type) + "*" * each.is_pointer for each in kernel.parameters]
            if kernel
            else []
        )

    def _parameter(self, name: str, declared: str, spelling: str) -> Parameter:
        if by_value := re.search(r'byval\(("[^"]*"|[^)])*\)', declared):
            return Parameter(name, self.of_ir(by_value[0][len("byval(") : -1]), False)
        if not declared.startswith("ptr"):
            number = number_type(spelling)
            return Parameter(
                name, Type(number[0]) if number else self.of_ir(declared.split()[0]), False
            )
        target = spelling.rstrip(" ").removesuffix("*").strip()
        if "*" in target or "(" in target:
            raise Undescribable(f"{name} points to pointers, arrays or functions")
        return Parameter(name, self._of_target(target), True)

    def _of_target(self, spelling: str) -> Type:
        if spelling in _PAIRS:
            return Type(_PAIRS[spelling], (2,))
        if number := number_type(spelling):
            return Type(number[0], (number[1],) * (number[1] > 1))
        for kind in ("struct", "class"):
            for name in (f"%{kind}.{spelling}", f'%"{kind}.{spelling}"'):
                if name in self._code.types:
                    return self.of_ir(name)
        return Type("uint8")

    def of_ir(self, text: str) -> Type:
        if text in _IN_THE_IR:
            return Type(_IN_THE_IR[text])
        if array := re.fullmatch(r"[\[<](\d+) x (.*)[\]>]", text):
            inner = self.of_ir(array[2])
            return Type(inner.name, (int(array[1]), *inner.extents))
        fields = re.fullmatch(r"<?\{(.*)\}>?", self._code.types.get(text, ""))
        if not fields or not split(fields[1]):
            raise Undescribable(f"the type {text.lstrip('%')} could not be read")
        spelling = text.strip('%"').partition(".")[2]
        types = [self.of_ir(field) for field in split(fields[1])]
        names = [python_name(field.name) for field in Types(self._tree).fields(spelling)]
        if len(names) != len(types):
            names = (
                list("xyzw"[: len(types)])
                if number_type(spelling)
                else [f"field{i}" for i in range(len(types))]
            )
        name = re.sub(r"\W+", "_", spelling)
        self.structs[name] = {
            field: [each.name, *each.extents] if each.extents else each.name
            for field, each in zip(names, types, strict=True)
        }
        return Type(name)

    def dtype(self, name: str) -> np.dtype[Any]:
        if name not in self.structs:
            return np.dtype(np.uint64) if name == POINTER else DTYPES[name].numpy
        fields = [(field, *self.member(kind)) for field, kind in self.structs[name].items()]
        return np.dtype(
            [(field, self.dtype(kind), extents) for field, kind, extents in fields], align=True
        )

    @staticmethod
    def member(declared: Any) -> Type:
        return (
            Type(declared) if isinstance(declared, str) else Type(declared[0], tuple(declared[1:]))
        )

    def holds_pointers(self, name: str) -> bool:
        members = (self.member(each).name for each in self.structs.get(name, {}).values())
        return name == POINTER or any(map(self.holds_pointers, members))

    def target_of(self, struct: str, field: str) -> Type:
        """What a pointer in a struct points to. The IR does not say, so this is from the source."""
        types = Types(self._tree)
        spelling = next(
            (each.type for each in types.fields(struct) if python_name(each.name) == field), "void"
        )
        return self._of_target(types.resolved(spelling))
