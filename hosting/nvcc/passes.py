"""Builds a .cu file: its device code to LLVM IR, and its host code to an object that holds that."""

import functools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputool.emulator.architectures import Architecture, capability_of
from gputool.emulator.cuda import clang, intermediate, other_cards
from gputool.emulator.cuda.options import Options
from gputool.emulator.errors import NotOnThisArchitecture, Unsupported
from gputool.emulator.ptx.targets import check_specific_target
from gputool.emulator.toolchain import Toolchain, digest
from gputool.hosting.layout import Toolkit
from gputool.hosting.nvcc import precompiled, relocatable
from gputool.hosting.nvcc.command import Command, is_an_sdks
from gputool.hosting.nvcc.image import Image
from gputool.source.flags import SEARCH_PATHS
from gputool.source.nvcc import in_clangs_syntax

_BOTH = (
    *(*clang.CUDA, *clang.LENIENT, "--target=x86_64-linux-gnu"),
    # Without it, clang launches kernels through calls that CUDA has dropped.
    "-Xclang=-target-sdk-version=12.4",
    # The new one leaves it to a linker of its own to register relocatable code.
    "--no-offload-new-driver",
    "-D__CUDACC_VER_BUILD__=0",
)
_DEVICE = ("--cuda-device-only", "-O2", "-Wno-everything", "-Wunused-result", *clang.TO_IR)
_HOST = ("--cuda-host-only", "-w", "-fPIC", "-gline-tables-only", "-gdwarf-4", "-fno-strict-return")
# Libraries that take `__NVCC__` to mean nvcc's own built-in functions.
_TOLD_THE_TRUTH = (*clang.LIBRARIES, "Eigen", "boost", "c10")
_NOT_THE_USERS = (*clang.LIBRARIES, "c10", "ATen", "torch", "pybind11", "gputool_pytorch")
_DROPPED_RESULT = re.compile(r"(?m)^(.+):(\d+):\d+: warning: ignoring return value")
_DROPPED_RESULTS_WARNING = re.compile(
    r"(?m)^.*warning: ignoring return value.*\n(?: .*\n|.*: note: .*\n)*"
)
_ONLY_FOR_NVCC = re.compile(
    r"(?m)^(.+):\d+:\d+: error: (?:invalid % escape|.* cannot be 'extern'"
    r'|expected .*\n.*"[=+]?[rlhfdn]"\s*\('
    r"|.*\n.*(?:<<\s+<|<\s+<<|>>\s+>|>\s+>>))"
)
_MANAGED = re.compile(r'(?m)^@([\w.$]+) = (.*), section "gputool_managed"')
# Kernels for cards before this use functions that the headers lack, or define some that they have.
OLDEST_CAPABILITY = 60
VOLTA = 70
NO_NVCC_MACRO = (
    "__NVCC__ was not defined, as libraries such as CCCL would take clang for nvcc. Code under it "
    "was left unchecked"
)


class BuildFailed(Exception):
    """The argument is the compiler's log."""


@dataclass(frozen=True)
class Compiler:
    toolchain: Toolchain
    toolkit: Toolkit
    architecture: Architecture
    command: Command
    options: Options
    # For temporary files.
    folder: Path
    # For each of the user's files that clang reads a copy of, that copy.
    _mended: dict[str, str] = field(default_factory=dict)

    @property
    def _searched(self) -> list[str]:
        named = (flag.value for flag in self.command.preprocessing if flag.name in SEARCH_PATHS)
        return [*filter(None, named), *self._inherited_folders]

    @property
    def _inherited_folders(self) -> list[str]:
        paths = (os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH"))
        return [
            folder
            for path in paths
            for folder in path.split(":")
            if folder and not is_an_sdks(folder)
        ]

    @property
    def _system_folders(self) -> list[str]:
        system = json.loads(self.toolkit.system_headers.read_text())
        of_cpp = [folder for folder in system if "/c++/" in folder]
        of_gcc = [folder for folder in system if "/lib/gcc/" in folder and folder not in of_cpp]
        rest = [folder for folder in system if folder not in (*of_cpp, *of_gcc)]
        return [
            str(self.toolkit.include),
            *of_cpp,
            str(self.toolchain.home / "lib/include"),
            *rest,
            *of_gcc,
        ]

    @property
    def _target(self) -> str:
        """A card runs the code for the latest architecture that is not later than its own."""
        fitting = (
            name
            for name in self.options.architectures
            if OLDEST_CAPABILITY <= capability_of(name) <= self.architecture.capability
        )
        return max(fitting, key=lambda x: (capability_of(x), x), default=self.architecture.target)

    @property
    def _compiled_for(self) -> int:
        return capability_of(self._target)

    def _defines_nvcc(self, source: str) -> bool:
        """CMake goes by it to choose the flags that it passes."""
        libraries = (Path(folder, name) for folder in self._searched for name in _TOLD_THE_TRUTH)
        return Path(source).name == "CMakeCUDACompilerId.cu" or not any(map(Path.is_dir, libraries))

    def _common_words(self, source: str) -> list[str]:
        command, named = self.command, self.options.architectures
        has_no_volta = all(capability_of(name) < VOLTA for name in named)
        return [
            *(*_BOTH, *clang.target_flags(self.architecture)),
            *(self.options.standard or ["-std=c++17"]),
            *(["-D__NVCC__"] if self._defines_nvcc(source) else ()),
            *(["-D__GT_BEFORE_VOLTA"] if has_no_volta else ()),
            *(["-fgpu-rdc"] if command.is_relocatable else ()),
            *command.macros_of_flags,
            *("-include", str(self.toolkit.include / "gputool_runtime/program.h")),
            *command.preprocessor_words,
            *(f"-isystem{folder}" for folder in (*self._inherited_folders, *self._system_folders)),
        ]

    def _with_pytorch(self, source: str, *words: str) -> list[str]:
        """What gives a pass with these words PyTorch's headers ready made, if the file has them."""
        folders = [
            Path(each) for each in self._searched if Path(each, precompiled.HEADER).is_file()
        ]
        if not folders or not precompiled.starts_with_pytorch(_text_of(source)):
            return []
        common = [
            "TORCH_EXTENSION_NAME" if word.startswith("TORCH_EXTENSION_NAME=") else word
            for word in self._common_words(source)
        ]

        def build(header: Path, output: Path) -> bool:
            making = (
                "-S",
                "-Xclang=-emit-pch",
                "-fpch-instantiate-templates",
                header,
                "-o",
                output,
            )
            run = functools.partial(self.toolchain.run, folder=self.folder, cwd=Path.cwd())
            return not run("clang", *common, *words, *making).returncode

        times = [(folder / precompiled.HEADER).stat().st_mtime_ns for folder in folders]
        key = (common, words, times, self.toolchain.version)
        kept = precompiled.precompiled(self.toolchain.cache, key, ".pch", build)
        return [f"-Xclang={word}" for word in ("-include-pch", kept, "-fno-validate-pch") if kept]

    def _clang(self, source: str, *words: str | Path) -> str:
        """Returns the log."""
        identity = digest(Path(source).absolute(), self.command.value("-o"))
        common = (*self._common_words(source), f"-cuid={identity}")
        replaced = (
            f"-Xclang={word}"
            for pair in self._mended.items()
            for word in ("-remap-file", ";".join(pair))
        )
        done = self.toolchain.run(
            "clang", *common, *replaced, *words, source, folder=self.folder, cwd=Path.cwd()
        )
        if done.returncode and self._mend(done.stderr):
            return self._clang(source, *words)
        if done.returncode:
            raise BuildFailed(_DROPPED_RESULTS_WARNING.sub("", done.stderr))
        return done.stderr

    def _mend(self, log: str) -> bool:
        """Copies the files whose syntax only nvcc would take. False if there are no more."""
        files = set(_ONLY_FOR_NVCC.findall(log)) - self._mended.keys()
        for file in files:
            self._mended[file] = copy = str(self.folder / f"mended-{len(self._mended)}")
            Path(copy).write_text(in_clangs_syntax(_text_of(file)), "utf-8")
        return bool(files)

    @property
    def _device_words(self) -> tuple[str, ...]:
        macros = other_cards.macros_for(self._target)
        return *_DEVICE, *self.options.arithmetic, *macros

    def _on_device(self, source: str, *words: str | Path) -> str:
        return self._clang(source, *self._device_words, *words)

    def preprocess(self, source: str, output: Path, words: Sequence[str]) -> None:
        self._clang(source, *_HOST, *words, "-o", output)

    def compile(self, source: str, output: Path) -> None:
        image, built = self.folder / "image", self._image_of(source)
        image.write_bytes(built.packed())
        dependencies = self.command.dependency_words
        if dependencies:
            named = {"-MT": output, "-MF": output.with_suffix(".d")}
            dependencies += (
                str(w) for pair in named.items() if pair[0] not in dependencies for w in pair
            )
        embedded = ("-Xclang=-fcuda-include-gpubinary", f"-Xclang={image}")
        on_host = (*_HOST, *self.command.host_words_for_clang)
        words = (*on_host, *self._with_pytorch(source, *on_host), *dependencies, *embedded)
        if not self.command.is_relocatable:
            self._clang(source, *words, "-c", "-o", output)
            return
        host_ir = self.folder / "host.ll"
        self._clang(source, *words, "-S", "-emit-llvm", "-o", host_ir)
        host_ir.write_bytes(relocatable.for_the_hosts_linker(host_ir.read_bytes(), built.ir))
        to_object = ("-x", "ir", "--target=x86_64-linux-gnu", "-fPIC", "-w", "-c")
        done = self.toolchain.run(
            "clang", *to_object, host_ir, "-o", output, folder=self.folder, cwd=Path.cwd()
        )
        if done.returncode:
            raise BuildFailed(done.stderr)

    def _image_of(self, source: str) -> Image:
        command, output, used = self.command, self.folder / "device.ll", self.folder / "used.d"
        libraries = (
            *self._system_folders,
            *(f"{folder}/{name}/" for folder in self._searched for name in _NOT_THE_USERS),
        )
        try:
            ready_made = self._with_pytorch(source, *self._device_words)
            log = self._on_device(source, *ready_made, "-MMD", "-MF", used, "-o", output)
        except BuildFailed as failure:
            raise self._explained(source, failure, libraries) from None
        ir = intermediate.with_cluster_shapes(output.read_text("utf-8", "replace"))
        ir, unasked = intermediate.split_off_constants(intermediate.with_absolute_files(ir))
        try:
            check_specific_target(ir, self._target)
        except NotOnThisArchitecture as error:
            raise BuildFailed(f"{source}: {error}\n") from None
        if command.is_relocatable:
            ir = relocatable.with_one_name_for_statics(ir)
        others = other_cards.Differences()
        texts = _users_texts(used, libraries)
        if any(map(other_cards.may_differ_after_sm_80, texts)):
            others = self._differences(source, libraries)
        if not self._defines_nvcc(source) and any("__NVCC__" in text for text in texts):
            others.remarks.append(NO_NVCC_MACRO)
        if "-fopenmp" in command.host and any(re.search(r"#\s*pragma\s+omp", t) for t in texts):
            others.remarks.append("its OpenMP pragmas were ignored, so one thread does their work")
        per_thread = "CUDA_API_PER_THREAD_DEFAULT_STREAM"
        return Image(
            source=str(Path(source).absolute()),
            ir=intermediate.with_a_cards_accesses(_MANAGED.sub(r"@\1 = \2", ir)),
            capability=self.architecture.capability,
            compiled_for=self._compiled_for,
            flags=self._device_flags(),
            fuses=self.options.fuses,
            is_relocatable=command.is_relocatable,
            has_stream_per_thread=command.value("-default-stream") == "per-thread"
            or any(per_thread in text for text in (*command.preprocessor_words, _text_of(source))),
            libraries=[os.path.abspath(folder) + "/" for folder in libraries],  # noqa: PTH100
            managed_variables=[found[1] for found in _MANAGED.finditer(ir)],
            unasked_constants=sorted(unasked),
            dropped_results=[_place(*found) for found in _DROPPED_RESULT.findall(log)],
            struct_copies=[_place(*found) for found in intermediate.lines_of_copies(ir)],
            remarks=[*self.options.remarks, *others.remarks],
            unchecked=others.unchecked,
        )

    def _device_flags(self) -> list[str]:
        flags = []
        for flag in self.command.preprocessing:
            is_a_path = flag.name in SEARCH_PATHS or Path(flag.value or "").is_file()
            value = str(Path(flag.value or "").absolute()) if is_a_path else flag.value
            flags.append(f"{flag.name}{'' if len(flag.name) == 2 else ' '}{value}")
        arithmetic = ("-ftz", "-fmad", "-use_fast_math")
        return (
            flags
            + self.options.standard
            + [str(f) for f in self.command.flags if f.name in arithmetic]
        )

    def _preprocessed(self, source: str, flags: Sequence[str]) -> str | None:
        output = self.folder / "preprocessed"
        try:
            self._on_device(source, *flags, "-E", "-o", output)
        except BuildFailed:
            return None
        return output.read_text("utf-8", "replace")

    def _differences(self, source: str, libraries: tuple[str, ...]) -> other_cards.Differences:
        return other_cards.differences(
            self._target,
            "__CUDA_ARCH__",
            self._preprocessed(source, ()) or "",
            lambda flags: self._preprocessed(source, flags),
            [
                name
                for name in self.options.architectures
                if capability_of(name) >= self._compiled_for
            ],
            libraries,
        )

    def _explained(
        self, source: str, failure: BuildFailed, libraries: tuple[str, ...]
    ) -> Exception:
        """An error that only a later architecture lacks is no mistake."""
        if self.options.architectures and (
            reason := self._differences(source, libraries).unchecked
        ):
            return Unsupported(
                f"the architecture that {source} is written for: {reason}", str(failure)
            )
        return failure


def _place(file: str, line: str | int) -> str:
    return f"{os.path.abspath(file)}:{line}"  # noqa: PTH100


def _text_of(file: str) -> str:
    return Path(file).read_text("utf-8", "replace")


def _users_texts(dependencies: Path, libraries: tuple[str, ...]) -> list[str]:
    words = re.findall(r"(?:\\ |[^\s\\])+", dependencies.read_text("utf-8", "replace"))
    files = (word.replace("\\ ", " ") for word in words[1:])
    return [
        _text_of(file) for file in files if not file.startswith(libraries) and Path(file).is_file()
    ]
