"""The keys of `kernel.yaml` and their types. docs/kernel-yaml.md says what each means."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    model_validator,
)

from gputool.emulator.tensor_maps import MAX_AXES
from gputool.messages.errors import unknown
from gputool.source.files import SourceText
from gputool.spec.dtypes import DTYPES
from gputool.spec.expressions import QUOTE_IT
from gputool.spec.languages.table import check_language_name
from gputool.spec.plan import Value
from gputool.spec.tensor_maps import TENSOR_MAP_TYPE

MAX_VALUES, MAX_SIZES = 4096, 24
GENERIC_TYPES = ("real", "accumulator")
Item = TypeVar("Item")


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"'{name}' is not a name. Use letters, digits and underscores.")
    return name


def _value(value: Any) -> Value:
    if not isinstance(value, int | float | str):
        raise ValueError(f"expected a number or text, not {str(value)[:60]!r}.")
    return int(value) if isinstance(value, bool) else value


def _choices(values: list[Value]) -> list[Value]:
    if not 1 <= len(values) <= MAX_VALUES:
        raise ValueError(f"list between 1 and {MAX_VALUES} values.")
    for value in values:
        if isinstance(value, str) and not value.isprintable():
            raise ValueError(f"{value!r} must be printable text on one line.")
        if isinstance(value, str) and re.fullmatch(r"\d+([,; ]+\d+)+", value):
            raise ValueError(f"'{value}' is one piece of text. Write a list, as in [32, 64].")
    # A quoted number is a number to the compiler, so it is one to expressions too.
    numbers = (int(v) if isinstance(v, str) and re.fullmatch(r"-?\d+", v) else v for v in values)
    return list(dict.fromkeys(numbers))


def _float_type(name: str) -> str:
    if name not in (floats := [row.name for row in DTYPES.values() if row.is_float] + ["real"]):
        raise ValueError(unknown("float type", name, floats))
    return name


def _spliced(items: Any) -> Any:
    if not isinstance(items, list):
        return items
    return [name for item in items for name in (item if isinstance(item, list) else [item])]


def _function(target: Any) -> Any:
    if not (isinstance(target, str) or callable(target)):
        raise ValueError(f"write {str(target)[:60]!r} as FILE:FUNCTION, like reference.py:add.")
    return target


def _tree(value: Any) -> Any:
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if isinstance(value, dict):
        for key in value:
            if ")" in str(key):
                raise ValueError(f"'{key}' is the end of an expression. {QUOTE_IT}")
        return {key: _tree(item) for key, item in value.items()}
    return [_tree(item) for item in value] if isinstance(value, list) else _value(value)


def _field(declared: list[Any]) -> list[Any]:
    name, *extents = declared or [None]
    if not isinstance(name, str) or not all(type(n) is int and n > 0 for n in extents):
        raise ValueError("write a type, or a type and its length, as in [uint8, 16].")
    return declared


def _entry(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(::\w+)*( *<[\w ,:<>()*/%+-]*>)?", text, re.ASCII):
        raise ValueError(f"'{text}' is not a name, or a template such as \"sum<float, BLOCK>\".")
    return text


def _passed(item: Any) -> str:
    """An argument's name, or a number as text."""
    if isinstance(item, int | float) and abs(item) < 2**63:
        return str(_value(item))
    return str(int(item)) if re.fullmatch(r"-?\d{1,18}", item := str(item)) else _identifier(item)


def _image(value: Any) -> Any:
    if not isinstance(value, bool) and value != "normalized":
        raise ValueError("write true, or normalized for integers that read_imagef scales.")
    return value


def _source(value: Any) -> Any:
    files = value if isinstance(value, list) else [value]
    if not (isinstance(value, SourceText) or (files and all(isinstance(f, str) for f in files))):
        raise ValueError("name a file, or list several.")
    return value


Function = Annotated[str | Callable[..., Any], PlainValidator(_function)]
Name = Annotated[str, AfterValidator(_identifier)]
Label = Annotated[str, Field(min_length=1, max_length=100, coerce_numbers_to_str=True)]
Formula = Annotated[Value, PlainValidator(_value)]
Entry = Annotated[str, AfterValidator(_entry)]
Tree = Annotated[Any, PlainValidator(_tree)]
OneOrMore = Annotated[list[Item], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
Choices = Annotated[OneOrMore[Formula], AfterValidator(_choices)]
Struct = Annotated[
    dict[Name, Annotated[OneOrMore[Any], AfterValidator(_field)]], Field(min_length=1)
]
Passed = Annotated[str, PlainValidator(_passed)]
Geometry = Annotated[OneOrMore[Formula], Field(min_length=1, max_length=3)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if ")" in str(key):
                raise ValueError(f"'{key}' is the end of an expression. {QUOTE_IT}")
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        # A key with nothing after it, as when its lines are commented out, is an absent key.
        return {key: value for key, value in data.items() if value is not None}


class Size(Section):
    default: int
    min: int = Field(default=1, ge=0)
    max: int | None = None
    verify_up_to: int | None = Field(default=None, ge=0)
    optional: bool = False
    required: bool = False

    @model_validator(mode="before")
    @classmethod
    def _bare_number(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"default": data}

    @model_validator(mode="after")
    def _default_in_range(self) -> "Size":
        if not self.allows(self.default):
            raise ValueError(f"{self.default} is out of range: it must be {self.range_text}.")
        return self

    def allows(self, value: int) -> bool:
        return self.min <= value <= (2**63 - 1 if self.max is None else self.max)

    @property
    def range_text(self) -> str:
        return f"from {self.min} to {'2**63 - 1' if self.max is None else self.max}"


class Option(Section):
    values: Choices
    optional: bool = False

    @model_validator(mode="before")
    @classmethod
    def _bare_values(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"values": data}


class InPlace(Section):
    of: Name
    when: Formula


class Typed(Section):
    """An argument or a variant's scalar. Only a tensor map has the last three keys."""

    name: Name
    type: str
    array: Name | None = None
    box: Annotated[OneOrMore[Formula], Field(min_length=1, max_length=MAX_AXES)] | None = None
    swizzle: Formula = 0

    @property
    def is_tensor_map(self) -> bool:
        return self.type == TENSOR_MAP_TYPE

    @model_validator(mode="after")
    def _keys_of_a_tensor_map(self) -> "Typed":
        given, own = self.model_fields_set - {"name", "type"}, {"array", "box", "swizzle"}
        if not self.is_tensor_map and given & own:
            raise ValueError(f"`{min(given & own)}` is for the type {TENSOR_MAP_TYPE}. Remove it.")
        if self.is_tensor_map and not {"array", "box"} <= given <= own:
            raise ValueError(
                "a tensor map has an `array`, a `box`, and at most a `swizzle` besides."
            )
        return self


class Argument(Typed):
    value: Annotated[OneOrMore[Tree], Field(min_length=1)] | None = None
    shape: OneOrMore[Formula] | None = None
    role: Literal["in", "out", "inout", "local"] | None = None
    range: tuple[Formula, Formula] | None = None
    strides: OneOrMore[Formula] | None = None
    in_place: InPlace | None = None
    optional: bool = False
    symbol: bool = False
    image: Annotated[bool | str, PlainValidator(_image)] = False
    unordered: bool = False

    @model_validator(mode="after")
    def _scalar_or_array(self) -> "Argument":
        if self.is_tensor_map:
            return self
        if (self.value is None) == (self.shape is None):
            raise ValueError("give either `value` (a scalar) or `shape` and `role` (an array).")
        if self.shape is not None and self.role is None:
            raise ValueError("an array needs a `role`: in, out, inout or local.")
        if self.value is not None and (self.range or self.role not in (None, "in")):
            raise ValueError("`role` and `range` are for arrays. List a scalar's values instead.")
        if self.strides and (self.role != "in" or len(self.strides) != len(self.shape or ())):
            raise ValueError(
                "`strides` is for an array with the role in, and has one for each axis."
            )
        if self.in_place and self.role != "out":
            raise ValueError("`in_place` is for an array with the role out.")
        if self.unordered and (self.role not in ("out", "inout") or not self.shape):
            raise ValueError("`unordered` is for an output with an axis to sort. Remove it.")
        if self.role == "local" and (self.range or self.optional or self.symbol or self.image):
            raise ValueError("a local array has only a `name`, a `type` and a `shape`.")
        if self.image and not 1 <= len(self.shape or ()) <= 4:
            raise ValueError("`image` is for an array with a shape such as [h, w] or [h, w, 4].")
        layouts = [key for key in ("image", "symbol", "strides", "in_place") if getattr(self, key)]
        if len(layouts) > 1:
            raise ValueError(f"`{layouts[0]}` and `{layouts[1]}` exclude each other. Remove one.")
        return self


class Scratch(Section):
    name: Name
    type: str
    shape: OneOrMore[Formula]
    initial: Formula | None = None


class Scalar(Typed):
    value: Tree = None

    @model_validator(mode="after")
    def _has_a_value(self) -> "Scalar":
        if self.value is None and not self.is_tensor_map:
            raise ValueError("a scalar needs a `value`. Add it.")
        return self


class LaunchSection(Section):
    entry: Entry | None = None
    block: Geometry | None = None
    grid: Geometry | None = None
    shared_memory: Formula = 0
    cooperative: bool | None = None
    cluster: Geometry | None = None
    # Inner lists are spliced in, so that launches can share a YAML anchor.
    arguments: Annotated[list[Passed], BeforeValidator(_spliced)] | None = None
    when: Formula = 1
    defines: dict[Name, Formula] = {}


def _architecture(name: str) -> str:
    if not re.fullmatch(r"sm_\d{2,3}[af]?", name):
        raise ValueError(f"'{name}' is no architecture. Write it as sm_90.")
    return name


class Tolerance(Section):
    relative: float = Field(default=0, ge=0, allow_inf_nan=False)
    absolute: float = Field(default=0, ge=0, allow_inf_nan=False)
    normwise: bool = False
    accumulator: Annotated[str, AfterValidator(_float_type)] | None = None
    tf32: bool = False
    reason: str = ""


class Allowed(Section):
    finding: Literal[
        "race",
        "out_of_bounds",
        "uninitialised",
        "divergent_barrier",
        "shuffle_mask",
        "missing_wait",
        "missing_fence",
        "absent_block",
        "fragile_work",
    ]
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    file: str | None = None
    line: int | None = Field(default=None, ge=1)


class Baseline(Section):
    name: Label
    backend: OneOrMore[str]
    function: Function
    slow: bool = False


class Implementation(Section):
    """The keys of a variant. At the top level they are the defaults for every variant."""

    name: Label
    description: str = ""
    extends: str | None = None
    source: Annotated[str | list[str], PlainValidator(_source)] | None = None
    language: Annotated[str, AfterValidator(check_language_name)] | None = None
    suits: OneOrMore[Literal["cpu", "gpu"]] = ["cpu", "gpu"]
    parameters: dict[Name, Choices] = Field(default={}, max_length=64)
    constraints: OneOrMore[Formula] = []
    derived: dict[Name, Formula] = {}
    requires: OneOrMore[Formula] = []
    defines: dict[Name, Formula] = {}
    flags: OneOrMore[str] = []
    arch: Annotated[str, AfterValidator(_architecture)] | None = None
    scratch: list[Scratch] = []
    scalars: list[Scalar] = []
    entry: Entry | None = None
    block: Geometry | None = None
    grid: Geometry | None = None
    shared_memory: Formula = 0
    cooperative: bool | None = None
    cluster: Geometry | None = None
    launches: list[LaunchSection] = []
    tolerance: Tolerance | None = None
    finite_only: bool = False
    allow: OneOrMore[Allowed] = []


class Kernel(Implementation):
    dtypes: OneOrMore[str] = []
    structs: dict[Name, Struct] = {}
    sizes: dict[Name, Size] = Field(default={}, max_length=MAX_SIZES)
    options: dict[Name, Option] = {}
    include: OneOrMore[str] = []
    arguments: list[Argument]
    any_shape: bool = False
    fills_outputs: bool = False
    any_alignment: bool = False
    reference: Function | None = None
    check: Function | None = None
    inputs: Function | None = None
    error_scale: Function | None = None
    precondition: Function | None = None
    depth: Formula | None = None
    flops: Formula | None = None
    bytes: Formula | None = None
    baselines: list[Baseline] = []
    variants: list[Implementation] = []
