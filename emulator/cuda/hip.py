"""Compiles a HIP source as HIP does for an NVIDIA card: it is CUDA, with a few more names."""

import re
from collections.abc import Sequence
from pathlib import Path

from gputool.emulator.architectures import Architecture
from gputool.emulator.cuda.frontend import Source
from gputool.emulator.cuda.lacking import unknown_name
from gputool.emulator.errors import BadSource, Unsupported
from gputool.emulator.toolchain import Toolchain
from gputool.source.masking import only_directives

WARP_NOTE = "HIP ran with warps 32 lanes wide, and on many AMD cards they are 64"
_FLAGS = ("-D__HIPCC__=1", "-include", "gputool_emulator/hip.h")
_AMDS_MACRO = re.compile(r"\b(__HIP_PLATFORM_(AMD|HCC)__|__HIP__|__AMD(GCN|GPU)__|__gfx\w+__)\b")
_AMDS_NAME = re.compile(
    r"__(builtin_amdgcn|amdgpu|amd|ockl|ocml|llvm_amdgcn|hip|HIP)_\w+|(make_)?hip[A-Z_]\w*"
    r"|roc(wmma|prim|rand)\w*|hip(cub|rand)\w*|__smid|wall_clock64|__fns(32|64)|__bit(extract|insert)_u\d+"
)
_AMDS_LIBRARY = re.compile(r"(hip\w*|roc\w+|ck|ck_tile)/")
_AMDS_ERRORS = {
    r"invalid (in|out)put constraint '\W*[vsa]'": "AMD's assembly language",
    r"a shuffle over more than 32 lanes": "warps of 64 lanes",
}


class HipSource(Source):
    def __init__(
        self,
        toolchain: Toolchain,
        architecture: Architecture,
        text: str,
        appendix: str,
        wanted: Sequence[str],
        flags: Sequence[str],
    ) -> None:
        self._tested_macro = _AMDS_MACRO.search(only_directives(text))
        super().__init__(toolchain, architecture, text, appendix, wanted, (*_FLAGS, *flags))
        self.remarks.append(WARP_NOTE)
        if tested := self._tested_macro:
            self.remarks.append(f"{tested[0]} was not defined, so code under it was left unchecked")

    def _preprocess_for_the_emulator(self, folder: Path) -> str:
        """An `#error` for cards that are not AMD's is no fault of the kernel."""
        try:
            return super()._preprocess_for_the_emulator(folder)
        except BadSource as error:
            tested = self._tested_macro
            if tested and self._preprocess_if_it_can(folder, [f"-D{tested[0]}=1"]):
                first = str(error).partition("\n")[0]
                raise Unsupported(f"AMD's {tested[0]}, which this needs: {first}") from None
            raise

    def _failure(self, error: str) -> Exception:
        place, _, message = error.partition("\n")[0].partition("error:")
        if _AMDS_NAME.fullmatch(name := unknown_name(error)):
            return Unsupported(f"AMD's `{name}`", place)
        for pattern, feature in _AMDS_ERRORS.items():
            if re.search(pattern, message):
                return Unsupported(feature, place)
        if header := next(filter(_AMDS_LIBRARY.match, self.missing_headers), None):
            return Unsupported(f"AMD's <{header}>", place)
        return super()._failure(error)
