"""Drafts a kernel's description from a T1 file, the input format of Kernel Tuner and KTT."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from gputool.messages.errors import UsageError, unknown
from gputool.scaffolding.draft import Draft, Noted, guess, python_name
from gputool.scaffolding.layout import role_of
from gputool.scaffolding.preprocessing import preprocess
from gputool.scaffolding.t1_expressions import Translator, values_of
from gputool.scaffolding.types import number_type
from gputool.source.syntax import Signature, Variable
from gputool.source.templates import function_of
from gputool.spec.documents import read_json, validate
from gputool.spec.dtypes import DTYPES
from gputool.spec.languages.c_family import OPENCL
from gputool.spec.languages.table import LANGUAGES
from gputool.spec.plan import Memory, Value
from gputool.spec.schema import Entry, Name, OneOrMore

_ROLES = {"ReadOnly": "in", "WriteOnly": "out", "ReadWrite": "inout"}
_LANGUAGES = ("opencl", "cuda", "hip")
# They do not bear on what is computed or tuned.
_IMMATERIAL = {"General", "BenchmarkName", "Profiling", "$schema"}


class _Section(BaseModel):
    model_config = ConfigDict(extra="allow")


class _Parameter(_Section):
    Name: Name
    Values: Any
    Default: Any = None


class _Condition(_Section):
    Expression: str


class _Space(_Section):
    TuningParameters: list[_Parameter] = Field(max_length=64)
    Conditions: list[_Condition] = []


class _Argument(_Section):
    Name: str = ""
    Type: str
    MemoryType: str = "Vector"
    MemType: str = ""
    AccessType: str = ""
    Output: bool = False
    Size: int | str = 1
    FillType: str = "Random"
    FillValue: int | float = 0


class _Kernel(_Section):
    Language: str
    KernelName: Entry
    KernelFile: str
    CompilerOptions: list[str] = []
    GlobalSizeType: str = ""
    GlobalSize: dict[str, int | str] = {}
    LocalSize: dict[str, int | str]
    ProblemSize: OneOrMore[int] = Field(default=[], max_length=3)
    GridDivX: list[str] = []
    GridDivY: list[str] = []
    GridDivZ: list[str] = []
    SharedMemory: int | str | None = 0
    Arguments: list[_Argument] = []


class _File(_Section):
    ConfigurationSpace: _Space
    KernelSpecification: _Kernel


def draft_from_t1(path: Path, entry: str | None) -> Draft:
    return _Importer(
        path, validate(_File, read_json(path, "Correct it there."), path), entry
    ).draft()


class _Importer:
    def __init__(self, path: Path, file: _File, entry: str | None) -> None:
        self._file, self._kernel = file, (kernel := file.KernelSpecification)
        self._entry = entry or kernel.KernelName
        if kernel.Language.lower() not in _LANGUAGES:
            problem = unknown("language", kernel.Language, _LANGUAGES)
            raise UsageError(f"{path}: KernelSpecification.Language: {problem}")
        self._language = LANGUAGES[kernel.Language.lower()]
        self._left_out = [
            key
            for section in (file, kernel)
            for key, value in (section.model_extra or {}).items()
            if value and key not in _IMMATERIAL
        ]
        # Kernel Tuner looks in these.
        places = [
            folder / kernel.KernelFile for folder in (path.parent, path.parent / "..", Path())
        ]
        self._source = next((place for place in places if place.is_file()), places[0])
        self._signatures: dict[str, Signature] = {}
        self._parameters: dict[str, list[Value]] = {}
        with self._or_left_out("the signature in KernelFile"):
            self._signatures = preprocess(self._source, self._language, {}).tree.kernels()
        for parameter in file.ConfigurationSpace.TuningParameters:
            values = [parameter.Default if isinstance(parameter.Default, int | float | str) else 1]
            with self._or_left_out(f"the values of {parameter.Name}, {str(parameter.Values)[:80]}"):
                values = values_of(str(parameter.Values))
            default = str(
                int(parameter.Default) if isinstance(parameter.Default, bool) else parameter.Default
            )
            self._parameters[parameter.Name] = sorted(
                values, key=lambda value: str(value) != default
            )
        self._sizes = dict(zip(("size_x", "size_y", "size_z"), kernel.ProblemSize, strict=False))
        self._translate = Translator(self._parameters, self._sizes)

    @contextlib.contextmanager
    def _or_left_out(self, what: str) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self._left_out.append(f"{what}: {error}")

    def _expression(self, source: object, what: str) -> Value:
        with self._or_left_out(f"{what}, {str(source)[:80]}, which stands as 1"):
            return self._translate(source)
        return 1

    def draft(self) -> Draft:
        kernel, constraints = self._kernel, []
        for condition in self._file.ConfigurationSpace.Conditions:
            with self._or_left_out(f"the condition {condition.Expression[:80]}"):
                constraints.append(self._translate(condition.Expression))
        block = [self._expression(kernel.LocalSize.get(axis, 1), "LocalSize") for axis in "XYZ"]
        grid = [self._groups(axis, items) for axis, items in enumerate(block)]
        rank = max((axis + 1 for axis in range(3) if {block[axis], grid[axis]} != {1}), default=1)
        fixed = "fixed. Drop min and max if the kernel takes other sizes"
        keys = {
            "language": self._language.name,
            "entry": self._entry,
            "flags": kernel.CompilerOptions,
            "sizes": {
                name: guess({"default": n, "min": n, "max": n}, fixed)
                for name, n in self._sizes.items()
            },
            "parameters": self._parameters,
            "constraints": constraints,
            "block": Noted(block[:rank], "work-items in a work-group"),
            "grid": Noted(grid[:rank], "work-groups"),
            "shared_memory": self._expression(kernel.SharedMemory or 0, "SharedMemory"),
            "arguments": list(self._arguments()),
        }
        function = function_of(self._entry)
        if not function.isidentifier():
            raise UsageError(f"`entry=`: '{self._entry}' is not the name of a kernel.")
        return Draft(self._source, function, keys, self._left_out)

    def _groups(self, axis: int, items: Value) -> Value:
        kernel, letter = self._kernel, "XYZ"[axis]
        if axis < len(self._sizes):
            listed = getattr(kernel, f"GridDiv{letter}")
            divisors = [self._expression(divisor, f"GridDiv{letter}") for divisor in listed] or [
                items
            ]
            product = " * ".join(
                d if (d := str(divisor)).isidentifier() else f"({d})" for divisor in divisors
            )
            return f"ceil_div({list(self._sizes)[axis]}, {product})"
        whole = self._expression(
            1 if self._sizes else kernel.GlobalSize.get(letter, 1), "GlobalSize"
        )
        # T1 names the unit of a global size after the language that counts in it.
        counts_items = (kernel.GlobalSizeType.lower() or self._language.name) == OPENCL.name
        return f"ceil_div({whole}, {items})" if counts_items and whole != 1 else whole

    def _arguments(self) -> Iterator[Any]:
        signature = self._signatures.get(function_of(self._entry))
        unmatched = list(signature.parameters) if signature else []
        listed = self._kernel.Arguments
        # Kernel Tuner also passes an array that it copies into constant memory.
        passes_all = len(unmatched) == sum(argument.MemoryType != "Symbol" for argument in listed)
        for i, argument in enumerate(listed):
            is_constant = argument.MemType == "Constant" and self._language.has(Memory.SYMBOL)
            is_symbol = argument.MemoryType == "Symbol" or is_constant
            is_passed = not is_symbol or (is_constant and passes_all)
            declared = unmatched.pop(0) if is_passed and unmatched else None
            name = (
                argument.Name
                if argument.Name.isidentifier()
                else declared.name
                if declared
                else f"a{i}"
            )
            keys = self._argument(argument, name, declared, signature.body if signature else "")
            if is_passed and is_symbol:
                other = declared.name if declared and declared.name != name else f"{name}_pointer"
                yield guess(keys | {"name": other}, f"that the kernel reads {name}, and not this")
            if is_symbol:
                yield keys | {"name": name, "symbol": True}
            else:
                is_sure = (
                    "role" not in keys or argument.AccessType in _ROLES or keys["role"] == "local"
                )
                yield keys if is_sure else guess(keys, "the role")

    def _argument(
        self, argument: _Argument, name: str, declared: Variable | None, body: str
    ) -> dict[str, Any]:
        number = (argument.Type, 1) if argument.Type in DTYPES else number_type(argument.Type)
        if not number:
            self._left_out.append(f"the type {argument.Type} of {name}, which stands as uint8")
        kind, lanes = number or ("uint8", 1)
        keys: dict[str, Any] = {"name": python_name(name), "type": kind}
        if argument.MemoryType == "Scalar":
            value = [[argument.FillValue] * lanes] if lanes > 1 else argument.FillValue
            return keys | {"type": kind + f"x{lanes}" * (lanes > 1), "value": value}
        size = re.sub(r"\s+", " ", str(argument.Size))
        keys["shape"] = [self._expression(size, f"the Size of {name}"), *[lanes] * (lanes > 1)]
        seen = role_of(declared, body) if declared else "in"
        usual = "out" if argument.Output and seen == "in" else seen
        keys["role"] = (
            "local" if argument.MemoryType == "Local" else _ROLES.get(argument.AccessType, usual)
        )
        if keys["role"] in ("in", "inout") and argument.FillType == "Constant":
            keys["range"] = [argument.FillValue, argument.FillValue]
        elif keys["role"] in ("in", "inout") and argument.FillType != "Random":
            self._left_out.append(
                f"the FillType {argument.FillType} of {name}, which gets random values"
            )
        return keys
