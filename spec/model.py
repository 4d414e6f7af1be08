"""A loaded `kernel.yaml`: files read, expressions checked, defaults handed down to variants."""

import functools
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gputool.messages.errors import UsageError, unknown
from gputool.spec import schema
from gputool.spec.conditions import Autotuning
from gputool.spec.dtypes import Element
from gputool.spec.expressions import Expression
from gputool.spec.languages.language import Language
from gputool.spec.languages.python.functions import PythonFunction
from gputool.spec.languages.python.imports import LocalModule
from gputool.spec.plan import Allowance, Memory, Pointer, Value, assignments
from gputool.spec.scalars import Tree
from gputool.spec.tensor_maps import TensorMapRule

# What a variant's expressions may know about the device.
DEVICE_NAMES = ("device_units", "device_vector_bytes", "device_shared_bytes", "device_capability")


def digest(data: Any) -> str:
    text = json.dumps(data, sort_keys=True, default=str)
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class ScalarArgument:
    name: str
    # One of schema.GENERIC_TYPES, or a NumPy type.
    type: Element
    # Each choice, as a tree of expressions. It leaves out a struct's pointers.
    values: tuple[Tree, ...]
    where: str
    memory: Memory = Memory.GLOBAL
    # Those that are not null.
    pointers: tuple[Pointer, ...] = ()


@dataclass(frozen=True)
class ArrayArgument:
    name: str
    type: Element
    shape: tuple[Expression, ...]
    role: str
    range: tuple[Expression, ...] = ()
    optional: bool = False
    strides: tuple[Expression, ...] = ()
    # The input that this output overwrites, and the condition for that.
    in_place: tuple[str, Expression] | None = None
    # Where a language that has it keeps the array.
    memory: Memory = Memory.GLOBAL
    unordered: bool = False
    initial: Expression | None = None


@dataclass(frozen=True)
class LaunchRule:
    entry: str
    arguments: tuple[str, ...]
    block: tuple[Expression, ...]
    grid: tuple[Expression, ...]
    shared_memory: Expression
    when: Expression
    defines: Mapping[str, Expression]
    cooperative: bool | None
    cluster: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Variant:
    name: str
    where: str
    language: Language
    source: str
    source_path: Path
    suits: tuple[str, ...]
    parameters: Mapping[str, tuple[Value, ...]]
    derived: Mapping[str, Expression]
    constraints: tuple[Expression, ...]
    requires: tuple[Expression, ...]
    defines: Mapping[str, Expression]
    # Without those that name headers which are pasted into the source.
    flags: tuple[str, ...]
    # As `kernel.yaml` has them, for a program that builds the files itself.
    written_flags: tuple[str, ...]
    imports: tuple[LocalModule, ...]
    # Of a Triton function that was given in place of a file.
    pickled: bytes | None
    scratch: tuple[ArrayArgument, ...]
    local_arrays: tuple[ArrayArgument, ...]
    scalars: tuple[ScalarArgument, ...]
    launches: tuple[LaunchRule, ...]
    # Of each struct that its launches use, the pointers that are not null.
    pointers: Mapping[str, tuple[Pointer, ...]]
    # Those that its launches take.
    tensor_maps: tuple[TensorMapRule, ...]
    # The earliest of NVIDIA's architectures that it runs on, as 90. Else 0.
    least_capability: int
    tolerance: schema.Tolerance
    finite_only: bool
    allowed: tuple[Allowance, ...]
    autotuning: Autotuning | None
    # Covers all that decides what a configuration computes. Parameter lists and constraints are
    # left out: they only say which configurations exist.
    source_hash: str
    # Also covers how a result is judged.
    trial_hash: str
    # The same two as version 0.1.0 had them. It left out imported modules, and some headers.
    released_source_hash: str
    released_trial_hash: str

    @property
    def first_values(self) -> dict[str, Value]:
        return {name: values[0] for name, values in self.parameters.items()}

    def values_on(self, device: Mapping[str, Any]) -> dict[str, tuple[Value, ...]]:
        """The parameters, with `device_blas` and `device_threads` replaced by what they list."""
        return {
            name: tuple(item for value in values for item in _listed(value, device))
            for name, values in self.parameters.items()
        }


def _listed(value: Value, device: Mapping[str, Any]) -> tuple[Value, ...]:
    fact = device.get(value) if isinstance(value, str) else None
    return fact if isinstance(fact, tuple) else (value,)


@dataclass(frozen=True)
class Baseline:
    name: str
    backend: str
    function: PythonFunction
    # Slow to start, and so only timed when asked for.
    slow: bool


@dataclass(frozen=True, eq=False)
class KernelSpec:
    name: str
    description: str
    path: Path
    # How to name this kernel on a command line. `commands.DEFINED` if it has no file.
    target: str
    dtypes: tuple[str, ...]
    generic: bool
    sizes: Mapping[str, schema.Size]
    options: Mapping[str, tuple[Value, ...]]
    # Those that a problem leaves out while they have their first value.
    optional_options: frozenset[str]
    derived: Mapping[str, Expression]
    requires: tuple[Expression, ...]
    arguments: tuple[ScalarArgument | ArrayArgument, ...]
    any_shape: bool
    fills_outputs: bool
    any_alignment: bool
    # The parameters on which the arguments depend, each with a first value.
    shaping: Mapping[str, Value]
    structs: Mapping[str, np.dtype[Any]]
    # It has one of these two, or neither with `reference: default`.
    reference: PythonFunction | None
    check: PythonFunction | None
    inputs: PythonFunction | None
    error_scale: PythonFunction | None
    precondition: PythonFunction | None
    depth: Expression | None
    flops: Expression | None
    bytes: Expression | None
    baselines: tuple[Baseline, ...]
    variants: Mapping[str, Variant]

    def __repr__(self) -> str:
        return f"<gputool kernel definition {self.name}>"

    @property
    def has_independent_reference(self) -> bool:
        """If not, each configuration is held to the results of the default one."""
        return self.reference is not None or self.check is not None

    @property
    def results_vary(self) -> bool:
        """Whether identical runs may rightly leave different outputs."""
        return self.check is not None or any(array.unordered for array in self.arrays)

    @functools.cached_property
    def arrays(self) -> tuple[ArrayArgument, ...]:
        return tuple(item for item in self.arguments if isinstance(item, ArrayArgument))

    @functools.cached_property
    def scalars(self) -> tuple[ScalarArgument, ...]:
        return tuple(item for item in self.arguments if isinstance(item, ScalarArgument))

    def variant(self, name: str) -> Variant:
        if name not in self.variants:
            raise UsageError(f"{self.name}: {unknown('variant', name, self.variants)}")
        return self.variants[name]


@dataclass(frozen=True)
class Configuration:
    """A variant, by its name, with a value for each of its parameters."""

    variant: str
    parameters: Mapping[str, Value]

    def __hash__(self) -> int:
        return hash((self.variant, frozenset(self.parameters.items())))

    def __str__(self) -> str:
        return describe_configuration(self.variant, self.parameters)


ONLY_VARIANT = "default"


def describe_configuration(variant: str, parameters: Mapping[str, Value]) -> str:
    if variant == ONLY_VARIANT and parameters:
        return assignments(parameters)
    return f"{variant} {assignments(parameters)}".strip()


def describe_problem(
    kernel: str, dtype: str, options: Mapping[str, Value], sizes: Mapping[str, object]
) -> str:
    return " ".join(filter(None, (kernel, dtype, assignments(options), assignments(sizes))))
