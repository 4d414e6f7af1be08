"""Checks one variant of a `kernel.yaml`, and works out its hashes."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from gputool.emulator.architectures import FIRST_WITH_CLUSTERS, capability_of
from gputool.messages.errors import unknown
from gputool.source.files import TEXT, SourceText
from gputool.source.line_marks import files_in
from gputool.source.templates import function_of
from gputool.spec import arguments, schema
from gputool.spec.expressions import Expression
from gputool.spec.files import existing_file
from gputool.spec.languages.language import Described, Language, Source
from gputool.spec.languages.python.functions import Imports, PythonFunction
from gputool.spec.languages.table import LANGUAGES, languages_by_ending
from gputool.spec.languages.triton.capture import CapturedKernel
from gputool.spec.model import DEVICE_NAMES, ArrayArgument, LaunchRule, Variant, digest
from gputool.spec.parameter_lists import Arguments, default_list, is_passed, pointers_of
from gputool.spec.plan import Allowance, Memory, Value
from gputool.spec.scope import Scope
from gputool.spec.structs import Types
from gputool.spec.tensor_maps import TensorMapRule

# Edits to the catalogue that change no right result, and so leave stored entries fresh.
_HARMLESS_EDITS = {
    "storage bits = 0; // Left unset, PoCL 3.0 can lose the store into it.": "storage bits;"
}
# These do not change what a configuration computes, or how fast.
_UNHASHED = {"name", "description", "extends", "suits", "constraints", "parameters", "allow"}
_VARIANT_CHECKS = {"tolerance", "finite_only"}


def _stated(section: schema.Section, keys: set[str]) -> dict[str, Any]:
    """Defaults are left out, so that a key added to the format changes no hash."""
    return section.model_dump(include=keys, exclude_defaults=True, warnings=False)


def _files(item: schema.Implementation) -> list[str]:
    return item.source if isinstance(item.source, list) else [str(item.source)]


def language_of(scope: Scope, item: schema.Implementation) -> Language:
    if item.source is None:
        raise scope.error("source", "this key is required. Name the kernel's source file.")
    named = LANGUAGES[item.language] if item.language else None
    if isinstance(item.source, SourceText):
        if named:
            return named
        *others, last = (name for name, language in LANGUAGES.items() if not language.is_function)
        raise scope.error("language", f"text needs one: {', '.join(others)} or {last}.")
    ending, by_ending = Path(_files(item)[-1]).suffix.lower(), languages_by_ending()
    usual = by_ending.get(ending)
    # A file of functions stays one, whatever language its variant inherits.
    if usual and (not named or (usual.is_function and ending not in named.endings)):
        return usual
    if named:
        return named
    raise scope.error("source", f"{unknown('file ending', ending, by_ending)} Or add `language`.")


@dataclass(frozen=True)
class VariantLoader:
    path: Path
    kernel: schema.Kernel
    types: Types
    # The top level's arguments, without the local arrays.
    listed: Arguments
    functions: Mapping[str, PythonFunction]
    # The top level's derived values that depend on a parameter.
    tuned: Mapping[str, Expression]
    # The function that `define` was given as a source.
    captured: CapturedKernel | None

    def load(self, scope: Scope, item: schema.Implementation) -> Variant:
        language, kernel, types = language_of(scope, item), self.kernel, self.types
        captured = self.captured if self.captured and self.captured.source == item.source else None
        source = language.read(self._described(scope, item, language, captured))
        if source.parameters:
            constraints = [*item.constraints, *source.constraints]
            item = item.model_copy(
                update={"parameters": source.parameters, "constraints": constraints}
            )
        scope.declare("parameters", [*DEVICE_NAMES, *item.parameters, *self.tuned])
        derived = {**self.tuned, **scope.derive(item.derived)}
        scalars = tuple(
            arguments.scalar(scope.inside(f"scalars[{i}]"), scalar, [scalar.value], types)
            for i, scalar in enumerate(item.scalars)
            if not scalar.is_tensor_map
        )
        scratch = tuple(
            arguments.scratch(scope.inside(f"scratch[{i}]"), array, types)
            for i, array in enumerate(item.scratch)
        )
        private: Arguments = (*scalars, *scratch)
        private_names = [each.name for each in item.scalars] + [each.name for each in item.scratch]
        scope.check_unique(
            "scratch", [*(argument.name for argument in kernel.arguments), *private_names]
        )
        passable = [
            argument.name
            for argument in kernel.arguments
            if is_passed(arguments.memory_of(argument), language)
            and (language.has_tensor_maps or not argument.is_tensor_map)
        ] + private_names
        tensor_maps = self._tensor_maps(scope, item, scratch, language)
        default = default_list(passable, [*self.listed, *private], tensor_maps, language)
        only = schema.LaunchSection.model_construct(shared_memory=item.shared_memory)
        launches = [
            (scope.inside(f"launches[{i}]"), launch) for i, launch in enumerate(item.launches)
        ]
        rules = [
            _launch(*launch, item, passable, default, language)
            for launch in launches or [(scope, only)]
        ]
        for rule in rules:
            _check_entry(scope, rule.entry, source.text, language)
        watched = _watched(item, source.imports, captured)
        source_hash, trial_hash = self._hashes(item, source.hashed_text or source.text, *watched)
        released_text = source.released_text or source.text
        released_hashes = self._hashes(item, released_text, watches_imports=False)
        used_maps = tuple(
            each for each in tensor_maps if any(each.name in rule.arguments for rule in rules)
        )
        needs_sm_90 = bool(used_maps) or any(rule.cluster for rule in rules)
        least = max(capability_of(item.arch or ""), FIRST_WITH_CLUSTERS * needs_sm_90)
        requires = [*item.requires, *([f"device_capability >= {least}"] if least else [])]
        searched = [f"-I{folder}" for folder in source.searched]
        return Variant(
            name=item.name,
            where=scope.prefix,
            language=language,
            source=source.text,
            source_path=source.path.resolve(),
            suits=tuple(item.suits),
            parameters={name: tuple(values) for name, values in item.parameters.items()},
            derived=derived,
            constraints=scope.many("constraints", item.constraints),
            requires=scope.many("requires", requires),
            defines=scope.macros(item.defines),
            flags=(*source.flags, *searched),
            written_flags=(*item.flags, *searched),
            imports=source.imports,
            pickled=captured.pickled if captured else None,
            scratch=scratch,
            local_arrays=tuple(
                self._local(Scope(f"{self.path}: arguments[{i}].", scope.names), argument)
                for i, argument in enumerate(kernel.arguments)
                if argument.role == "local" and argument.name in passable
            ),
            scalars=scalars,
            launches=tuple(rules),
            pointers=pointers_of([*self.listed, *private], rules, language),
            tensor_maps=used_maps,
            least_capability=least,
            tolerance=item.tolerance or schema.Tolerance(),
            finite_only=item.finite_only,
            allowed=tuple(_allowance(scope, allowed, source) for allowed in item.allow),
            autotuning=source.autotuning,
            source_hash=source_hash,
            trial_hash=trial_hash,
            released_source_hash=released_hashes[0],
            released_trial_hash=released_hashes[1],
        )

    def _hashes(
        self, item: schema.Implementation, source: str, *more: object, watches_imports: bool = True
    ) -> tuple[str, str]:
        """Of what it computes, and of that with how it is checked."""
        for new, released in _HARMLESS_EDITS.items():
            source = source.replace(new, released)
        computed = [
            source,
            _stated(self.kernel, {"arguments", "derived", "structs"}),
            _stated(item, set(schema.Implementation.model_fields) - _UNHASHED - _VARIANT_CHECKS),
            *more,
        ]
        functions = self.functions.values()
        checked = [
            [(function.name, function.text) for function in functions],
            self.kernel.depth,
            _stated(item, _VARIANT_CHECKS),
        ]
        if watches_imports:
            checked += [module.text for function in functions for module in function.imports]
        return digest(computed), digest([computed, checked])

    def _local(self, scope: Scope, item: schema.Argument) -> ArrayArgument:
        # Only its bytes matter, so it may be of vectors.
        dtype = arguments.element_type(scope, item.type, self.types, is_array=False)
        shape = scope.many("shape", item.shape or ())
        return ArrayArgument(item.name, dtype, shape, "local", memory=Memory.LOCAL)

    def _tensor_maps(
        self, scope: Scope, item: schema.Implementation, scratch: Arguments, language: Language
    ) -> list[TensorMapRule]:
        """A variant whose language has none takes the arrays in place of the kernel's own."""
        places: list[tuple[Scope, schema.Typed]] = [
            (Scope(f"{self.path}: arguments[{i}].", scope.names), argument)
            for i, argument in enumerate(self.kernel.arguments)
            if language.has_tensor_maps
        ]
        places += [(scope.inside(f"scalars[{i}]"), scalar) for i, scalar in enumerate(item.scalars)]
        arrays = {x.name: x for x in (*self.listed, *scratch) if isinstance(x, ArrayArgument)}
        return [
            arguments.tensor_map(place, written, arrays, language)
            for place, written in places
            if written.is_tensor_map
        ]

    def _described(
        self,
        scope: Scope,
        item: schema.Implementation,
        language: Language,
        captured: CapturedKernel | None,
    ) -> Described:
        home = self.path.parent
        folders = [home / folder for folder in self.kernel.include]
        for folder in folders:
            if not (language.is_function or folder.is_dir()):
                raise Scope(f"{self.path}: ").error("include", f"there is no folder {folder}.")
        files: list[Path | str] = [str(item.source)]
        if not isinstance(item.source, SourceText):
            files = [existing_file(home, name, scope.prefix + "source") for name in _files(item)]
        entries = [item.entry, *(launch.entry for launch in item.launches)]
        return Described(
            files=files,
            path=files[-1] if isinstance(files[-1], Path) else self.path,
            home=home,
            folders=folders,
            flags=item.flags,
            macro_values=[str(item.defines), str(item.parameters)],
            entry=item.entry,
            entries=[entry for entry in entries if entry],
            has_parameters=bool(item.parameters),
            captured=captured,
            error=scope.error,
        )


def _watched(
    item: schema.Implementation, imports: Imports, captured: CapturedKernel | None
) -> list[object]:
    """What else decides the results. It is empty for most kernels, whose hashes then stay."""
    watched: list[object] = [module.text for module in imports]
    if captured:
        watched.append(captured.fingerprint)
    inherits = ["shared_memory" not in launch.model_fields_set for launch in item.launches]
    if item.shared_memory and any(inherits):
        watched.append(inherits)
    return watched


def _allowance(scope: Scope, item: schema.Allowed, source: Source) -> Allowance:
    """A line is the source's own, unless a file is named."""
    files, path = files_in(source.text), source.path
    file = PureWindowsPath(item.file).name if item.file else None
    if file and files and file not in files:
        raise scope.error("allow", unknown("file", file, sorted(files)))
    file_name = path.name if path.name in files or not files else TEXT.name
    return Allowance(
        item.finding, item.reason, file or (file_name if item.line else None), item.line
    )


def _check_entry(scope: Scope, entry: str, source: str, language: Language) -> None:
    function = function_of(entry)
    if function != entry and not language.has_templates:
        raise scope.error("entry", f"{language} has no templates. Name the kernel alone.")
    if not (language.dialect or language.is_function):
        return
    # A name made by token pasting is left for the compiler to find.
    if "##" not in source and not re.search(rf"\b{function}\b", source):
        defined = re.findall(r"(?:void|def|KERNEL\(.*?\))\s+(\w+)\s*\(", source)
        raise scope.error("entry", unknown("entry point", function, defined))


def _launch(
    scope: Scope,
    written: schema.LaunchSection,
    variant: schema.Implementation,
    passable: Collection[str],
    default: Sequence[str],
    language: Language,
) -> LaunchRule:
    no_geometry: list[Value] | None = [1] if language.is_function else None
    decides_block = language.block_size is not None
    if decides_block and (
        written.block or variant.block or written.shared_memory or written.defines
    ):
        problem = "works out its block and its shared memory, and has no `defines` by launch"
        advice = "Remove it: `num_warps` is a parameter"
        raise scope.error("block", f"{language.name.capitalize()} {problem}. {advice}.")
    entry = written.entry or variant.entry
    block = [1] if decides_block else written.block or variant.block or no_geometry
    grid = written.grid or variant.grid or no_geometry
    if entry is None or block is None or grid is None:
        missing = "entry" if entry is None else "block" if block is None else "grid"
        raise scope.error(missing, "this key is required. Add it.")
    has_own_shared = "shared_memory" in written.model_fields_set or decides_block
    cooperative = variant.cooperative if written.cooperative is None else written.cooperative
    if cooperative and not language.has_cooperative_launch:
        raise scope.error("cooperative", f"{language} has no cooperative launch. Remove it.")
    cluster = written.cluster or variant.cluster or []
    if cluster and not language.has_clusters:
        raise scope.error("cluster", f"{language} has no such key for clusters. Remove it.")
    for name in written.arguments or ():
        if name not in passable and (name.isidentifier() or language.is_function):
            raise scope.error("arguments", unknown("argument", name, passable))
    return LaunchRule(
        entry=entry,
        arguments=tuple(default if written.arguments is None else written.arguments),
        block=scope.many("block", block),
        grid=scope.many("grid", grid),
        shared_memory=scope.one(
            "shared_memory", written.shared_memory if has_own_shared else variant.shared_memory
        ),
        when=scope.one("when", written.when),
        defines=scope.macros(written.defines),
        cooperative=cooperative,
        cluster=scope.many("cluster", cluster),
    )
