"""Entry points that are instances of a C++ template."""

import functools
import re
from collections.abc import Mapping

from gputool.source.masking import only_code

_WORD = re.compile(r"(?<![\w:])[A-Za-z_]\w*")


def function_of(entry: str) -> str:
    return entry.partition("<")[0].strip().rpartition(":")[2]


def instantiated(entry: str, names: Mapping[str, object]) -> str:
    """With the value of each name among its template arguments."""
    function, bracket, arguments = entry.partition("<")
    return function + bracket + _WORD.sub(lambda w: str(names.get(w[0], w[0])), arguments)


@functools.lru_cache(256)
def shadowed(entry: str, source: str) -> set[str]:
    """Its template arguments that the source declares too, where a macro would break that."""
    if "<" not in entry:
        return set()
    code = only_code(source)
    declared = r"(\btemplate\s*<[^{;]*?\w|\b(int|bool|unsigned|auto|using|\w+_t))\s+NAME\s*[,>=]"
    words = _WORD.findall(entry.partition("<")[2])
    return {word for word in words if re.search(declared.replace("NAME", word), code)}
