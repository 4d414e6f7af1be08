"""Writes the C function that checks one entry at any sizes, and works out its launches.

It follows `make_plan` and `check_plan`, and the tests hold the two equal.
"""

import contextlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputool.devices.capacity import ALLOCATION_MARGIN, USABLE_SHARE_OF_MEMORY
from gputool.messages.errors import UsageError
from gputool.profiles.c_select.expressions import (
    Open,
    Term,
    Unknown,
    code_of,
    translated,
    whole_code_of,
)
from gputool.profiles.c_text import c_string, field_name
from gputool.profiles.profile import Capacity, DeviceRecord, Entry
from gputool.source import templates
from gputool.spec.dtypes import DTYPES
from gputool.spec.expressions import Expression
from gputool.spec.model import ArrayArgument, Configuration, LaunchRule, ScalarArgument, Variant
from gputool.spec.plan import Value, assignments
from gputool.spec.planning import header_of, problem_defines
from gputool.spec.problem import Problem

# Room for one number in a text.
NUMBER_BYTES = 40
NO_LIMIT = "GPUTOOL_EXACT"


@dataclass(frozen=True)
class Where:
    """What is known of the device that a configuration is for."""

    backend: str
    # None for any device of the back end.
    device: DeviceRecord | None = None
    capacity: Capacity | None = None

    @classmethod
    def of(cls, entry: Entry) -> "Where":
        return cls(entry.device.backend, entry.device, entry.capacity)

    @property
    def facts(self) -> dict[str, int]:
        units = {"device_units": self.device.compute_units} if self.device else {}
        return units | (self.capacity.facts if self.capacity else {})


class EntryWriter:
    def __init__(self, problem: Problem, configuration: Configuration, where: Where) -> None:
        """Raises Unknown if the configuration cannot be judged without a fact that is lacking."""
        self._problem, self._parameters = (
            problem.under(configuration.parameters),
            configuration.parameters,
        )
        self.dtype, self.where, self._limits = problem.dtype, where, where.capacity
        self.variant = problem.spec.variants[configuration.variant]
        self.lines: list[str] = []
        # The longest text that it may write.
        self.text_bytes = 0
        self._names: dict[str, Term] = {"real_bytes": DTYPES[problem.dtype].itemsize}
        self._names |= {**problem.all_options, **self._parameters, **where.facts}
        # The names that depend on a size, and on a fact that is not known.
        self._undecided: set[str] = set()
        # The rest of the call of gputool_pass, for each argument.
        self._passed: dict[str, str] = {}
        self._write()

    def _hold(self, term: Term) -> Term:
        if not isinstance(term, Open):
            return term
        self.lines.append(f"const double {(name := f'v{len(self.lines)}')} = {term.code};")
        self.lines.append(f"(void){name};")
        return Open(name, term.is_float)

    def _value(self, expression: Expression) -> Term:
        return self._hold(translated(expression, self._names))

    def _count(self, expression: Expression, least: int, most: int | None = None) -> str:
        code = code_of(translated(expression, self._names))
        limit = NO_LIMIT if most is None else code_of(most)
        return code_of(self._hold(Open(f"gputool_count(&bad, {code}, {code_of(least)}, {limit})")))

    def _require(self, condition: str) -> None:
        self.lines.append(f"if (!({condition})) return 0;")

    def _depends_on_sizes(self, expression: Expression) -> bool:
        return any(
            isinstance(self._names.get(name), Open) or name in self._undecided
            for name in expression.names
        )

    def _write(self) -> None:
        spec, variant = self._problem.spec, self.variant
        _check_scratch_is_listed(variant)
        for name, value in self._problem.all_options.items():
            field, is_text = f"problem->{field_name(name)}", has_text(spec.options[name])
            same = f"gputool_is({field}, {c_string(value)})" if is_text else f"{field} == {value}"
            self.lines.append(f"if (!({same})) return -1;")
        for name in spec.sizes:
            self._names[name] = self._hold(Open(f"(double)problem->{field_name(name)}"))
        for name, expression in (*spec.derived.items(), *variant.derived.items()):
            try:
                self._names[name] = self._value(expression)
            except Unknown:
                self._undecided.update([name] if self._depends_on_sizes(expression) else [])
        for condition in (*spec.requires, *variant.requires, *variant.constraints):
            # One that no size changes held when the entry was tuned.
            with contextlib.suppress(*([] if self._depends_on_sizes(condition) else [Unknown])):
                self._require(f"{code_of(translated(condition, self._names, False))} != 0")
        stored = [self._array(array, "ARRAY") for array in self._problem.array_arguments]
        stored += [self._array(scratch, "SCRATCH") for scratch in variant.scratch]
        local = {
            local_array.name: self._array(local_array, "LOCAL")
            for local_array in variant.local_arrays
        }
        for scalar in (*spec.scalars, *variant.scalars):
            self._scalar(scalar)
        self._passed |= {
            name: self._passed[target] for name, target in self._problem.aliases.items()
        }
        if limits := self._limits:
            for nbytes in stored:
                self._require(
                    f"{nbytes} <= {code_of(limits.max_allocation_bytes - ALLOCATION_MARGIN)}"
                )
            self._require(f"{' + '.join(stored)} <= {USABLE_SHARE_OF_MEMORY * limits.memory_bytes}")
        macros: dict[str, Term] = {
            **problem_defines(self._problem, variant),
            **self._parameters,
        }
        macros |= {name: self._value(text) for name, text in variant.defines.items()}
        for rule in variant.launches:
            self.lines.append(f"if ({code_of(self._value(rule.when))} != 0) {{")
            first = len(self.lines)
            self._launch(rule, macros, local)
            self.lines[first:] = [*(f"    {line}" for line in self.lines[first:]), "}"]
        self.lines += [
            f"choice->backend = {c_string(self.where.backend)};",
            f"choice->variant = {c_string(variant.name)};",
            f"choice->parameters = {c_string(assignments(self._parameters))};",
        ]

    def _note(
        self, kind: str, argument: ArrayArgument | ScalarArgument, nbytes: str, value: Term
    ) -> None:
        dtype = self._problem.dtype_of(argument)
        words = c_string(argument.name), c_string("" if dtype.names else dtype.name)
        values = code_of(value), whole_code_of(value if dtype.kind in "iub" else 0)
        self._passed[argument.name] = ", ".join([f"GPUTOOL_{kind}", *words, nbytes, *values])

    def _array(self, array: ArrayArgument, kind: str) -> str:
        """Returns its bytes."""
        shape = [self._count(extent, int(array.role in ("out", "inout"))) for extent in array.shape]
        span = size = " * ".join(shape) or "1"
        if array.strides:
            span, gapless = "1", "1"
            for extent, expression in reversed(list(zip(shape, array.strides, strict=True))):
                given = self._count(expression, 0)
                stride = code_of(self._hold(Open(f"{given} != 0 ? {given} : {gapless}")))
                span, gapless = f"{span} + ({extent} - 1) * {stride}", f"{extent} * {stride}"
            span = f"({size} != 0) * ({span})"
        if array.range:
            self._require(" <= ".join(code_of(self._value(end)) for end in array.range))
        whole = f"{self._problem.dtype_of(array).itemsize}.0 * {span}"
        nbytes = code_of(self._hold(Open(f"gputool_count(&bad, {whole}, 0, (double)(size_t)-1)")))
        self._note(kind, array, nbytes, self._fitted(array.initial, self._problem.dtype_of(array)))
        return nbytes

    def _scalar(self, scalar: ScalarArgument) -> None:
        dtype = self._problem.dtype_of(scalar)
        values = [self._fitted(tree, dtype) for tree in scalar.values]
        self._note("SCALAR", scalar, str(dtype.itemsize), values[0])

    def _fitted(self, tree: object, dtype: np.dtype[Any]) -> Term:
        """Checks that each whole number in it fits its type. Returns it, if it is one number."""
        if isinstance(tree, dict):
            for name, part in tree.items():
                self._fitted(part, dtype[name].base if dtype.names else np.dtype(float))
        elif isinstance(tree, list):
            for part in tree:
                is_lane = dtype.names and isinstance(part, Expression)
                self._fitted(part, dtype[0].base if is_lane else dtype)
        elif isinstance(tree, Expression):
            term = self._value(tree)
            if isinstance(term, Open) and dtype.kind in "iub":
                ends = DTYPES[dtype.name].limits
                return Open(self._count(tree, int(ends[0]), int(ends[1])))
            return term
        return 0

    def _launch(
        self, rule: LaunchRule, macros: Mapping[str, Term], local: Mapping[str, str]
    ) -> None:
        limits, rank = self._limits, max(len(rule.block), len(rule.grid))
        self.lines.append("gputool_run *run = &choice->launches[choice->launch_count++];")
        block, grid = (
            [
                *(self._count(extent, 1, end) for extent, end in zip(extents, ends, strict=False)),
                "1",
                "1",
            ][:3]
            for extents, ends in (
                (rule.block, limits.max_block if limits else [None] * 3),
                (rule.grid, limits.max_grid if limits else [2**31 - 1] * 3),
            )
        )
        shared = self._count(rule.shared_memory, 0)
        if limits:
            self._require(f"{' * '.join(block)} <= {limits.max_block_size}")
            taken = [shared, *(local[name] for name in rule.arguments if name in local)]
            self._require(f"{' + '.join(taken)} <= {limits.shared_bytes}")
        for axis, (items, groups) in enumerate(zip(block, grid, strict=True)):
            if limits and limits.max_grid_items:
                self._require(f"{items} * {groups} <= {code_of(limits.max_grid_items)}")
            self.lines += [
                f"run->block[{axis}] = (size_t){items}, run->grid[{axis}] = (size_t){groups};",
                f"run->global[{axis}] = run->block[{axis}] * run->grid[{axis}];",
            ]
        self.lines.append(f"run->dimensions = {rank}, run->shared_memory = (size_t){shared};")
        if rule.cooperative:
            self.lines.append("run->cooperative = 1;")
        self._texts(rule, {**macros, **{k: self._value(text) for k, text in rule.defines.items()}})
        for name in rule.arguments:
            kind = "int32" if name.lstrip("-").isdigit() else "float32"
            literal = f'GPUTOOL_SCALAR, {c_string(name)}, "{kind}", 4, {name}, '
            literal += name if kind == "int32" else "0"
            self.lines.append(f"gputool_pass(run, {self._passed.get(name, literal)});")

    def _texts(self, rule: LaunchRule, macros: Mapping[str, Term]) -> None:
        """An open value stands in a text as a mark, which C fills in."""

        def marked(terms: Mapping[str, Term]) -> dict[str, Value]:
            return {
                name: f"\0{term.code},{term.is_float:d}\0" if isinstance(term, Open) else term
                for name, term in terms.items()
            }

        defines = header_of(self.variant, marked(macros))
        flags = " ".join(self.variant.written_flags)
        pairs = re.findall(r"#define (\S+) (.*)", defines)
        options = [
            f'-D{name}="{text}"' if " " in text else f"-D{name}={text}" for name, text in pairs
        ]
        texts = {
            "entry": templates.instantiated(rule.entry, marked(self._names | dict(macros))),
            "options": " ".join([*options, *self.variant.written_flags]),
            "defines": defines,
        }
        self.lines.append(f"run->flags = {c_string(flags)};")
        for field, text in texts.items():
            parts = text.split("\0")
            room = len(text.encode()) + NUMBER_BYTES * math.ceil(len(parts) / 2)
            self.text_bytes = max(self.text_bytes, room)
            self.lines += [
                f"gputool_append_number(run->{field}, {part});"
                if i % 2
                else f"gputool_append(run->{field}, {c_string(part)});"
                for i, part in enumerate(parts)
            ]


def _check_scratch_is_listed(variant: Variant) -> None:
    """A C program fills a struct itself, and learns a buffer's bytes only from an argument."""
    listed = {name for rule in variant.launches for name in rule.arguments}
    unlisted = {array.name for array in variant.scratch} - listed
    for pointers in variant.pointers.values():
        for pointer in pointers:
            if pointer.array in unlisted:
                raise UsageError(
                    f"C would not learn the size of the scratch array {pointer.array}, "
                    f"which only the pointer {pointer.field} names"
                )


def has_text(values: tuple[Value, ...]) -> bool:
    """Whether an option is a string in C."""
    return not all(isinstance(value, int) for value in values)
