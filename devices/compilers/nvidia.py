"""Builds a CUDA program for a card, with its own flags and no others that change its results."""

import ctypes
import functools
import re
from collections.abc import Sequence

from gputool.devices.compilers import grid_sync, nvidia_flags, nvidia_headers
from gputool.devices.compilers.nvcc import find_nvcc, with_nvcc
from gputool.devices.compilers.rtc import Attempt, RuntimeCompiler
from gputool.devices.compilers.signatures import build_failure, name_expressions, signature_checks
from gputool.devices.resources import Binary, from_ptxas
from gputool.devices.status import KernelFault
from gputool.emulator.architectures import capability_of
from gputool.messages.errors import DeviceError
from gputool.source.nvcc import as_nvcc_sees_it
from gputool.source.pruning.nvrtc import DeviceCode, errors_in, has_host_code
from gputool.source.pruning.retry import Refused, build_pruning, notes_on
from gputool.source.templates import function_of
from gputool.spec.plan import Program

MAX_PASSES = 30
# From this version NVRTC may answer from a cache, and then says nothing of registers.
FIRST_WITH_CACHE = (12, 9)


@functools.cache
def nvrtc() -> RuntimeCompiler:
    try:
        from cuda import pathfinder

        return RuntimeCompiler(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path, "nvrtc")
    except (ImportError, OSError, RuntimeError):
        raise DeviceError(
            "NVRTC, which compiles CUDA, is not installed. It is in gputool's `build`, `cuda12` "
            "and `cuda13` extras, and needs no GPU."
        ) from None


def capabilities() -> list[int]:
    nvrtc().call("GetNumSupportedArchs", ctypes.byref(count := ctypes.c_int()))
    nvrtc().call("GetSupportedArchs", listed := (ctypes.c_int * count.value)())
    return list(listed)


class _Nvrtc:
    """Builds the texts of one program, and remembers which headers they turned out to lack."""

    def __init__(self, program: Program, architecture: str) -> None:
        self._program = program
        target, self._output = (
            nvidia_flags.target_for(architecture, program.flags, program.text),
            "CUBIN",
        )
        if capability_of(architecture) > (newest := max(capabilities())):
            # The driver compiles that for a card which is newer than NVRTC.
            target, self._output = f"compute_{newest}", "PTX"
        self._options = [
            *nvidia_flags.for_nvrtc(program.flags),
            *(f"-I{folder}" for folder in nvidia_headers.toolkit_folders()),
            *(f"-I{folder}" for folder in nvidia_headers.cupy_folders(program.text)),
            *(f"-arch={target}", "--ptxas-options=-v", "--device-as-default-execution-space"),
            *(["--no-cache"] if nvrtc().version >= FIRST_WITH_CACHE else []),
        ]
        self._folders = re.findall(r"(?m)^(?:-I=?|--include-path=)(.+)", "\n".join(self._options))
        self._headers = nvidia_headers.stand_ins(program.text, self._folders)

    @property
    def missing_headers(self) -> list[str]:
        return [name for name in self._headers if not nvidia_headers.is_expected_to_lack(name)]

    def implied_includes(self) -> str:
        lines = "".join(
            f"#include <{header}>\n" for header in nvidia_headers.implied(self._program.text)
        )
        self._headers = nvidia_headers.stand_ins(lines, self._folders) | self._headers
        return lines

    def compile(self, text: str) -> Attempt:
        text = as_nvcc_sees_it(text, self._program.flags) + signature_checks(self._program)
        wanted = name_expressions(self._program)
        while True:
            attempt = nvrtc().compile(text, self._options, wanted, self._headers, self._output)
            lacking = re.search(r'(?:could not|cannot) open source file "(.+?)"', attempt.log)
            if not lacking or lacking[1] in self._headers:
                return attempt
            self._headers[lacking[1]] = nvidia_headers.stand_in(lacking[1])

    def failure(self, log: str) -> KernelFault:
        if missing := self.missing_headers:
            is_cudas = any(re.match(r"cuda|crt/|cub/|mma|cooperative", name) for name in missing)
            advice = nvidia_headers.INSTALL if is_cudas else "`include` adds folders to search."
            log += f"\nNot found, and taken as empty: {', '.join(missing)}. {advice}"
        return build_failure(log, self._program)


def build_cubin(program: Program, architecture: str) -> Binary:
    """As it is if NVRTC takes that, else by nvcc if it has host code, else without that code."""
    compiler = _Nvrtc(program, architecture)
    attempt, remarks = compiler.compile(program.text), list[str]()
    if not attempt.code and not errors_in(attempt.log):
        raise compiler.failure(attempt.log)
    if not attempt.code and has_host_code(program.text):
        if (whole := _by_nvcc(program, architecture)) and whole.code:
            return _binary(whole, ["it has host code, so nvcc built it"])
        refusal = whole and re.search(r".*\b(error|fatal)\b.*", whole.log)
        remarks += [f"nvcc could not build it: {refusal[0].strip()}"] if refusal else []
        remarks.append("its host code was left out")
    if not attempt.code:
        attempt = _without_host_code(compiler, program, remarks)
    if missing := compiler.missing_headers:
        remarks.append(f"not found, and taken as empty: {', '.join(missing)}")
    return _binary(attempt, remarks)


def _binary(attempt: Attempt, remarks: Sequence[str]) -> Binary:
    resources = from_ptxas(attempt.log)
    syncing = grid_sync.syncing_functions(attempt.ptx, grid_sync.ON_A_CARD)
    return Binary(attempt.code or b"", attempt.names or {}, resources, remarks, syncing)


def _by_nvcc(program: Program, architecture: str) -> Attempt | None:
    """It can fail for want of a host's header that the kernel has no need of."""
    if not (nvcc := find_nvcc(nvrtc().version)):
        return None
    target = nvidia_flags.target_for(architecture, program.flags, program.text)
    options = [*nvidia_flags.for_nvcc(program.flags), f"-arch={target}", "--ptxas-options=-v"]
    text = program.text + signature_checks(program)
    return with_nvcc(nvcc, text, options, name_expressions(program))


def _without_host_code(compiler: _Nvrtc, program: Program, remarks: list[str]) -> Attempt:
    entries = [function_of(entry).rpartition("::")[2] for entry, _ in program.entries]
    code, before = DeviceCode(program.text, entries), compiler.implied_includes()
    attempts = []

    def build(text: str) -> str | None:
        attempts.append(attempt := compiler.compile(before + text))
        return None if attempt.code else attempt.log

    try:
        build_pruning(code, build, MAX_PASSES)
    except Refused as refusal:
        raise compiler.failure(str(refusal)) from None
    remarks += notes_on(code.removals)
    return attempts[-1]
