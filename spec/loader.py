"""Turns a `kernel.yaml` into a KernelSpec, or says what is wrong with it."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gputool.messages.errors import UsageError, unknown
from gputool.source.files import read_bytes
from gputool.spec import arguments, schema
from gputool.spec.documents import Document, validate
from gputool.spec.dtypes import DTYPES
from gputool.spec.expressions import Expression
from gputool.spec.files import existing_file, read_function
from gputool.spec.languages.language import Language
from gputool.spec.languages.python.functions import PythonFunction
from gputool.spec.languages.triton.capture import CapturedKernel
from gputool.spec.model import (
    ONLY_VARIANT,
    ArrayArgument,
    Baseline,
    KernelSpec,
    ScalarArgument,
    Variant,
    digest,
)
from gputool.spec.plan import Value
from gputool.spec.problem import Problem
from gputool.spec.scalars import mapped, packed
from gputool.spec.scope import Scope
from gputool.spec.structs import Types
from gputool.spec.variants import VariantLoader, language_of

MAX_SPEC_BYTES = 2**20
MAX_SPEC_VALUES = 50_000
# As a `reference`, it stands for the results of the default configuration.
DEFAULT_REFERENCE = "default"
# Lists that stand for one value, and so replace an inherited one instead of adding to it.
_REPLACED = {"block", "grid", "cluster", "suits", "dtypes", "launches", "source"}


def load_spec(path: Path, backends: Collection[str], target: str | None = None) -> KernelSpec:
    return spec_from_mapping(_read(path), path, backends, target)


def spec_from_mapping(
    keys: Any,
    path: Path,
    backends: Collection[str],
    target: str | None = None,
    captured: CapturedKernel | None = None,
) -> KernelSpec:
    """`keys` are those of `kernel.yaml`, where a function may be a callable.

    `path` need not exist. Files are looked for beside it, and messages name it.
    """
    data = _extended(keys, path)
    if isinstance(data, dict) and isinstance(data.get("variants"), list):
        data = data | {"variants": [_extended(variant, path) for variant in data["variants"]]}
    spec = _Loader(path, validate(schema.Kernel, data, path)).spec(target or str(path), captured)
    for name in {baseline.backend for baseline in spec.baselines} - set(backends):
        raise UsageError(f"{path}: baselines: {unknown('back end', name, backends)}")
    # Evaluates the defaults, so that a mistake in them shows before a device is opened.
    (problem := Problem.create(spec)).check()
    for variant in spec.variants.values():
        _check_own_values(problem, variant)
    return spec


def _check_own_values(problem: Problem, variant: Variant) -> None:
    """A mistake here would otherwise show as a skip of every case."""

    def sample(leaf: Expression) -> Any:
        return 0 if leaf.names else leaf.value({})

    for scalar in variant.scalars:
        packed(
            mapped(scalar.values[0], sample), problem.dtype_of(scalar), scalar.name, scalar.where
        )
    for array in variant.scratch:
        if array.initial and (value := sample(array.initial)):
            packed(value, problem.dtype_of(array), array.name, array.initial.where)


def _read(path: Path) -> Any:
    return Document(read_bytes(path, MAX_SPEC_BYTES), path, MAX_SPEC_VALUES).data


def _extended(section: Any, path: Path) -> Any:
    """Adds the keys of the file that `extends` names. Lists and mappings in both are joined."""
    if not isinstance(section, dict) or not isinstance(section.get("extends"), str):
        return section
    base_path = existing_file(path.parent, section["extends"], f"{path}: extends")
    merged = _read(base_path)
    if not isinstance(merged, dict) or "extends" in merged:
        raise UsageError(f"{base_path}: expected keys and values, with no `extends` of its own.")
    return merged | {key: _joined(key, merged.get(key), value) for key, value in section.items()}


def _joined(key: str, base: Any, inner: Any) -> Any:
    if isinstance(base, dict) and isinstance(inner, dict):
        return base | inner
    if isinstance(base, list) and isinstance(inner, list) and key not in _REPLACED:
        return base + inner
    return inner


def _reached(expressions: Iterable[Expression], derived: Mapping[str, Expression]) -> set[str]:
    """The names that they use, also by way of derived values."""
    used = {name for expression in expressions for name in expression.names}
    for name in reversed(list(derived)):
        used |= derived[name].names if name in used else set()
    return used


class _Loader:
    def __init__(self, path: Path, kernel: schema.Kernel) -> None:
        self.path = path
        self.kernel = kernel
        self.scope = Scope(f"{path}: ", ["real_bytes"])
        if (kernel.reference is None) == (kernel.check is None):
            if kernel.check:
                raise self.scope.error("check", "it takes the place of `reference`. Keep one.")
            raise self.scope.error("reference", "this key is required. Add it, or a `check`.")
        self.holds_to_default = kernel.reference == DEFAULT_REFERENCE
        self.functions = {
            field: self.function(field, getattr(kernel, field))
            for field in ("reference", "check", "inputs", "error_scale")
            if getattr(kernel, field) is not None
            and not (field == "reference" and self.holds_to_default)
        }

    def function(self, field: str, target: schema.Function) -> PythonFunction:
        if callable(target):
            return PythonFunction.of(target, self.scope.prefix + field)
        return read_function(target, self.path.parent, self.scope.prefix + field)

    def spec(self, target: str, captured: CapturedKernel | None) -> KernelSpec:
        kernel, scope, variants = self.kernel, self.scope, self.variants()
        scope.declare("sizes", kernel.sizes)
        scope.declare("options", kernel.options)
        scope.check_unique("arguments", (argument.name for argument in kernel.arguments))
        scope.check_unique("variants", (variant.name for variant in kernel.variants))
        languages = [language_of(Scope(prefix), item) for prefix, item in variants]
        has_opencl_layout = any(language.has_opencl_layout for language in languages)
        types = Types(kernel.structs, scope.prefix, has_opencl_layout)
        # The parameters that every variant has.
        common = {
            name: values[0]
            for name, values in variants[0][1].parameters.items()
            if name not in scope.names
            and all(name in variant.parameters for _, variant in variants)
        }
        wide = Scope(scope.prefix, [*scope.names, *common])
        derived = wide.derive(kernel.derived)
        uses = {
            name: _reached([expression], derived) & set(common)
            for name, expression in derived.items()
        }
        scope.declare("derived", [name for name in derived if not uses[name]])
        listed, depth = self.arguments(wide, types, languages), wide.optional("depth", kernel.depth)
        shaping = _shaping(listed, depth, derived, common)
        if self.holds_to_default:
            self.check_comparable(listed, derived, common)
        tuned = {name: expression for name, expression in derived.items() if uses[name]}
        loader = VariantLoader(self.path, kernel, types, listed, self.functions, tuned, captured)
        spec = KernelSpec(
            name=kernel.name,
            description=kernel.description,
            path=self.path,
            target=target,
            dtypes=self.dtypes(types),
            generic=bool(kernel.dtypes),
            sizes=kernel.sizes,
            options={name: tuple(option.values) for name, option in kernel.options.items()},
            optional_options=frozenset(
                name for name, option in kernel.options.items() if option.optional
            ),
            derived={
                name: expression
                for name, expression in derived.items()
                if uses[name] <= set(shaping)
            },
            requires=scope.many("requires", kernel.requires),
            arguments=listed,
            any_shape=kernel.any_shape,
            fills_outputs=kernel.fills_outputs,
            any_alignment=kernel.any_alignment,
            shaping=shaping,
            structs=types.structs,
            reference=self.functions.get("reference"),
            check=self.functions.get("check"),
            inputs=self.functions.get("inputs"),
            error_scale=self.functions.get("error_scale"),
            # Not among `functions`, whose text is hashed: it has no bearing on a trial.
            precondition=self.function("precondition", kernel.precondition)
            if kernel.precondition
            else None,
            depth=depth,
            flops=scope.optional("flops", kernel.flops),
            bytes=scope.optional("bytes", kernel.bytes),
            baselines=tuple(
                Baseline(b.name, backend, self.function(f"baselines[{i}]", b.function), b.slow)
                for i, b in enumerate(kernel.baselines)
                for backend in b.backend
            ),
            variants={
                item.name: loader.load(Scope(prefix, scope.names), item)
                for prefix, item in variants
            },
        )
        return _with_default_in_hashes(spec) if self.holds_to_default else spec

    def check_comparable(
        self,
        listed: Sequence[ScalarArgument | ArrayArgument],
        derived: Mapping[str, Expression],
        parameters: Collection[str],
    ) -> None:
        """Configurations can be held to each other only if they have the same arrays."""
        for array in (item for item in listed if isinstance(item, ArrayArgument)):
            for key in ("shape", "strides", "range"):
                if used := sorted(_reached(getattr(array, key), derived) & set(parameters)):
                    raise self.scope.error(
                        "reference",
                        f"`default` cannot compare configurations, as the parameter {used[0]} "
                        f"decides the {key} of {array.name}. Write a reference as FILE:FUNCTION, "
                        f"or give {array.name} the same {key} in every configuration.",
                    )

    def dtypes(self, types: Types) -> tuple[str, ...]:
        kernel = self.kernel
        outputs = [item.type for item in kernel.arguments if item.role in ("out", "inout")]
        if not outputs:
            raise self.scope.error("arguments", "nothing to check. Give an array the role out.")
        concrete = kernel.dtypes or [item.type for item in kernel.arguments]
        if not set(concrete).isdisjoint(schema.GENERIC_TYPES):
            raise self.scope.error("dtypes", "list what `real` may be, as in [float32, float64].")
        for name in set(kernel.dtypes) - set(DTYPES):
            raise self.scope.error("dtypes", unknown("type", name, DTYPES))
        return tuple(kernel.dtypes or [arguments.first_number_type(types.named(outputs[0], ""))])

    def arguments(
        self, scope: Scope, types: Types, languages: Collection[Language]
    ) -> tuple[ScalarArgument | ArrayArgument, ...]:
        """Local arrays and tensor maps are left to the variants."""
        listed = []
        for i, item in enumerate(self.kernel.arguments):
            arguments.check_languages(place := scope.inside(f"arguments[{i}]"), item, languages)
            if item.role != "local" and not item.is_tensor_map:
                listed.append(arguments.argument(place, item, self.kernel, types))
        return tuple(listed)

    def variants(self) -> list[tuple[str, schema.Implementation]]:
        """Each with its place in the file, and the keys that it inherits."""
        # The top level's `derived` and `requires` belong to the problem, not to a variant.
        shared = set(schema.Implementation.model_fields) - {"name", "derived", "requires"}
        defaults = {field: getattr(self.kernel, field) for field in shared}
        base = schema.Implementation(name=ONLY_VARIANT).model_copy(update=defaults)
        variants = []
        for i, variant in enumerate(self.kernel.variants):
            keys = {
                k: _joined(k, getattr(base, k), getattr(variant, k))
                for k in variant.model_fields_set
            }
            variants.append((f"{self.scope.prefix}variants[{i}].", base.model_copy(update=keys)))
        return variants or [(self.scope.prefix, base)]


def _with_default_in_hashes(spec: KernelSpec) -> KernelSpec:
    """A trial's verdict then depends on which configuration is the default, and on its source."""
    defaults = [
        (v.trial_hash, v.first_values, v.suits, list(map(str, v.constraints)))
        for v in spec.variants.values()
    ]
    variants = {}
    for name, variant in spec.variants.items():
        held = digest([variant.trial_hash, defaults])
        variants[name] = dataclasses.replace(variant, trial_hash=held, released_trial_hash=held)
    return dataclasses.replace(spec, variants=variants)


def _shaping(
    listed: Sequence[ScalarArgument | ArrayArgument],
    depth: Expression | None,
    derived: Mapping[str, Expression],
    common: Mapping[str, Value],
) -> dict[str, Value]:
    """Few are better: configurations that agree on these share the reference's results."""
    outputs = [item for item in listed if isinstance(item, ArrayArgument) and item.role != "in"]
    if _reached((extent for item in outputs for extent in item.shape), derived) & set(common):
        # Which inputs go into which partial result may depend on any of them.
        return dict(common)
    expressions = [expression for item in listed for expression in arguments.expressions_of(item)]
    used = _reached([*expressions, *filter(None, [depth])], derived)
    return {name: first for name, first in common.items() if name in used}
