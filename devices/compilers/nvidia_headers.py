"""The headers that NVRTC is given: CUDA's own, and stand-ins for the host's."""

import functools
import importlib.util
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from gputool.emulator.cuda.headers import OURS, PYTORCH
from gputool.source.includes import included_names

STANDARD = "gputool_standard_headers.h"
_OF_C = (
    "assert ctype errno float inttypes limits math stdbool stddef stdint stdio stdlib string time"
)
_C_HEADERS = {form for name in _OF_C.split() for form in (f"{name}.h", f"c{name}")}
# Those that libcu++ has for device code. A host's other headers bring the first three along.
_OF_CPP = ("type_traits", "limits", "utility", "array", "tuple", "complex")
_SMALL_FLOATS = {
    "cuda_fp16.h": r"\b(__)?half2?\b",
    "cuda_bf16.h": r"\b(__)?nv_bfloat16",
    "cuda_fp8.h": r"\b__nv_fp8",
}
# The host's side of CUDA. NVRTC has the device's side built in.
_FOR_THE_HOST = re.compile(
    r"(cuda|cuda_runtime(_api)?|device_(launch_parameters|functions)|cuda_profiler_api"
    r"|cu(blas|fft|solver|sparse|dnn|rand\b)\w*)\.h"
)
INSTALL = "CUDA's headers come with gputool's `build`, `cuda12` and `cuda13` extras."


@functools.cache
def toolkit_folders() -> tuple[str, ...]:
    from cuda import pathfinder

    found = [pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl")]
    # CUDA 12 keeps the rest of <mma.h> with its compiler.
    if found[0] and not Path(found[0], "crt").is_dir():
        found.append(pathfinder.find_nvidia_header_directory("nvcc"))
    return tuple(dict.fromkeys(filter(None, found)))


def cupy_folders(text: str) -> list[Path]:
    """For a source that includes CuPy's headers, as a captured ElementwiseKernel does."""
    needs_them = any(name.startswith("cupy/") for name in included_names(text))
    found = importlib.util.find_spec("cupy") if needs_them else None
    return [Path(found.origin).parent / "_core" / "include"] if found and found.origin else []


def _exists(name: str, folders: Iterable[str]) -> bool:
    return any(Path(folder, name).is_file() for folder in folders)


def stand_in(name: str) -> str:
    if name in PYTORCH:
        return f"#include <{PYTORCH[name]}>\n"
    if name == "cuda.h":
        return (OURS / "gputool_emulator/tensor_map.h").read_text("utf-8")
    if name in PYTORCH.values():
        return (OURS / name).read_text("utf-8")
    lines = [f"#include <{STANDARD}>"] if is_standard(name) else []
    if "." not in name and name not in _C_HEADERS and _exists("cuda/std/limits", toolkit_folders()):
        itself = [name] if name in _OF_CPP else []
        lines += [f"#include <cuda/std/{header}>" for header in (*_OF_CPP[:3], *itself)]
        lines += ["namespace std { using namespace ::cuda::std; }"]
    return "\n".join([*lines, ""])


def is_standard(name: str) -> bool:
    return name in _C_HEADERS or name.isidentifier()


def is_expected_to_lack(name: str) -> bool:
    has_a_stand_in = name in (STANDARD, *PYTORCH, *PYTORCH.values()) or is_standard(name)
    return has_a_stand_in or bool(_FOR_THE_HOST.fullmatch(name))


def stand_ins(text: str, folders: Sequence[str]) -> dict[str, str]:
    """The text to use for each header that `text` includes and NVRTC cannot have."""
    names = included_names(text)
    lacking = (
        name for name in names if _FOR_THE_HOST.fullmatch(name) or not _exists(name, folders)
    )
    preamble = Path(__file__).with_name("standard_headers.h").read_text("utf-8")
    return {STANDARD: preamble} | {name: stand_in(name) for name in lacking}


def implied(text: str) -> list[str]:
    """What a source may use without including it, as nvcc or a host's header brings it."""
    used = (name for name, pattern in _SMALL_FLOATS.items() if re.search(pattern, text))
    return [STANDARD, *used, *(["type_traits"] if re.search(r"\bstd::", text) else [])]
