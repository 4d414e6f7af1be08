"""Checks one variant of a `kernel.yaml`, and works out its hashes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from gputool.spec import arguments, schema, triton_loading, triton_source
from gputool.spec.documents import read_text
from gputool.spec.entries import function_of
from gputool.spec.errors import unknown
from gputool.spec.expressions import Expression
from gputool.spec.functions import Imports, PythonFunction
from gputool.spec.headers import WholeSource, whole_source
from gputool.spec.imports import local_imports
from gputool.spec.model import DEVICE_NAMES, ArrayArgument, LaunchRule, Variant, digest
from gputool.spec.plan import Allowance, Memory, Value
from gputool.spec.scope import Scope
from gputool.spec.sources import LANGUAGES, TEXT, existing_file
from gputool.spec.structs import Types
from gputool.spec.triton_capture import CapturedKernel
from gputool.spec.triton_versions import warn_if_untested

# These do not change what a configuration computes, or how fast.
_UNHASHED = {"name", "description", "extends", "suits", "constraints", "parameters", "allow"}
_VARIANT_CHECKS = {"tolerance", "finite_only"}


def _stated(section: schema.Section, keys: set[str]) -> dict[str, Any]:
    """Defaults are left out, so that a key added to the format changes no hash."""
    return section.model_dump(include=keys, exclude_defaults=True, warnings=False)


def _files(item: schema.Implementation) -> list[str]:
    return item.source if isinstance(item.source, list) else [str(item.source)]


def language_of(scope: Scope, item: schema.Implementation) -> str:
    if item.source is None:
        raise scope.error("source", "this key is required. Name the kernel's source file.")
    if isinstance(item.source, schema.SourceText) and not item.language:
        raise scope.error("language", "text needs one: opencl, cuda, hip, portable or triton.")
    ending = "" if isinstance(item.source, schema.SourceText) else Path(_files(item)[-1]).suffix
    if not item.language and (ending := ending.lower()) not in LANGUAGES:
        raise scope.error(
            "source", f"{unknown('file ending', ending, LANGUAGES)} Or add `language`."
        )
    return (
        "python"
        if ending == ".py" and item.language != "triton"
        else item.language or LANGUAGES[ending]
    )


@dataclass(frozen=True)
class VariantLoader:
    path: Path
    kernel: schema.Kernel
    types: Types
    functions: Mapping[str, PythonFunction]
    # The top level's derived values that depend on a parameter.
    tuned: Mapping[str, Expression]
    # The function that `define` was given as a source.
    captured: CapturedKernel | None

    def load(self, scope: Scope, item: schema.Implementation) -> Variant:
        language, kernel, types = language_of(scope, item), self.kernel, self.types
        whole, source_path = self._source(scope, item, language)
        source, imports = whole.text, Imports()
        captured = self.captured if self.captured and self.captured.source == item.source else None
        if language == "python":
            imports = local_imports(source, source_path.resolve())
        elif language == "triton":
            warn_if_untested()
            imports = _triton_imports(scope, item, source, source_path.resolve(), captured)
            item = _with_autotuning(item, source, source_path.resolve(), imports, captured)
        scope.declare("parameters", [*DEVICE_NAMES, *item.parameters, *self.tuned])
        derived = {**self.tuned, **scope.derive(item.derived)}
        own = [one.name for one in item.scalars] + [one.name for one in item.scratch]
        scope.check_unique("scratch", [*(one.name for one in kernel.arguments), *own])
        passed = [one.name for one in kernel.arguments if _is_passed(one, language)] + own
        only = schema.Launch.model_construct(shared_memory=item.shared_memory)
        launches = [(scope.inside(f"launches[{i}]"), one) for i, one in enumerate(item.launches)]
        rules = [_launch(*one, item, passed, language) for one in launches or [(scope, only)]]
        for rule in rules:
            _check_entry(scope, rule.entry, source, language)
        source_hash, trial_hash = self._hashes(item, source, *_watched(item, imports, captured))
        released_hashes = self._hashes(item, whole.released_text, watches_imports=False)
        searched = [f"-I{folder}" for folder in whole.searched]
        return Variant(
            name=item.name,
            where=scope.prefix,
            language=language,
            source=source,
            source_path=source_path.resolve(),
            suits=tuple(item.suits),
            parameters={name: tuple(values) for name, values in item.parameters.items()},
            derived=derived,
            constraints=scope.many("constraints", item.constraints),
            requires=scope.many("requires", item.requires),
            defines=scope.macros(item.defines),
            flags=(*whole.flags, *searched),
            written_flags=(*item.flags, *searched),
            imports=imports,
            pickled=captured.pickled if captured else None,
            scratch=tuple(
                arguments.scratch(scope.inside(f"scratch[{i}]"), one, types)
                for i, one in enumerate(item.scratch)
            ),
            local_arrays=tuple(
                self._local(Scope(f"{self.path}: arguments[{i}].", scope.names), one)
                for i, one in enumerate(kernel.arguments)
                if one.role == "local" and one.name in passed
            ),
            scalars=tuple(
                arguments.scalar(scope.inside(f"scalars[{i}]"), one, [one.value], types)
                for i, one in enumerate(item.scalars)
            ),
            launches=tuple(rules),
            tolerance=item.tolerance or schema.Tolerance(),
            finite_only=item.finite_only,
            allowed=tuple(_allowance(scope, one, source_path, source) for one in item.allow),
            source_hash=source_hash,
            trial_hash=trial_hash,
            released_source_hash=released_hashes[0],
            released_trial_hash=released_hashes[1],
        )

    def _hashes(
        self, item: schema.Implementation, source: str, *more: object, watches_imports: bool = True
    ) -> tuple[str, str]:
        """Of what it computes, and of that with how it is checked."""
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

    def _source(
        self, scope: Scope, item: schema.Implementation, language: str
    ) -> tuple[WholeSource, Path]:
        home, files = self.path.parent, list[Path | str]()
        folders = [home / folder for folder in self.kernel.include]
        for folder in folders if language != "python" else ():
            if not folder.is_dir():
                raise Scope(f"{self.path}: ").error("include", f"there is no folder {folder}.")
        if isinstance(item.source, schema.SourceText):
            path, files = self.path, [str(item.source)]
        else:
            for name in _files(item):
                files.append(path := existing_file(home, name, scope.prefix + "source"))
        if language == "python":
            return WholeSource(text := read_text(path), text), path
        if language == "triton":
            if isinstance(files[-1], str):
                text, path = triton_source.marked(files[-1], TEXT.name), home / TEXT
            else:
                text = triton_source.marked(read_text(path), path.name)
            return WholeSource(text, text), path
        macros = [str(item.defines), str(item.parameters)]
        return whole_source(files, path, language, home, folders, item.flags, macros), path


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


def _triton_imports(
    scope: Scope,
    item: schema.Implementation,
    source: str,
    path: Path,
    captured: CapturedKernel | None,
) -> Imports:
    """Those of the statements that its entries need. It also checks that those exist."""
    text = triton_source.unmarked(source)
    kernels, needed = triton_source.kernels_in(triton_source.parsed(text, path)), []
    for entry in filter(None, [item.entry, *(launch.entry for launch in item.launches)]):
        if captured and entry == captured.name:
            continue
        if entry not in kernels:
            raise scope.error("entry", unknown("@triton.jit function", entry, kernels))
        needed.append(triton_source.needed_for(text, path, entry, not item.parameters))
    return local_imports("\n".join(needed), path, searches_path=True)


def _with_autotuning(
    item: schema.Implementation,
    source: str,
    path: Path,
    imports: Imports,
    captured: CapturedKernel | None,
) -> schema.Implementation:
    """With no parameters of its own, it gets the configurations of `@triton.autotune`."""
    text, entry = triton_source.unmarked(source), item.entry
    if item.parameters or not entry:
        return item
    if captured and entry == captured.name:
        kernel = captured.kernel
    elif triton_source.is_autotuned(triton_source.parsed(text, path), entry):
        with triton_loading.aimed_at(80):
            kernel = triton_loading.load_kernel(text, path, imports, entry, keeps_autotune=True)
    else:
        return item
    parameters, conditions = triton_loading.autotuned(kernel, f"{path}: {entry}")
    return item.model_copy(
        update={"parameters": parameters, "constraints": item.constraints + conditions}
    )


def _allowance(scope: Scope, item: schema.Allowed, path: Path, source: str) -> Allowance:
    """A line is the source's own, unless a file is named."""
    files = {PureWindowsPath(name).name for name in re.findall(r'(?m)^#line 1 "(.*)"', source)}
    file = PureWindowsPath(item.file).name if item.file else None
    if file and files and file not in files:
        raise scope.error("allow", unknown("file", file, sorted(files)))
    own = path.name if path.name in files or not files else TEXT.name
    return Allowance(item.finding, item.reason, file or (own if item.line else None), item.line)


def _is_passed(item: schema.Argument, language: str) -> bool:
    """A variant whose language lacks symbols takes an array, and one without locals nothing."""
    exists = arguments.exists_in(memory := arguments.memory_of(item), language)
    return {Memory.LOCAL: exists, Memory.SYMBOL: not exists}.get(memory, True)


def _check_entry(scope: Scope, entry: str, source: str, language: str) -> None:
    function = function_of(entry)
    if function != entry and language not in ("cuda", "hip"):
        raise scope.error("entry", f"{language} has no templates. Name the kernel alone.")
    if language == "python" and re.search(rf"@triton\.jit.*\s+def {function}\b", source):
        raise scope.error("language", f"{function} is a Triton kernel. Add `language: triton`.")
    # A name made by token pasting is left for the compiler to find.
    if "##" not in source and not re.search(rf"\b{function}\b", source):
        defined = re.findall(r"(?:void|def|KERNEL\(.*?\))\s+(\w+)\s*\(", source)
        raise scope.error("entry", unknown("entry point", function, defined))


def _launch(
    scope: Scope,
    own: schema.Launch,
    variant: schema.Implementation,
    passed: Collection[str],
    language: str,
) -> LaunchRule:
    no_geometry: list[Value] | None = [1] if language == "python" else None
    if language == "triton" and (own.block or variant.block or own.shared_memory or own.defines):
        problem = "Triton works out its block and its shared memory, and has no `defines` by launch"
        raise scope.error("block", f"{problem}. Remove it: `num_warps` is a parameter.")
    entry = own.entry or variant.entry
    block = [1] if language == "triton" else own.block or variant.block or no_geometry
    grid = own.grid or variant.grid or no_geometry
    if entry is None or block is None or grid is None:
        missing = "entry" if entry is None else "block" if block is None else "grid"
        raise scope.error(missing, "this key is required. Add it.")
    has_own_shared = "shared_memory" in own.model_fields_set or language == "triton"
    cooperative = variant.cooperative if own.cooperative is None else own.cooperative
    if cooperative and language not in ("cuda", "hip", "triton"):
        raise scope.error("cooperative", f"{language} has no cooperative launch. Remove it.")
    for name in own.arguments or ():
        if name not in passed and (name.isidentifier() or language == "python"):
            raise scope.error("arguments", unknown("argument", name, passed))
    return LaunchRule(
        entry=entry,
        arguments=tuple(passed if own.arguments is None else own.arguments),
        block=scope.many("block", block),
        grid=scope.many("grid", grid),
        shared_memory=scope.one(
            "shared_memory", own.shared_memory if has_own_shared else variant.shared_memory
        ),
        when=scope.one("when", own.when),
        defines=scope.macros(own.defines),
        cooperative=cooperative,
    )
