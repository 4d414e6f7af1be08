"""Names a source's types as `kernel.yaml` does."""

import contextlib
import re

from gputool.messages.errors import UsageError
from gputool.source.syntax import SyntaxTree, Variable
from gputool.spec.dtypes import DTYPES
from gputool.spec.expressions import Expression

# Of structs inside structs.
MAX_DEPTH = 8
_NAMES = {
    spelling: row.name
    for row in reversed(DTYPES.values())
    if not row.name.startswith("complex")
    for spelling in (f"{row.name}_t", row.hip, row.cuda, row.opencl)
}
_NAMES |= {"unsigned": "uint32", "size_t": "uint64", "unsigned long": "uint64", "void": "uint8"}
_NAMES |= {"__half": "float16", "nv_bfloat16": "bfloat16", "ptrdiff_t": "int64"}
_NAMES |= {"clock_t": "int64", "cudaTextureObject_t": "uint64", "cudaSurfaceObject_t": "uint64"}
_NAMES |= {"cuFloatComplex": "complex64", "cuComplex": "complex64", "cuDoubleComplex": "complex128"}


def number_type(spelling: str) -> tuple[str, int] | None:
    """Its name in `kernel.yaml`, and its lanes."""
    spelling = re.sub(r"(?<=long|hort) int$|^signed (?!char)", "", spelling)
    if spelling in _NAMES:
        return _NAMES[spelling], 1
    vector = re.fullmatch(r"(.*?)(2|3|4|8|16)", spelling)
    return (_NAMES[vector[1]], int(vector[2])) if vector and vector[1] in _NAMES else None


def extents_of(array: Variable) -> list[int | None]:
    """None for an extent that is not a number."""
    return [_number(extent) for extent in array.extents]


def _number(text: str) -> int | None:
    with contextlib.suppress(UsageError):
        return Expression(text.replace("/", "//"), (), "").integer({})
    return None


class Types:
    """Those that a source declares."""

    def __init__(self, tree: SyntaxTree) -> None:
        self._aliases, self._structs = tree.aliases(), tree.structs()
        self._holds_pointers: dict[str, bool] = {}

    def resolved(self, spelling: str) -> str:
        followed = set()
        while spelling in self._aliases and spelling not in followed:
            followed.add(spelling)
            spelling = self._aliases[spelling]
        return spelling

    def number_type(self, spelling: str) -> tuple[str, int] | None:
        return number_type(self.resolved(spelling))

    def fields(self, spelling: str) -> list[Variable]:
        """Empty unless it is a struct."""
        return self._structs.get(self.resolved(spelling), [])

    def holds_pointers(self, spelling: str) -> bool:
        """Whether it is a struct with a pointer, which may be in an inner struct."""
        if spelling not in self._holds_pointers:
            reached, waiting = {spelling}, list(self.fields(spelling))
            while waiting and not waiting[-1].is_pointer:
                if (inner := waiting.pop().type) not in reached:
                    reached.add(inner)
                    waiting += self.fields(inner)
            self._holds_pointers[spelling] = bool(waiting)
        return self._holds_pointers[spelling]
