"""A problem: a kernel with its dtype, options and sizes chosen."""

import dataclasses
import functools
import itertools
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputool.spec.dtypes import DTYPES
from gputool.spec.errors import UsageError, unknown
from gputool.spec.model import ArrayArgument, KernelSpec, ScalarArgument, describe_problem
from gputool.spec.plan import Array, Value


class OutOfRange(UsageError):
    """The sizes are well formed, but past what the kernel or an argument's type allows."""


@dataclass(frozen=True)
class Problem:
    spec: KernelSpec
    dtype: str
    options: Mapping[str, Value]
    sizes: Mapping[str, int]

    @classmethod
    def create(
        cls,
        spec: KernelSpec,
        dtype: str | None = None,
        options: Mapping[str, Value] | None = None,
        sizes: Mapping[str, int] | None = None,
    ) -> "Problem":
        """Checks what a user chose, and fills in the defaults for the rest."""
        if dtype is not None and dtype not in spec.dtypes:
            raise UsageError(f"{spec.name}: {unknown('dtype', dtype, spec.dtypes)}")
        chosen = {name: values[0] for name, values in spec.options.items()}
        for name, value in (options or {}).items():
            if name not in spec.options:
                raise UsageError(f"{spec.name}: {unknown('option', name, spec.options)}")
            choices = {str(choice): choice for choice in spec.options[name]}
            text = str(int(value) if isinstance(value, bool) else value)
            if text not in choices:
                raise UsageError(f"{spec.name}: {unknown(name, value, choices)}")
            chosen[name] = choices[text]
        extents = {name: size.default for name, size in spec.sizes.items()}
        for name, extent in (sizes or {}).items():
            if name not in spec.sizes:
                raise UsageError(f"{spec.name}: {unknown('size', name, spec.sizes)}")
            if not isinstance(extent, numbers.Integral) or not spec.sizes[name].allows(extent):
                allowed = f"a whole number {spec.sizes[name].range_text}"
                raise OutOfRange(f"{spec.name}: the size {name} must be {allowed}, not {extent}.")
            extents[name] = int(extent)
        return cls(spec, dtype or spec.dtypes[0], chosen, extents)

    def __hash__(self) -> int:
        return hash((self.spec, self.dtype, *self.options.values(), *self.sizes.values()))

    def __str__(self) -> str:
        return describe_problem(self.spec.name, self.dtype, self.options, self.shown_sizes)

    @property
    def shown_sizes(self) -> dict[str, int]:
        """The sizes, less optional ones that are at their default."""
        rules = self.spec.sizes
        return {
            name: extent
            for name, extent in self.sizes.items()
            if not (rules[name].optional and extent == rules[name].default)
        }

    @property
    def omitted_sizes(self) -> dict[str, int]:
        return {name: extent for name, extent in self.sizes.items() if name not in self.shown_sizes}

    @property
    def is_empty(self) -> bool:
        """Whether a size is 0 that the kernel is not made for. Only a call's arrays give one."""
        return any(not extent and self.spec.sizes[name].min for name, extent in self.sizes.items())

    def resized(self, sizes: Mapping[str, int]) -> "Problem":
        return dataclasses.replace(self, sizes={**self.sizes, **sizes})

    def check(self) -> None:
        """Raises OutOfRange unless the kernel is defined for these sizes."""
        for condition in self.spec.requires:
            if not condition.holds(self.names):
                raise OutOfRange(f"{condition.where}: {self} does not meet '{condition}'.")
        for array in self.spec.arrays:
            self.array(array, self.names)
            self.domain(array)
        for scalar in self.spec.scalars:
            self.scalar_values(scalar)

    @functools.cached_property
    def names(self) -> dict[str, Any]:
        names = {"real_bytes": np.dtype(self.dtype).itemsize, **self.options, **self.sizes}
        for name, expression in self.spec.derived.items():
            try:
                names[name] = expression.value(names)
            except UsageError:
                if not self.is_empty:
                    raise
                # It divides by a size that the kernel takes to be at least 1.
                names[name] = 0
        return names

    def dtype_of(self, argument: ScalarArgument | ArrayArgument) -> str:
        if argument.type == "accumulator":
            return DTYPES[self.dtype].computed_in.name
        return self.dtype if argument.type == "real" else argument.type

    def array(self, argument: ArrayArgument, names: Mapping[str, Any]) -> Array:
        shape = tuple(extent.integer(names) for extent in argument.shape)
        for extent, expression in zip(shape, argument.shape, strict=True):
            if extent < 0 or (
                extent == 0 and argument.role in ("out", "inout") and not self.is_empty
            ):
                raise OutOfRange(f"{expression.where}: '{expression}' is {extent} for {self}.")
        strides: list[int] = []
        for axis in reversed(range(len(argument.strides))):
            if (stride := argument.strides[axis].integer(names)) < 0:
                raise OutOfRange(f"{argument.strides[axis].where}: {stride} is negative.")
            # 0 stands for the stride that leaves no gap.
            strides.insert(0, stride or (shape[axis + 1] * strides[0] if strides else 1))
        return Array(argument.name, self.dtype_of(argument), shape, argument.role, tuple(strides))

    @functools.cached_property
    def aliases(self) -> dict[str, str]:
        """For each output that is written in place, the input that it is."""
        return {
            array.name: array.in_place[0]
            for array in self.spec.arrays
            if array.in_place and array.in_place[1].value(self.names)
        }

    @functools.cached_property
    def array_arguments(self) -> tuple[ArrayArgument, ...]:
        """The kernel's arrays, where an output in place and its input count as one `inout`."""
        return tuple(
            dataclasses.replace(array, role="inout")
            if array.name in self.aliases.values()
            else array
            for array in self.spec.arrays
            if array.name not in self.aliases
        )

    @functools.cached_property
    def arrays(self) -> tuple[Array, ...]:
        return tuple(self.array(argument, self.names) for argument in self.array_arguments)

    def array_named(self, name: str) -> Array:
        return next(array for array in self.arrays if array.name == name)

    def domain(self, argument: ArrayArgument) -> tuple[float, float] | None:
        if not argument.range:
            return None
        low, high = (end.value(self.names) for end in argument.range)
        if not (isinstance(low, int | float) and isinstance(high, int | float) and low <= high):
            raise OutOfRange(f"{argument.range[0].where}: [{low}, {high}] is not [low, high].")
        return low, high

    def scalar_values(self, scalar: ScalarArgument) -> list[np.generic]:
        return [
            self.convert(scalar, expression.value(self.names), expression.where)
            for expression in scalar.values
        ]

    def convert(self, scalar: ScalarArgument, value: Any, where: str) -> np.generic:
        row = DTYPES[self.dtype_of(scalar)]
        if not isinstance(value, numbers.Real) or (not row.is_float and value % 1 != 0):
            raise UsageError(f"{where}: {scalar.name} is {row.name} and cannot be {value!r}.")
        if not row.is_float and not row.info.min <= int(value) <= row.info.max:  # type: ignore[call-overload]
            raise OutOfRange(f"{where}: {scalar.name}={value} does not fit its type, {row.name}.")
        converted: np.generic = row.numpy.type(value)
        return converted

    def scalars(self, chosen: Mapping[str, float] | None = None) -> dict[str, np.generic]:
        """Each scalar's first value, or the one chosen for it."""
        values = {scalar.name: self.scalar_values(scalar)[0] for scalar in self.spec.scalars}
        return values | self.chosen_scalars(chosen or {})

    def chosen_scalars(self, chosen: Mapping[str, float]) -> dict[str, np.generic]:
        by_name = {scalar.name: scalar for scalar in self.spec.scalars}
        for name in chosen.keys() - by_name.keys():
            raise UsageError(f"{self.spec.name}: {unknown('scalar', name, by_name)}")
        return {name: self.convert(by_name[name], x, self.spec.name) for name, x in chosen.items()}

    def scalar_choices(self) -> list[dict[str, float]]:
        """Combinations of the listed scalars: all if they are few, else each value once."""
        lists = {
            scalar.name: [value.value(self.names) for value in scalar.values]
            for scalar in self.spec.scalars
            if len(scalar.values) > 1
        }
        if math.prod(map(len, lists.values())) <= 16:
            return [
                dict(zip(lists, row, strict=True)) for row in itertools.product(*lists.values())
            ]
        first = {name: values[0] for name, values in lists.items()}
        return [first] + [first | {name: v} for name, values in lists.items() for v in values[1:]]

    @property
    def elements(self) -> int:
        return max(max(array.size, array.span) for array in self.arrays)

    @property
    def flops(self) -> float | None:
        return float(self.spec.flops.value(self.names)) if self.spec.flops else None

    @property
    def bytes_moved(self) -> float | None:
        return float(self.spec.bytes.value(self.names)) if self.spec.bytes else None

    @property
    def work(self) -> float:
        """A rough count of operations, to keep test cases and time limits in proportion."""
        return max(self.elements, self.flops or math.prod(max(1, n) for n in self.sizes.values()))
