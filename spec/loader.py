"""Turns a `kernel.yaml` into a KernelSpec, or says what is wrong with it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from gputool.spec import schema
from gputool.spec.documents import Document, read_bytes, validate
from gputool.spec.errors import UsageError, unknown
from gputool.spec.expressions import Expression
from gputool.spec.functions import PythonFunction
from gputool.spec.model import (
    DEVICE_NAMES,
    ONLY_VARIANT,
    ArrayArgument,
    Baseline,
    KernelSpec,
    LaunchRule,
    ScalarArgument,
    Variant,
    digest,
)
from gputool.spec.plan import Value
from gputool.spec.problem import Problem
from gputool.spec.sources import (
    LANGUAGES,
    existing_file,
    read_function,
    read_kernel_source,
    read_text,
)

MAX_SPEC_BYTES = 2**20
MAX_SPEC_VALUES = 50_000
# These do not change what a configuration computes, or how fast.
_UNHASHED = {"name", "description", "extends", "suits", "constraints", "parameters"}
# Lists that stand for one value, and so replace an inherited one instead of adding to it.
_REPLACED = {"block", "grid", "suits", "dtypes", "launches"}
_VARIANT_CHECKS = {"tolerance", "finite_only"}


def load_spec(path: Path, backends: Collection[str], target: str | None = None) -> KernelSpec:
    return spec_from_mapping(_read(path), path, backends, target)


def spec_from_mapping(
    keys: Any, path: Path, backends: Collection[str], target: str | None = None
) -> KernelSpec:
    """`keys` are those of `kernel.yaml`, where a function may be a callable.

    `path` need not exist. Files are looked for beside it, and messages name it.
    """
    data = _extended(keys, path)
    if isinstance(data, dict) and isinstance(data.get("variants"), list):
        data = data | {"variants": [_extended(variant, path) for variant in data["variants"]]}
    spec = _Loader(path, validate(schema.Kernel, data, path)).spec(target or str(path))
    for name in {baseline.backend for baseline in spec.baselines} - set(backends):
        raise UsageError(f"{path}: baselines: {unknown('back end', name, backends)}")
    # Evaluates the defaults, so that a mistake in them shows before a device is opened.
    Problem.create(spec).check()
    return spec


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
    return merged | {key: _joined(key, merged.get(key), own) for key, own in section.items()}


def _joined(key: str, base: Any, own: Any) -> Any:
    if isinstance(base, dict) and isinstance(own, dict):
        return base | own
    if isinstance(base, list) and isinstance(own, list) and key not in _REPLACED:
        return base + own
    return own


def _stated(section: schema.Section, keys: set[str]) -> dict[str, Any]:
    """Defaults are left out, so that a key added to the format changes no hash."""
    return section.model_dump(include=keys, exclude_defaults=True, warnings=False)


class _Scope:
    """A place in the file, and the names that its expressions may use."""

    def __init__(self, prefix: str, names: Iterable[str] = ()) -> None:
        self.prefix = prefix
        self.names = list(names)

    def inside(self, field: str) -> "_Scope":
        return _Scope(f"{self.prefix}{field}.", self.names)

    def error(self, field: str, problem: str) -> UsageError:
        return UsageError(f"{self.prefix}{field}: {problem}")

    def declare(self, field: str, names: Iterable[str]) -> None:
        for name in names:
            if name in self.names:
                raise self.error(field, f"the name '{name}' is already in use. Rename one.")
            self.names.append(name)

    def one(self, field: str, source: Value) -> Expression:
        return Expression(source, self.names, self.prefix + field)

    def many(self, field: str, sources: Iterable[Value]) -> tuple[Expression, ...]:
        return tuple(self.one(f"{field}[{i}]", source) for i, source in enumerate(sources))

    def derive(self, sources: Mapping[str, Value]) -> dict[str, Expression]:
        derived = {}
        for name, source in sources.items():
            derived[name] = self.one(f"derived.{name}", source)
            self.declare("derived", [name])
        return derived

    def check_unique(self, field: str, names: Iterable[str]) -> None:
        for name, count in Counter(names).items():
            if count > 1:
                raise self.error(field, f"the name '{name}' appears twice. Rename one.")


class _Loader:
    def __init__(self, path: Path, kernel: schema.Kernel) -> None:
        self.path = path
        self.kernel = kernel
        self.scope = _Scope(f"{path}: ", ["real_bytes"])
        self.functions = {
            field: self.function(field, getattr(kernel, field))
            for field in ("reference", "inputs", "error_scale")
            if getattr(kernel, field) is not None
        }

    def function(self, field: str, target: schema.Function) -> PythonFunction:
        if callable(target):
            return PythonFunction.of(target, self.scope.prefix + field)
        return read_function(target, self.path.parent, self.scope.prefix + field)

    def spec(self, target: str) -> KernelSpec:
        kernel, scope = self.kernel, self.scope
        scope.declare("sizes", kernel.sizes)
        scope.declare("options", kernel.options)
        derived = scope.derive(kernel.derived)
        scope.check_unique("arguments", (argument.name for argument in kernel.arguments))
        scope.check_unique("variants", (variant.name for variant in kernel.variants))
        depth, flops, traffic = (
            None if source is None else scope.one(field, source)
            for field in ("depth", "flops", "bytes")
            for source in [getattr(kernel, field)]
        )
        return KernelSpec(
            name=kernel.name,
            description=kernel.description,
            path=self.path,
            target=target,
            dtypes=self.dtypes(),
            generic=bool(kernel.dtypes),
            sizes=kernel.sizes,
            options={name: tuple(values) for name, values in kernel.options.items()},
            derived=derived,
            requires=scope.many("requires", kernel.requires),
            arguments=tuple(
                self.argument(scope.inside(f"arguments[{i}]"), argument)
                for i, argument in enumerate(kernel.arguments)
            ),
            any_shape=kernel.any_shape,
            fills_outputs=kernel.fills_outputs,
            reference=self.functions["reference"],
            inputs=self.functions.get("inputs"),
            error_scale=self.functions.get("error_scale"),
            # Not among `functions`, whose text is hashed: it has no bearing on a trial.
            precondition=self.function("precondition", kernel.precondition)
            if kernel.precondition
            else None,
            depth=depth,
            flops=flops,
            bytes=traffic,
            baselines=tuple(
                Baseline(b.name, backend, self.function(f"baselines[{i}]", b.function), b.slow)
                for i, b in enumerate(kernel.baselines)
                for backend in b.backend
            ),
            variants={variant.name: variant for variant in self.variants()},
        )

    def dtypes(self) -> tuple[str, ...]:
        kernel = self.kernel
        outputs = [item.type for item in kernel.arguments if item.role in ("out", "inout")]
        if not outputs:
            raise self.scope.error("arguments", "nothing to check. Give an array the role out.")
        concrete = kernel.dtypes or [item.type for item in kernel.arguments]
        if not set(concrete).isdisjoint(schema.GENERIC_TYPES):
            raise self.scope.error("dtypes", "list what `real` may be, as in [float32, float64].")
        return tuple(kernel.dtypes or outputs[:1])

    def argument(self, scope: _Scope, item: schema.Argument) -> ScalarArgument | ArrayArgument:
        if item.shape is None or item.role is None:
            return ScalarArgument(item.name, item.type, scope.many("value", item.value or ()))
        shape, domain = scope.many("shape", item.shape), scope.many("range", item.range or ())
        strides, in_place = scope.many("strides", item.strides or ()), None
        if item.in_place:
            alike = [
                other.name
                for other in self.kernel.arguments
                if (other.role, other.type, other.shape, other.strides)
                == ("in", item.type, item.shape, None)
            ]
            if item.in_place.of not in alike:
                problem = unknown("input of the same type and shape", item.in_place.of, alike)
                raise scope.error("in_place.of", problem)
            in_place = item.in_place.of, scope.one("in_place.when", item.in_place.when)
        return ArrayArgument(
            item.name, item.type, shape, item.role, domain, item.optional, strides, in_place
        )

    def variants(self) -> Iterable[Variant]:
        # The top level's `derived` and `requires` belong to the problem, not to a variant.
        shared = set(schema.Implementation.model_fields) - {"name", "derived", "requires"}
        defaults = {field: getattr(self.kernel, field) for field in shared}
        base = schema.Implementation(name=ONLY_VARIANT).model_copy(update=defaults)
        if not self.kernel.variants:
            yield self.variant(_Scope(self.scope.prefix, self.scope.names), base)
        for i, own in enumerate(self.kernel.variants):
            merged = base.model_copy(
                update={
                    key: _joined(key, getattr(base, key), getattr(own, key))
                    for key in own.model_fields_set
                }
            )
            yield self.variant(self.scope.inside(f"variants[{i}]"), merged)

    def variant(self, scope: _Scope, item: schema.Implementation) -> Variant:
        language, source = self.source(scope, item)
        scope.declare("parameters", [*DEVICE_NAMES, *item.parameters])
        derived = scope.derive(item.derived)
        arguments = [argument.name for argument in self.kernel.arguments]
        arguments += [scalar.name for scalar in item.scalars]
        arguments += [scratch.name for scratch in item.scratch]
        scope.check_unique("scratch", arguments)
        only = schema.Launch.model_construct(shared_memory=item.shared_memory)
        launches = [(scope.inside(f"launches[{i}]"), own) for i, own in enumerate(item.launches)]
        rules = [
            self.launch(place, own, item, arguments, language)
            for place, own in launches or [(scope, only)]
        ]
        for rule in rules:
            # A name made by token pasting is left for the compiler to find.
            if "##" not in source and not re.search(rf"\b{rule.entry}\b", source):
                defined = re.findall(r"(?:void|def|KERNEL\(.*?\))\s+(\w+)\s*\(", source)
                raise scope.error("entry", unknown("entry point", rule.entry, defined))
        computed = [
            source,
            _stated(self.kernel, {"arguments", "derived"}),
            _stated(item, set(schema.Implementation.model_fields) - _UNHASHED - _VARIANT_CHECKS),
        ]
        checked = [
            [(function.name, function.text) for function in self.functions.values()],
            self.kernel.depth,
            _stated(item, _VARIANT_CHECKS),
        ]
        return Variant(
            name=item.name,
            where=scope.prefix,
            language=language,
            source=source,
            source_path=(self.path.parent / str(item.source)).resolve(),
            suits=tuple(item.suits),
            parameters={name: tuple(values) for name, values in item.parameters.items()},
            derived=derived,
            constraints=scope.many("constraints", item.constraints),
            requires=scope.many("requires", item.requires),
            defines={key: scope.one(f"defines.{key}", text) for key, text in item.defines.items()},
            flags=tuple(item.flags),
            scratch=tuple(
                ArrayArgument(s.name, s.type, scope.many(f"scratch[{i}].shape", s.shape), "scratch")
                for i, s in enumerate(item.scratch)
            ),
            scalars=tuple(
                ScalarArgument(s.name, s.type, (scope.one(f"scalars[{i}].value", s.value),))
                for i, s in enumerate(item.scalars)
            ),
            launches=tuple(rules),
            tolerance=item.tolerance or schema.Tolerance(),
            finite_only=item.finite_only,
            source_hash=digest(computed),
            trial_hash=digest([computed, checked]),
        )

    def source(self, scope: _Scope, item: schema.Implementation) -> tuple[str, str]:
        if item.source is None:
            raise scope.error("source", "this key is required. Name the kernel's source file.")
        path = existing_file(self.path.parent, item.source, scope.prefix + "source")
        if path.suffix not in LANGUAGES:
            raise scope.error("source", unknown("file ending", path.suffix, LANGUAGES))
        if LANGUAGES[path.suffix] == "python":
            return "python", read_text(path)
        folders = [self.path.parent / folder for folder in self.kernel.include]
        for folder in folders:
            if not folder.is_dir():
                raise self.scope.error("include", f"there is no folder {folder}.")
        return item.language or LANGUAGES[path.suffix], read_kernel_source(path, folders)

    def launch(
        self,
        scope: _Scope,
        own: schema.Launch,
        variant: schema.Implementation,
        arguments: Collection[str],
        language: str,
    ) -> LaunchRule:
        no_geometry: list[Value] | None = [1] if language == "python" else None
        entry = own.entry or variant.entry
        block = own.block or variant.block or no_geometry
        grid = own.grid or variant.grid or no_geometry
        if entry is None or block is None or grid is None:
            missing = "entry" if entry is None else "block" if block is None else "grid"
            raise scope.error(missing, "this key is required. Add it.")
        for name in own.arguments or ():
            if name not in arguments:
                raise scope.error("arguments", unknown("argument", name, arguments))
        return LaunchRule(
            entry=entry,
            arguments=tuple(arguments if own.arguments is None else own.arguments),
            block=scope.many("block", block),
            grid=scope.many("grid", grid),
            shared_memory=scope.one("shared_memory", own.shared_memory),
            when=scope.one("when", own.when),
        )
