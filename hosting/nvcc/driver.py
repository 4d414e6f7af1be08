"""Does what one nvcc command asks: compiles, archives or links."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputool.emulator.architectures import Architecture, first_emulated
from gputool.emulator.cache import Cache
from gputool.emulator.cuda.options import Options, options_of
from gputool.emulator.errors import ToolchainError, Unsupported
from gputool.emulator.toolchain import Toolchain
from gputool.hosting import layout
from gputool.hosting.layout import Toolkit
from gputool.hosting.nvcc.command import Command, parse_command
from gputool.hosting.nvcc.lacking import lacking_in
from gputool.hosting.nvcc.passes import BuildFailed, Compiler

# Build systems look for the words in quotes, and for the release.
VERSION = """\
gputool's stand-in for "nvcc: NVIDIA (R) Cuda compiler driver". It is not NVIDIA's compiler.
It builds for gputool's emulator, and follows the API of release 12.4, V12.4.0
"""
_ERROR_AT_A_LINE = re.compile(r"(?m)^(.+?):(\d+):\d+: (?:fatal )?error: (.*)")
_DEVICE_OUTPUTS = ("-ptx", "-cubin", "-fatbin", "--optix-ir")
_ARITHMETIC = ("-std", "-ftz", "-fmad", "-use_fast_math", "-prec-div", "-prec-sqrt")


def _architecture(options: Options) -> Architecture:
    """The one that the user chose, or else the first that the flags name and that is emulated."""
    chosen = os.environ.get(layout.ARCHITECTURE_VARIABLE)
    return first_emulated([chosen] if chosen else options.architectures)


@dataclass(frozen=True)
class Driver:
    command: Command
    compiler: Compiler

    def _run(self, *words: str | Path) -> None:
        try:
            done = subprocess.run(
                words,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                env=os.environ | {"LC_ALL": "C"},
            )
        except OSError as error:
            raise BuildFailed(
                f"nvcc: error: {words[0]} does not start: {error.strerror}\n"
            ) from None
        if done.returncode:
            raise BuildFailed(done.stderr)
        sys.stderr.write(done.stderr)

    def _on_the_host(self, source: str, *words: str | Path) -> None:
        command = self.command
        language = command.value("-x") or ("c" if source.endswith(".c") else "c++")
        standard = command.value("-std")
        self._run(
            *(command.host_compiler, "-x", language, "-fPIC", "-g1"),
            *([f"-std={standard}"] if standard and language != "c" else ()),
            *(*command.host, *command.preprocessor_words, *command.dependency_words),
            *("-isystem", self.compiler.toolkit.include, *words, source),
        )

    def _compile(self, source: str, output: Path) -> None:
        if self.command.is_cuda(source):
            self.compiler.compile(source, output)
        else:
            self._on_the_host(source, "-c", "-o", output)

    def _preprocess(self, source: str) -> None:
        command, output = self.command, self.compiler.folder / "output"
        words = ["-E"] if command.has("-E") else []
        if command.is_cuda(source):
            self.compiler.preprocess(source, output, [*words, *command.dependency_words])
        else:
            self._on_the_host(source, *words, "-o", output)
        text = output.read_bytes() if output.exists() else b""
        if named := command.value("-o"):
            Path(named).write_bytes(text)
        else:
            sys.stdout.buffer.write(text)

    def _link(self, inputs: Sequence[str]) -> None:
        command, toolkit = self.command, self.compiler.toolkit
        output = command.value("-o")
        if command.has("-dlink"):
            # The server links device code, once it has all that the program registers.
            self._run(
                command.host_compiler, "-x", "c", "-c", os.devnull, "-o", output or "a_dlink.o"
            )
        elif command.has("-lib"):
            self._run("ar", "crs", output or "a.a", *(word for word in inputs if word[0] != "-"))
        else:
            kind = ["-shared"] if command.has("-shared") else []
            ours = (f"-L{toolkit.libraries}", *inputs, "-lcudart", "-pthread", "-ldl", "-lrt")
            self._run(command.host_compiler, *kind, *command.host, *ours, "-o", output or "a.out")

    def build(self) -> None:
        command = self.command
        sources = list(filter(command.is_source, command.inputs))
        if not command.inputs:
            raise BuildFailed("nvcc: error: no input files\n")
        if asked := [name for name in _DEVICE_OUTPUTS if command.has(name)]:
            raise Unsupported(f"the driver API, which loads what `nvcc {asked[0]}` writes", "")
        if command.has("-E", "-M", "-MM"):
            for source in sources:
                self._preprocess(source)
        elif command.has("-c", "-dc"):
            folder = command.value("-odir") or command.value("--output-directory") or "."
            for source in sources:
                self._compile(
                    source, Path(command.value("-o") or f"{folder}/{Path(source).stem}.o")
                )
        else:
            objects = {
                source: self.compiler.folder / f"{i}-{Path(source).stem}.o"
                for i, source in enumerate(sources)
            }
            for source, output in objects.items():
                self._compile(source, output)
            self._link([str(objects.get(word, word)) for word in command.inputs])


def _describe(toolkit: Toolkit, command: Command, architecture: Architecture) -> str:
    """What CMake reads from a verbose run."""
    libraries = f'"-L{toolkit.libraries}"'
    lines = (
        f"TOP={toolkit.root}",
        f"PATH={os.environ.get('PATH', '')}",
        f'INCLUDES="-I{toolkit.include}"',
        f"LIBRARIES= {libraries}",
        f"clang -arch compute_{architecture.capability}",
        f"{command.host_compiler} {libraries} -lcudadevrt -lcudart_static -lrt -lpthread -ldl",
    )
    return "".join(f"#$ {line}\n" for line in lines)


def _report(greeting: bytes, text: str) -> None:
    # CMake's own trials may fail, and it goes on.
    if not {"CMakeTmp", "CMakeScratch"} & set(Path.cwd().parts):
        layout.tell_supervisor(greeting, text)


def _refuse(feature: str, log: str) -> None:
    sys.stderr.write(f"{log}nvcc: error: gputool's emulator does not have {feature}\n")
    _report(layout.LACK, f"a build failed, as the emulator does not have {feature}")


def _fail(log: str) -> None:
    sys.stderr.write(log)
    if error := _ERROR_AT_A_LINE.search(log):
        file, line, message = error.groups()
        _report(layout.COMPILER_ERROR, json.dumps([str(Path(file).resolve()), int(line), message]))


def main(toolkit: Toolkit, words: Sequence[str]) -> int:
    before, after = (
        shlex.split(os.environ.get(f"NVCC_{end}_FLAGS", "")) for end in ("PREPEND", "APPEND")
    )
    added = json.loads(os.environ.get(layout.FLAGS_VARIABLE, "[]"))
    try:
        command = parse_command([*before, *words, *after, *added])
        if command.has("--version", "--help", "-h"):
            sys.stdout.write(VERSION)
            return 0
        followed = (
            flag for flag in command.flags if flag.names_a_target or flag.name in _ARITHMETIC
        )
        options = options_of(list(map(str, followed)))
        architecture = _architecture(options)
        if command.has("-v"):
            sys.stderr.write(_describe(toolkit, command, architecture))
        toolchain = Toolchain(Cache(toolkit.root.parent), processor="")
        with toolchain.cache.workshop() as folder:
            compiler = Compiler(toolchain, toolkit, architecture, command, options, folder)
            Driver(command, compiler).build()
    except Unsupported as error:
        _refuse(*error.args)
    except BuildFailed as failure:
        if feature := lacking_in(str(failure), toolkit.include):
            _refuse(feature, str(failure))
        else:
            _fail(str(failure))
    except (OSError, ValueError, ToolchainError) as error:
        sys.stderr.write(f"nvcc: error: {error}\n")
    else:
        if command.has("-run"):
            return subprocess.run([Path(command.value("-o") or "a.out").absolute()]).returncode
        return 0
    return 1
