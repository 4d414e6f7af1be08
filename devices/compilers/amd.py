"""Builds a HIP program with hiprtc."""

import contextlib
import ctypes.util
import functools
import os
import re
import shutil
import sys
from pathlib import Path

from gputool.devices.compilers.rtc import RuntimeCompiler
from gputool.devices.compilers.signatures import build_failure, name_expressions, signature_checks
from gputool.devices.resources import Binary, Resources
from gputool.messages.errors import DeviceError
from gputool.spec.plan import Program

# The most wavefronts on one SIMD, by the start of an architecture's name.
_WAVES = {"gfx90a": 8, "gfx94": 8, "gfx95": 8, "gfx9": 10, "gfx101": 20, "gfx1": 16}
# hiprtc has this one built in. An empty header crashes it.
_BUILT_IN = {"hip/hip_runtime.h": "\n"}


def _roots() -> list[Path]:
    hipcc = shutil.which("hipcc")
    named = [os.environ.get("ROCM_PATH"), hipcc and Path(hipcc).resolve().parent.parent]
    return [Path(root) for root in (*named, sys.prefix, "/opt/rocm") if root]


@functools.cache
def hiprtc() -> RuntimeCompiler:
    files = [str(file) for root in _roots() for file in sorted(root.glob("lib/libhiprtc.so*"))]
    for path in filter(None, [*files, ctypes.util.find_library("hiprtc")]):
        with contextlib.suppress(OSError):
            return RuntimeCompiler(path, "hiprtc")
    raise DeviceError("hiprtc, which compiles HIP, is not found. Install ROCm, or set ROCM_PATH.")


def _resources(log: str, architecture: str) -> dict[str, Resources]:
    most = next((count for start, count in _WAVES.items() if architecture.startswith(start)), None)
    found = {}
    for name, text in re.findall(r"(?s)Function Name: (\S+)(.*?LDS Size[^\n]*)", log):
        said = dict(re.findall(r"remark: +([A-Za-z ]+?)(?: \[.*?\])?: (\d+)", text))
        count = {key: int(value) for key, value in said.items()}.get
        occupancy = round(count("Occupancy", 0) / most, 3) if most else None
        registers = count("VGPRs", 0) + count("AGPRs", 0)
        found[name] = Resources(
            registers, 4 * count("VGPRs Spill", 0), count("LDS Size", 0), occupancy
        )
    return found


def build_code_object(program: Program, architecture: str) -> Binary:
    folders = [f"-I{root / 'include'}" for root in _roots() if (root / "include/hip").is_dir()]
    standard = [] if any(re.match("--?std=", flag) for flag in program.flags) else ["-std=c++17"]
    options = [*program.flags, *standard, *folders[:1], f"--offload-arch={architecture}"]
    options.append("-Rpass-analysis=kernel-resource-usage")
    text = program.text + signature_checks(program)
    attempt = hiprtc().compile(text, options, name_expressions(program), _BUILT_IN, "Code")
    if not attempt.code:
        raise build_failure(attempt.log, program)
    return Binary(attempt.code, attempt.names or {}, _resources(attempt.log, architecture))
