"""What nvcc's flags mean for a build with clang."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputool.source.flags import SEARCH_PATHS, named_architectures, parse_flags

# These do not change what a kernel computes.
_HARMLESS = re.compile(
    r"--?(lineinfo|generate-line-info|G|device-debug|w|disable-warnings|maxrregcount|rdc|dc|std"
    r"|device-c|expt-[\w-]+|extended-lambda|diag-suppress|Xcudafe|Xptxas|Xnvlink|W[\w-]+|keep|v|verbose"
    r"|extra-device-vectorization)"
)
_DEVICE_BY_DEFAULT = re.compile(r"--?(default-device|device-as-default-execution-space)")
_APPROXIMATIONS = ("-use_fast_math", "-prec-div=false", "-prec-sqrt=false")


@dataclass
class Options:
    # Macros, folders and files, for the preprocessor.
    preprocessing: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    standard: list[str] = field(default_factory=list)
    flushes_subnormals: bool = False
    fuses: bool = True
    # Whether a function with no `__device__` is one all the same, as NVRTC can be told.
    is_device_by_default: bool = False
    # Those that the flags build for, as sm_90.
    architectures: list[str] = field(default_factory=list)
    # What the user should know of flags that are not followed.
    remarks: list[str] = field(default_factory=list)

    @property
    def arithmetic(self) -> list[str]:
        flushing = ["-fgpu-flush-denormals-to-zero"] if self.flushes_subnormals else []
        return flushing if self.fuses else [*flushing, "-ffp-contract=off"]


def options_of(words: Sequence[str]) -> Options:
    flags = parse_flags(words)
    options = Options(architectures=named_architectures(flags))
    options.flushes_subnormals = any(flag.name == "-use_fast_math" for flag in flags)
    for flag in flags:
        value = flag.value or ""
        if flag.name in ("-D", "-U"):
            options.preprocessing.append(str(flag))
        elif flag.name == "-include":
            options.preprocessing += [flag.name, value]
        elif flag.name in SEARCH_PATHS and Path(value, "cuda_runtime_api.h").is_file():
            options.remarks.append(f"{value} was not searched: the emulator has its own headers")
        elif flag.name in SEARCH_PATHS and not Path(value).is_dir():
            options.remarks.append(f"{flag} names a folder that does not exist")
        elif flag.name in SEARCH_PATHS:
            options.folders.append(str(Path(value).absolute()))
        elif flag.name == "-std" and value.startswith("c++2"):
            options.standard = [str(flag)]
        elif flag.name == "-ftz":
            options.flushes_subnormals = value == "true"
        elif _DEVICE_BY_DEFAULT.fullmatch(flag.name):
            options.is_device_by_default = True
        elif flag.name == "-fmad":
            options.fuses = value == "true"
        elif str(flag) in _APPROXIMATIONS:
            options.remarks.append(f"{flag}: what a card approximates was computed exactly")
        elif flag.name in ("-prec-div", "-prec-sqrt") or flag.names_a_target:
            continue
        elif flag.is_for_the_device and not _HARMLESS.fullmatch(flag.name):
            options.remarks.append(f"the emulator does not follow the flag {flag}")
    return options
