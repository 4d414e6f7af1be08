"""A problem: a kernel with its dtype, options and sizes chosen."""

import dataclasses
import functools
import itertools
import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputool.messages.errors import OutOfRange, UsageError, unknown
from gputool.spec import scalars as by_value
from gputool.spec.dtypes import DTYPES
from gputool.spec.model import ArrayArgument, KernelSpec, ScalarArgument, describe_problem
from gputool.spec.plan import Array, Value


@dataclass(frozen=True, eq=False)
class Given:
    """A user's own arrays, which take the place of generated ones at their sizes."""

    arrays: Mapping[str, NDArray[Any]]
    # How each is named on a command line.
    files: Mapping[str, str]
    digest: str


@dataclass(frozen=True)
class Problem:
    spec: KernelSpec
    dtype: str
    # Less the optional ones that have their first value.
    options: Mapping[str, Value]
    sizes: Mapping[str, int]
    # The values of `spec.shaping`.
    parameters: Mapping[str, Value]
    given: Given | None = None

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
        for name in spec.optional_options:
            if chosen[name] == spec.options[name][0]:
                del chosen[name]
        extents = {name: size.default for name, size in spec.sizes.items()}
        for name, extent in (sizes or {}).items():
            if name not in spec.sizes:
                raise UsageError(f"{spec.name}: {unknown('size', name, spec.sizes)}")
            if not isinstance(extent, numbers.Integral) or not spec.sizes[name].allows(extent):
                allowed = f"a whole number {spec.sizes[name].range_text}"
                raise OutOfRange(f"{spec.name}: the size {name} must be {allowed}, not {extent}.")
            extents[name] = int(extent)
        return cls(spec, dtype or spec.dtypes[0], chosen, extents, spec.shaping)

    def __hash__(self) -> int:
        values = (*self.options.values(), *self.sizes.values(), *self.parameters.values())
        return hash((self.spec, self.dtype, *values))

    def __str__(self) -> str:
        return describe_problem(self.spec.name, self.dtype, self.options, self.shown_sizes)

    @property
    def all_options(self) -> dict[str, Value]:
        return {name: values[0] for name, values in self.spec.options.items()} | dict(self.options)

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
        sizes = {**self.sizes, **sizes}
        given = self.given if sizes == self.sizes else None
        return dataclasses.replace(self, sizes=sizes, given=given)

    def under(self, parameters: Mapping[str, Value]) -> "Problem":
        """As a configuration with these parameters computes it."""
        values = {name: parameters.get(name, value) for name, value in self.parameters.items()}
        return self if values == self.parameters else dataclasses.replace(self, parameters=values)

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
        names = {"real_bytes": DTYPES[self.dtype].itemsize, **self.all_options, **self.sizes}
        names |= self.parameters
        for name, expression in self.spec.derived.items():
            try:
                names[name] = expression.value(names)
            except UsageError:
                if not self.is_empty:
                    raise
                # It divides by a size that the kernel takes to be at least 1.
                names[name] = 0
        return names

    def dtype_of(self, argument: ScalarArgument | ArrayArgument) -> np.dtype[Any]:
        if not isinstance(argument.type, str):
            return argument.type
        real = DTYPES[self.dtype]
        return (real if argument.type == "real" else real.computed_in).numpy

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
        name, dtype, initial = argument.name, self.dtype_of(argument), None
        if first := argument.initial:
            initial = bytes(dtype.itemsize)
            if value := first.value(names):
                initial = by_value.packed(value, dtype, name, first.where).tobytes()
        return Array(name, dtype, shape, argument.role, tuple(strides), argument.unordered, initial)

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
        unordered = {self.aliases.get(a.name) for a in self.spec.arrays if a.unordered}
        return tuple(
            dataclasses.replace(array, role="inout", unordered=array.name in unordered)
            if array.name in self.aliases.values()
            else array
            for array in self.spec.arrays
            if array.name not in self.aliases
        )

    @functools.cached_property
    def arrays(self) -> tuple[Array, ...]:
        return tuple(self.array(argument, self.names) for argument in self.array_arguments)

    @functools.cached_property
    def outputs(self) -> tuple[Array, ...]:
        return tuple(array for array in self.arrays if array.role != "in")

    @functools.cached_property
    def output_fields(self) -> dict[str, Array]:
        return {field.name: field for array in self.outputs for field in array.fields}

    def domain(self, argument: ArrayArgument) -> tuple[float, float] | None:
        if not argument.range:
            return None
        low, high = (end.value(self.names) for end in argument.range)
        if not (isinstance(low, int | float) and isinstance(high, int | float) and low <= high):
            raise OutOfRange(f"{argument.range[0].where}: [{low}, {high}] is not [low, high].")
        return low, high

    def scalar_values(
        self, scalar: ScalarArgument, names: Mapping[str, Any] | None = None
    ) -> list[np.generic]:
        dtype, trees = self.dtype_of(scalar), self._evaluated(scalar, names or self.names)
        return [by_value.packed(tree, dtype, scalar.name, scalar.where) for tree in trees]

    def _evaluated(self, scalar: ScalarArgument, names: Mapping[str, Any]) -> list[by_value.Tree]:
        return [by_value.mapped(tree, lambda leaf: leaf.value(names)) for tree in scalar.values]

    def _chosen(self, scalar: ScalarArgument, value: Any) -> np.generic:
        places = [f"#{i + 1}" for i in range(len(scalar.values))] if isinstance(value, str) else []
        if places and value in places:
            return self.scalar_values(scalar)[places.index(value)]
        return by_value.packed(value, self.dtype_of(scalar), scalar.name, self.spec.name)

    def _listed(self, scalar: ScalarArgument) -> Iterator[Value]:
        """Each choice as a case holds it. One that changes with the sizes goes by its place."""
        for i, tree in enumerate(self._evaluated(scalar, self.names)):
            if any(leaf.names for leaf in by_value.leaves(scalar.values[i])):
                yield f"#{i + 1}"
            else:
                yield by_value.as_held(tree)

    def scalars(self, chosen: Mapping[str, Any] | None = None) -> dict[str, np.generic]:
        """Each scalar's first value, or the one chosen for it."""
        values = {scalar.name: self.scalar_values(scalar)[0] for scalar in self.spec.scalars}
        return values | self.chosen_scalars(chosen or {})

    def chosen_scalars(self, chosen: Mapping[str, Any]) -> dict[str, np.generic]:
        by_name = {scalar.name: scalar for scalar in self.spec.scalars}
        for name in chosen.keys() - by_name.keys():
            raise UsageError(f"{self.spec.name}: {unknown('scalar', name, by_name)}")
        return {name: self._chosen(by_name[name], value) for name, value in chosen.items()}

    def scalar_choices(self) -> list[dict[str, Value]]:
        """Combinations of the listed scalars: all if they are few, else each value once."""
        lists = {
            scalar.name: list(self._listed(scalar))
            for scalar in self.spec.scalars
            if len(scalar.values) > 1
        }
        if math.prod(map(len, lists.values())) <= 16:
            return [
                dict(zip(lists, row, strict=True)) for row in itertools.product(*lists.values())
            ]
        first = {name: values[0] for name, values in lists.items()}
        return [first] + [first | {name: v} for name, values in lists.items() for v in values[1:]]

    @functools.cached_property
    def elements(self) -> int:
        return max(max(array.size, array.span) for array in self.arrays)

    @property
    def flops(self) -> float | None:
        return float(self.spec.flops.value(self.names)) if self.spec.flops else None

    @property
    def bytes_moved(self) -> float | None:
        return float(self.spec.bytes.value(self.names)) if self.spec.bytes else None

    @functools.cached_property
    def work(self) -> float:
        """A rough count of operations, to keep test cases and time limits in proportion."""
        return max(self.elements, self.flops or math.prod(max(1, n) for n in self.sizes.values()))
