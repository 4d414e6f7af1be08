"""Drafts a kernel's description from its signature."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from gputool.messages.errors import UsageError, unknown
from gputool.scaffolding.draft import Draft, Noted, guess, plain, python_name
from gputool.scaffolding.layout import Layout, role_of
from gputool.scaffolding.members import Member, Members, Route, element_of
from gputool.scaffolding.preprocessing import Source, preprocess
from gputool.scaffolding.types import MAX_DEPTH, Types, extents_of
from gputool.source.syntax import Signature, Variable
from gputool.source.templates import function_of
from gputool.spec.languages.language import Language
from gputool.spec.languages.table import languages_by_ending
from gputool.spec.schema import MAX_SIZES

# By the number of sizes, and of the grid's axes.
DEFAULT_EXTENTS, BLOCKS = (4096, 256, 64, 16), ([64, 32, 128, 256], [8, 16], [4, 8])
_NOT_SIZES = {r"(?i)off|seed|flag|mode": 0, r"(?i)inc|stride|step|^is_|^use_": 1}
_BLOCK_NAME = re.compile(r"(?i)block|wg|group|local|threads|tile|^[bt]s$")
_DYNAMIC_SHARED = re.compile(r"\bextern\s+__shared__")
# Before a name, or in a cast to a pointer.
_USED_AS_A_TYPE = re.compile(r"\b(\w++)(?=\s++[A-Za-z_]|\s*+\*\s*+\))")
_IMAGE_TYPES = {"f": "float32", "h": "float16", "i": "int32", "ui": "uint32"}


def draft_from_source(path: Path, entry: str | None, macros: Sequence[str] = ()) -> Draft:
    """`macros` are as a compiler's -D takes them."""
    readable = {ending: found for ending, found in languages_by_ending().items() if found.dialect}
    if (ending := path.suffix.lower()) not in readable:
        raise UsageError(f"{path}: {unknown('file ending', ending, [*readable, '.py', '.json'])}")
    source = preprocess(path, readable[ending], dict(map(_name_and_value, macros)))
    kernels = source.tree.kernels()
    if not kernels and source.mentions_a_kernel:
        raise UsageError(
            f"{path}: no kernel is left once its macros are expanded. If it stands behind an #if, "
            "define the macro with -D."
        )
    if entry and "<" in entry:
        raise UsageError(
            f"`entry=` takes {function_of(entry)} alone. Its arguments go in the draft."
        )
    entry = chosen_kernel(path, kernels, entry, "__kernel or __global__")
    return _Drafter(source, readable[ending], kernels[entry], kernels.values()).draft(path)


def _name_and_value(macro: str) -> tuple[str, str]:
    name, is_given, value = macro.partition("=")
    if not name.isidentifier():
        raise UsageError(f"-D takes NAME or NAME=VALUE, and '{name}' is not the name of a macro.")
    return name, value if is_given else "1"


def chosen_kernel(path: Path, kernels: Collection[str], entry: str | None, kind: str) -> str:
    if not kernels:
        raise UsageError(f"{path}: it defines no {kind} function.")
    if entry is None and len(kernels) > 1:
        raise UsageError(
            f"{path} has several kernels. Name one with `entry=`: {', '.join(kernels)}."
        )
    if (entry := entry or next(iter(kernels))) not in kernels:
        raise UsageError(f"{path}: {unknown('kernel', entry, kernels)}")
    return entry


class _Drafter:
    def __init__(
        self, source: Source, language: Language, kernel: Signature, kernels: Collection[Signature]
    ) -> None:
        self._source, self._kernel, self._kernels = source, kernel, kernels
        self._types = Types(source.tree)
        self._structs: dict[str, Any] = {}
        self._left_out = [
            f"the header {name}, which is not beside the source. Add its folder to `include`"
            for name in source.missing_headers
        ]
        generic = [parameter.name for parameter in kernel.template if parameter.type == "typename"]
        types = {parameter.type for other in kernels for parameter in other.parameters}
        types.update(_USED_AS_A_TYPE.findall(source.code))
        self._type_macros = [name for name in source.undefined if name in types]
        self._open_types = [*generic, *self._type_macros]
        self._sizes = [scalar.name for scalar in kernel.parameters if self._is_size(scalar)]
        variables = [*kernel.parameters, *source.tree.host_set_constants()]
        self._members = Members(self._types, variables if language.has_pointers_in_structs else [])
        self._body = self._members.flattened(kernel.body)
        self._add_sizes_in_structs()
        if re.search(r"\bget_image_(width|dim)\b", kernel.body):
            self._sizes[:0] = [name for name in ("width", "height") if name not in self._sizes]
        self._layout = Layout(self._body, self._sizes or ["n"])

    def _add_sizes_in_structs(self) -> None:
        """Only those that the body uses, as one struct often serves many kernels."""
        used = set(re.findall(r"\w+", self._body))
        for field in map(self._members.as_variable, self._members.values):
            is_new = field.name in used and field.name not in self._sizes
            if is_new and self._is_size(field) and len(self._sizes) < MAX_SIZES:
                self._sizes.append(field.name)

    def _is_size(self, variable: Variable) -> bool:
        name, lanes = self._types.number_type(variable.type) or ("", 0)
        is_whole = "int" in name and lanes == 1 and not (variable.is_pointer or variable.extents)
        return is_whole and not any(re.search(sign, variable.name) for sign in _NOT_SIZES)

    def draft(self, path: Path) -> Draft:
        kernel, sizes = self._kernel, self._sizes or ["n"]
        parameters, block = self._parameters()
        arguments = [self._argument(parameter, block) for parameter in kernel.parameters]
        arguments += (self._target(pointer, block) for pointer in self._members.pointers)
        arguments += map(self._symbol, self._source.tree.host_set_constants())
        self._ensure_an_output(list(map(plain, arguments)))
        template = ["float" if t.name in self._open_types else t.name for t in kernel.template]
        grid = [
            size if is_per_group else f"ceil_div({size}, {items})"
            for (size, is_per_group), items in zip(self._layout.axes, block, strict=True)
        ]
        extent = DEFAULT_EXTENTS[min(len(sizes), len(DEFAULT_EXTENTS)) - 1]
        has_shared = self._has_dynamic_shared_memory()
        keys = {
            "entry": guess(f"{kernel.name}<{', '.join(template)}>", "the template's arguments")
            if template
            else kernel.name,
            "structs": self._structs,
            "sizes": {name: guess(extent, "a size, and its default") for name in sizes},
            "parameters": parameters,
            "defines": {name: repr(value) for name, value in self._source.given_macros.items()}
            | {name: guess("'float'", "a type") for name in self._type_macros},
            "block": guess(block, "work-items in a work-group"),
            "grid": guess(grid, "work-groups"),
            "shared_memory": has_shared and guess(f"4 * {' * '.join(block)}", "its bytes"),
            "arguments": arguments,
        }
        return Draft(path, kernel.name, keys, self._left_out)

    def _ensure_an_output(self, arguments: list[dict[str, Any]]) -> None:
        arrays = [keys for keys in arguments if keys.get("role") not in (None, "local")]
        if not arrays or any(array["role"] != "in" for array in arrays):
            return
        # It is written through another name.
        fixed = [array.name for array in self._kernel.parameters if "const" in array.qualifiers]
        fixed += [
            self._members.array_name(pointer)
            for pointer in self._members.pointers
            if "const" in pointer.variable.qualifiers
        ]
        free = [array for array in arrays if array["name"] not in fixed and "symbol" not in array]
        output = (free or arrays)[-1]
        output["role"] = "out"
        if not free:
            self._left_out.append(f"an output: there is none, so {output['name']} stands as one")

    def _has_dynamic_shared_memory(self) -> bool:
        """It may be declared in a helper, or at the top of the file."""
        others = [other.body for other in self._kernels if other is not self._kernel]
        in_others = sum(len(_DYNAMIC_SHARED.findall(body)) for body in others)
        return len(_DYNAMIC_SHARED.findall(self._source.code)) > in_others

    def _parameters(self) -> tuple[dict[str, Noted], list[str]]:
        """Also those that give the block along each axis."""
        source, rank = self._source, len(self._layout.axes)
        names = [parameter.name for parameter in self._kernel.template] + source.undefined
        parameters = {
            name: guess([1], "the source does not define it. List its values")
            for name in names
            if name not in self._open_types
        }
        parameters |= {
            name: Noted([value], "the source's default. List more values to tune it")
            for name, value in source.defaults.items()
        }
        block = list(filter(_BLOCK_NAME.search, parameters))
        block = sorted(block, key=lambda name: not re.search("(?i)block|wg", name))[:rank]
        if not block:
            block = [
                next(n for n in ("BLOCK", "GROUP_ITEMS", "GROUP_ITEMS_") if n not in source.code)
            ]
        for name in set(block) - set(source.defaults):
            parameters[name] = guess(BLOCKS[rank - 1], "block sizes. The first is the default")
        return parameters, (block * rank)[:rank]

    def _type(self, variable: Variable, depth: int = 0) -> tuple[str, int]:
        """Its name in `kernel.yaml`, and its lanes."""
        if self._types.resolved(variable.type) in self._open_types:
            return "float32", 1
        if number := self._types.number_type(variable.type):
            return number
        fields = self._types.fields(variable.type)
        if (
            fields
            and depth < MAX_DEPTH
            and not any(f.is_pointer or None in extents_of(f) for f in fields)
        ):
            self._structs[variable.type] = {f.name: self._field(f, depth + 1) for f in fields}
            return variable.type, 1
        self._left_out.append(f"the type {variable.type} of {variable.name}, which stands as uint8")
        return "uint8", 1

    def _field(self, variable: Variable, depth: int) -> Any:
        name, lanes = self._type(variable, depth)
        name += f"x{lanes}" * (lanes > 1)
        return [name, *extents_of(variable)] if variable.extents else name

    def _value(self, kind: Any) -> Any:
        name, *extents = kind if isinstance(kind, list) else [kind]
        if extents:
            return [self._value([name, *extents[1:]])] * extents[0]
        if name in self._structs:
            return {field: self._value(inner) for field, inner in self._structs[name].items()}
        vector = re.fullmatch(r"(.*\d)x(\d+)", name)
        return (
            [self._value(vector[1])] * int(vector[2]) if vector else 1.5 if "float" in name else 1
        )

    def _usual_value(self, name: str, kind: Any) -> Any:
        if not re.fullmatch(r"u?int\d+", str(kind)):
            return self._value(kind)
        return next((value for sign, value in _NOT_SIZES.items() if re.search(sign, name)), 1)

    def _struct_with_pointers(self, variable: Variable) -> dict[str, Any]:
        kind, value = self._member(variable, (variable.name,))
        return {"type": kind, "value": value}

    def _member(self, variable: Variable, route: Route) -> tuple[Any, Any]:
        """The type and the value of a struct that holds pointers, or of a part of one."""
        if not (variable.is_pointer or self._types.holds_pointers(variable.type)):
            kind, name = self._field(variable, 1), python_name(variable.name)
            is_size = name in self._sizes and self._is_size(variable)
            return kind, name if is_size else self._usual_value(name, kind)
        if variable.extents:
            indices = range(extents_of(variable)[0] or 0)
            values = [self._member(element_of(variable), (*route, i))[1] for i in indices]
            element = "pointer" if variable.is_pointer else variable.type
            return [element, *extents_of(variable)], values
        if variable.is_pointer:
            return "pointer", self._members.array_name(Member(route, variable))
        fields = {
            field.name: self._member(field, (*route, field.name))
            for field in self._types.fields(variable.type)
        }
        self._structs[variable.type] = {name: kind for name, (kind, _) in fields.items()}
        return variable.type, {name: value for name, (_, value) in fields.items()}

    def _target(self, pointer: Member, block: list[str]) -> Noted:
        """The array that a pointer in a struct names."""
        array = self._argument(self._members.as_variable(pointer), block)
        return Noted(array.value | {"name": self._members.array_name(pointer)}, array.note)

    def _argument(self, variable: Variable, block: list[str]) -> Any:
        keys: dict[str, Any] = {"name": python_name(variable.name)}
        if image := re.fullmatch(r"image(\d)d\w*_t", variable.type):
            access = re.search(rf"_image(f|h|i|ui)\s*\(\s*{variable.name}\b", self._source.code)
            rank = int(image[1]) + ("array" in variable.type)
            shape: list[object] = [*(self._layout.shape_of(variable) * rank)[:rank], 4]
            role = "out" if "write_only" in variable.qualifiers else "in"
            keys |= {"type": _IMAGE_TYPES[access[1] if access else "f"], "shape": shape}
            return guess(keys | {"role": role, "image": True}, "the type and the shape")
        if variable.type == "sampler_t":
            return guess(keys | {"type": "uint32", "value": 18}, "nearest, and clamped to the edge")
        if variable in self._members.structs:
            return guess(keys | self._struct_with_pointers(variable), "the value")
        if not (variable.is_pointer or variable.extents):
            kind = self._field(variable, 0)
            if variable.name in self._sizes:
                return keys | {"type": kind, "value": variable.name}
            value = self._usual_value(variable.name, kind)
            value = [value] if isinstance(value, list) else value
            return guess(keys | {"type": kind, "value": value}, "the value")
        name, lanes = self._type(variable)
        last = [4 if lanes == 3 and "global" in variable.qualifiers else lanes] * (lanes > 1)
        if "local" in variable.qualifiers:
            keys |= {"type": name, "shape": [*block, *last], "role": "local"}
            return guess(keys, "the shape")
        shape, role = [*self._layout.shape_of(variable), *last], role_of(variable, self._body)
        is_sure = variable.qualifiers & {"const", "constant"}
        what = "the shape" if is_sure else "the shape and the role"
        return guess(keys | {"type": name, "shape": shape, "role": role}, what)

    def _symbol(self, variable: Variable) -> Noted:
        if variable in self._members.structs:
            keys = {"name": variable.name} | self._struct_with_pointers(variable)
            return guess(keys | {"symbol": True}, "the value, and that the host sets it")
        keys = {"name": variable.name, "type": self._type(variable)[0]}
        if variable.extents:
            keys_of_kind = {"shape": [extent or 1 for extent in extents_of(variable)], "role": "in"}
        else:
            keys_of_kind = {"value": self._value(keys["type"])}
        return guess(keys | keys_of_kind | {"symbol": True}, "that the host sets it")
