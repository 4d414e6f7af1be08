"""Sorts the flags that people give nvcc by what NVRTC makes of them."""

import re
import shlex
from collections.abc import Iterator, Sequence

# These take the next word as their value, unless they have an `=`.
_WITH_VALUE = re.compile(
    r"-[DUILlo]|-X\w+|-(arch|code|gencode|std|ccbin|include|isystem|maxrregcount|cudart|t|x|MT|MF)"
    r"|-(ftz|fmad|prec-div|prec-sqrt|rdc|diag-suppress)"
    r"|--(\w+-options|gpu-\w+|generate-code|std|\w+-macro|include-path|pre-include|threads)"
    r"|--(maxrregcount|ftz|fmad|prec-div|prec-sqrt|diag-suppress|optimize|compiler-bindir)"
)
# About host code, linking or the target, which gputool names itself. Device code is always
# optimised.
_IGNORED = re.compile(
    r"-O\d?|-[gc]|-m64|-shared|-[lL].*(?<!lineinfo)|-Wno-deprecated-gpu-targets|-res-usage|-MM?D|-MP"
    r"|--?(cubin|ptx|debug|compile|resource-usage|forward-unknown-to-host-\w+)"
    r"|(-o|-t|-x|-MT|-MF|--threads|--optimize|-ccbin|--compiler-bindir|-cudart|-Xcompiler|-Xlinker"
    r"|-Xfatbin|--compiler-options|--linker-options|--?arch|--?code|--?gencode|--gpu-\w+"
    r"|--generate-code)=.*"
)
# NVRTC needs no such permission, or has no such flag.
_NVCC_ALONE = re.compile(r"--?(expt-[\w-]+|extended-lambda|Xcudafe=.*|Werror=.*)")
_SPELLINGS = {"-Xptxas": "--ptxas-options", "-isystem": "-I", "--fast-math": "--use_fast_math"}


def _joined(flags: Sequence[str]) -> Iterator[str]:
    """Each flag as one word with its value, however it was split."""
    words = iter(
        word
        for flag in flags
        for word in ([flag] if re.match(r"-[DI]\S|[^-]", flag) else shlex.split(flag))
    )
    for word in words:
        if _WITH_VALUE.fullmatch(word):
            word += ("" if word[1] in "DUILl" else "=") + next(words, "")
        yield word


def for_nvcc(flags: Sequence[str]) -> list[str]:
    kept = [flag for flag in _joined(flags) if not _IGNORED.fullmatch(flag)]
    return kept if any(re.match("--?std=", flag) for flag in kept) else [*kept, "--std=c++17"]


def for_nvrtc(flags: Sequence[str]) -> list[str]:
    kept = (flag.partition("=") for flag in for_nvcc(flags) if not _NVCC_ALONE.fullmatch(flag))
    return [_SPELLINGS.get(name, name) + equals + value for name, equals, value in kept]


def target_for(architecture: str, flags: Sequence[str]) -> str:
    """sm_90a where the flags ask for that and the card is an sm_90, as wgmma needs."""
    asked = re.search(rf"\b{architecture}[af]\b", " ".join(flags))
    return asked[0] if asked else architecture
