"""Sorts the flags that people give nvcc by what NVRTC makes of them."""

import dataclasses
import re
from collections.abc import Sequence

from gputool.source.flags import Flag, last_value, named_architectures, parse_flags

# NVRTC needs no such permission, or has no such flag.
_NVCC_ALONE = re.compile(r"--?(expt-[\w-]+|extended-lambda|Xcudafe|Werror)")
_ALWAYS_GIVEN = re.compile(r"--?(default-device|device-as-default-execution-space)")
_NVRTC_NAMES = {"-Xptxas": "--ptxas-options", "-isystem": "-I", "-iquote": "-I"}


def _for_the_device(flags: Sequence[str]) -> list[Flag]:
    """Without the target, which gputool names itself."""
    parsed = parse_flags(flags)
    kept = [flag for flag in parsed if flag.is_for_the_device and not flag.names_a_target]
    return kept if last_value(kept, "-std") else [*kept, Flag("-std", "c++17")]


def for_nvcc(flags: Sequence[str]) -> list[str]:
    return [str(flag) for flag in _for_the_device(flags)]


def for_nvrtc(flags: Sequence[str]) -> list[str]:
    return [
        str(dataclasses.replace(flag, name=_NVRTC_NAMES.get(flag.name, flag.name)))
        for flag in _for_the_device(flags)
        if not (_NVCC_ALONE.fullmatch(flag.name) or _ALWAYS_GIVEN.fullmatch(flag.name))
    ]


_NEEDS_SPECIFIC = re.compile(r"wgmma|tcgen05|setmaxnreg|__CUDA_ARCH_(FEAT|SPECIFIC)|cut(e|lass)/")


def target_for(architecture: str, flags: Sequence[str], text: str = "") -> str:
    """sm_90a for an sm_90, if the flags ask for that, or name nothing and the text needs it."""
    named = named_architectures(parse_flags(flags))
    if not named and architecture in ("sm_90", "sm_100") and _NEEDS_SPECIFIC.search(text):
        return f"{architecture}a"
    return next((name for name in named if name[:-1] == architecture), architecture)
