"""Compiles a CUDA source to PTX."""

import contextlib
import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gputool.emulator.architectures import Architecture, capability_of
from gputool.emulator.cuda import clang, headers, intermediate
from gputool.emulator.cuda.lacking import lacking_feature
from gputool.emulator.cuda.options import options_of
from gputool.emulator.cuda.other_cards import differences, macros_for
from gputool.emulator.errors import BadSource, Unsupported
from gputool.emulator.ptx.targets import check_specific_target
from gputool.emulator.toolchain import Toolchain, digest
from gputool.source.line_marks import OUTPUT_MARK, unescaped
from gputool.source.nvcc import as_nvcc_sees_it, in_clangs_syntax
from gputool.source.pruning.clang import END, Unit
from gputool.source.pruning.retry import Refused, build_pruning, notes_on

# The value of the variable with this name and a number is the address of a wanted expression.
WANTED = "gt_wanted_"
UNIT = "unit"
MAX_PASSES = 12
# Each takes 1 to 30 MB.
PRECOMPILED_KEPT = 24
_DEVICE = (
    *(*clang.CUDA, "--cuda-device-only", "--target=x86_64-linux-musl", "-std=c++17", "-w", "-O2"),
    *("-fno-caret-diagnostics", "-ferror-limit=0"),
)
_READING = (*clang.TO_IR, "-Xclang=-fno-diagnostics-use-presumed-location")
_PRECOMPILING = ("-Xclang=-emit-pch", "-Xclang=-fmodules-embed-all-files")
# A missing header is taken as empty, and listed.
_LISTING = tuple(f"-Xclang={word}" for word in ("-MG", "-dependency-file", "used.d", "-MT", "unit"))


class _Read(NamedTuple):
    ir: str
    # The constants that clang made, and that the source did not ask for.
    unasked: list[str]
    # On what was left out, and the error of each such part.
    notes: list[str]
    removal_errors: list[str]


class Source:
    """It is read once, and can then be built with and without optimising."""

    def __init__(
        self,
        toolchain: Toolchain,
        architecture: Architecture,
        text: str,
        appendix: str,
        wanted: Sequence[str],
        flags: Sequence[str],
    ) -> None:
        """`wanted` are the addresses of kernels and variables. Errors in the `appendix` stand."""
        self._toolchain, self._options = toolchain, options_of(flags)
        self._architecture, self.fuses = architecture, self._options.fuses
        self._reading = (*_DEVICE, *clang.target_flags(architecture))
        named = self._options.architectures
        own = (name for name in named if capability_of(name) == architecture.capability)
        self._target = max(own, default=architecture.target)
        # Findings name the user's line that called into these.
        sound = tuple(map(str, headers.folders(toolchain)))
        searched = self._options.folders
        self.libraries = (
            *sound,
            *(f"{folder}/{name}/" for folder in searched for name in clang.LIBRARIES),
        )
        pointers = (
            f"__device__ void *{WANTED}{i} = (void *){expression};\n"
            for i, expression in enumerate(wanted)
        )
        with toolchain.cache.workshop() as folder:
            for_clang = in_clangs_syntax(as_nvcc_sees_it(text, flags))
            source = f"{for_clang}\n{END}\n{appendix}\n{''.join(pointers)}"
            (folder / "source.cu").write_text(source, "utf-8")
            preprocessed = self._preprocess_for_the_emulator(folder)
            listed = re.findall(r"(?:\\ |[^\s\\])+", (folder / "used.d").read_text("utf-8"))[1:]
            self.missing_headers = [
                name for name in listed if not (folder / name.replace("\\ ", " ")).exists()
            ]
            preprocess = functools.partial(self._preprocess_if_it_can, folder)
            others = differences(
                self._target, text, preprocessed, preprocess, named, self.libraries
            )
            self.unchecked = others.unchecked
            # The preprocessed text has every header in it, so no edit to one can be missed.
            depends_on = (preprocessed, self._reading, flags, self.libraries, toolchain.version)
            self._key = digest(*depends_on, clang.version_of_the_code())
            translate = functools.partial(self._translate, preprocessed, sound, folder)
            read = _Read(*json.loads(toolchain.cache.remembered(f"{self._key}.ll", translate)))
        check_specific_target(read.ir, self._target)
        self.ir, self.removal_errors = read.ir, read.removal_errors
        self.remarks = [*self._options.remarks, *others.remarks, *read.notes]
        if self.missing_headers:
            self.remarks.append(f"not found, and taken as empty: {', '.join(self.missing_headers)}")
        # The variables that a card's build would not have where this one has them.
        self.extra_variables = {*read.unasked, *(f"{WANTED}{i}" for i in range(len(wanted)))}

    def _translate(self, preprocessed: str, sound: tuple[str, ...], folder: Path) -> str:
        """Returns a `_Read`, as JSON."""
        unit = Unit(f"{UNIT}.cu", preprocessed, sound, self.libraries)
        meaning = [*self._options.standard, *self._options.arithmetic]
        included = self._precompiled(unit.split_off_headers(), folder, meaning)
        if self._options.is_device_by_default:
            unit.make_all_device_functions()
        self._read(unit, folder, [*meaning, *included])
        ir = intermediate.with_cluster_shapes((folder / "output").read_text("utf-8", "replace"))
        ir = intermediate.with_open_variables(intermediate.only_what_is_used(ir), WANTED)
        ir, unasked = intermediate.split_off_constants(ir)
        ir = intermediate.with_a_cards_accesses(ir)
        errors = [unit.with_cause(removal.error) for removal in unit.removals]
        return json.dumps(_Read(ir, list(unasked), notes_on(unit.removals), errors))

    def _preprocess(self, folder: Path, flags: Sequence[str] = ()) -> str:
        options = self._options
        user_flags = [
            *options.preprocessing,
            *options.standard,
            *(f"-I{x}" for x in options.folders),
        ]
        words = (
            "-E",
            *headers.flags(self._toolchain),
            *user_flags,
            *(flags or macros_for(self._target)),
            *_LISTING,
            "source.cu",
        )
        done = self._toolchain.run("clang", *self._reading, *words, "-o", "unit.cu", folder=folder)
        if done.returncode:
            raise BadSource(done.stderr.strip())
        output = (folder / "unit.cu").read_text("utf-8", "replace")
        return OUTPUT_MARK.sub(lambda mark: unescaped(mark[0]), output)

    def _preprocess_if_it_can(self, folder: Path, flags: Sequence[str]) -> str | None:
        with contextlib.suppress(BadSource):
            return self._preprocess(folder, flags)
        return None

    def _preprocess_for_the_emulator(self, folder: Path) -> str:
        """An `#error` that only rules out the emulated architecture is no fault of the kernel."""
        try:
            return self._preprocess(folder)
        except BadSource as error:
            for name in self._options.architectures:
                if self._preprocess_if_it_can(folder, macros_for(name)):
                    first = str(error).partition("\n")[0]
                    raise Unsupported(f"{name}, which this needs: {first}") from None
            raise

    def _read(self, unit: Unit, folder: Path, flags: Sequence[str]) -> None:
        """Into the file `output`, leaving out more on each pass."""

        def build(text: str) -> str | None:
            (folder / unit.name).write_text(text, "utf-8")
            words = ("clang", *self._reading, *_READING, *flags, unit.name, "-o", "output")
            done = self._toolchain.run(*words, folder=folder)
            return done.stderr if done.returncode else None

        unit.empty_host_functions()
        try:
            build_pruning(unit, build, MAX_PASSES)
        except Refused as refusal:
            raise self._failure(str(refusal)) from None

    def _precompiled(self, unit: Unit, folder: Path, flags: Sequence[str]) -> list[str]:
        """The flags that bring in these headers. libc++ and CUB take seconds to read as text."""
        toolchain = self._toolchain
        key = digest(
            re.sub(r"\n\s*\n", "\n", unit.text), self._reading, _READING, flags, toolchain.home
        )
        if not (kept := toolchain.cache.find(f"{key}.pch")):
            self._read(unit, folder, [*flags, *_PRECOMPILING])
            kept = toolchain.cache.keep(folder / "output", f"{key}.pch")
            toolchain.cache.trim("*.pch", PRECOMPILED_KEPT)
        return [f"-Xclang={word}" for word in ("-include-pch", kept, "-fno-validate-pch")]

    def is_users(self, file: str) -> bool:
        return not file.startswith(self.libraries)

    def failure_of(self, name: str, index: int) -> Exception:
        """For a body that was left out of this unit, and that the kernel turns out to need."""
        if name != UNIT:
            return Unsupported("a function of a library, which clang does not build")
        return self._failure(self.removal_errors[index])

    def _failure(self, error: str) -> Exception:
        if feature := lacking_feature(error):
            return Unsupported(feature, error.partition("error:")[0])
        if lacking := [
            missing_header
            for missing_header in self.missing_headers
            if missing_header.partition("/")[0] in clang.LIBRARIES
        ]:
            what = f"<{lacking[0]}>. Name the folder that holds it in `include`"
            return Unsupported(what, error.partition("error:")[0])
        if self.unchecked:
            return Unsupported(
                f"the architecture that it is written for: {self.unchecked}\n{error}"
            )
        if self.missing_headers:
            names = ", ".join(self.missing_headers)
            error += f"\nNot found, and taken as empty: {names}. `include` adds folders to search."
        return BadSource(error)

    def ptx(self, is_optimised: bool) -> str:
        how = (self._architecture, self.ir, is_optimised, self.fuses)
        write = functools.partial(clang.ptx_of, self._toolchain, *how)
        return self._toolchain.cache.remembered(f"{self._key}-{is_optimised:d}.ptx", write)
