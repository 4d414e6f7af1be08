"""Guesses from a kernel's body how its indices run: shapes, roles and the grid."""

import re
from collections.abc import Sequence

from gputool.source.syntax import Variable

_ASSIGNED = re.compile(r"\b(\w+)\s*=(?!=)([^;,]*)")
_USUAL_NAMES = (("width", "nx"), ("height", "ny"), ("depth", "nz"))


def _subscripts(name: str) -> str:
    return rf"(?<![\w.]){name}\s*\[((?:[^][]|\[[^][]*])*)]"


def role_of(array: Variable, body: str) -> str:
    if array.qualifiers & {"const", "constant", "read_only"}:
        return "in"
    if "write_only" in array.qualifiers:
        return "out"
    element = _subscripts(array.name) + r"(?:\.\w+)*\s*"
    stores = len(re.findall(rf"{element}=(?!=)|\bvstore\w*\([^;]*\b{array.name}\b", body))
    updated = rf"{element}([-+*/%|&^<>]=(?<![<>]=)|\+\+|--)|\batom\w*\(\s*&?\s*{array.name}\b"
    loads = len(re.findall(rf"{element}|\bvload\w*\([^;]*\b{array.name}\b", body))
    if re.search(updated, body) or (stores and loads > stores):
        return "inout"
    is_dereferenced = re.search(rf"[;{{)]\s*\*\s*{array.name}\s*=(?!=)", body)
    return "out" if stores or is_dereferenced else "in"


class Layout:
    def __init__(self, body: str, sizes: Sequence[str]) -> None:
        self._body, self._sizes = body, sizes
        self._assigned = dict(reversed(_ASSIGNED.findall(body)))
        compared = re.findall(r"(?=\b(\w+)\s*(?:<|>=)\s*(?:\(\w+\))?(\w+)\s*[);&|?])", body)
        self._bounds = {index: size for index, size in reversed(compared) if size in sizes}
        # For each axis of the grid: its size, and whether a whole group takes one step of it.
        self.axes: list[tuple[str, bool]] = []
        for axis, letter in enumerate("xyz"):
            group = rf"get_group_id\s*\(\s*{axis}|blockIdx\.{letter}"
            item = rf"get_global_id\s*\(\s*{axis}|blockDim\.{letter}|threadIdx\.{letter}"
            item += rf"|get_local_id\s*\(\s*{axis}"
            if axis and not re.search(rf"get_global_id\s*\(\s*{axis}|{group}", body):
                break
            indices = [
                v for v, text in self._assigned.items() if re.search(f"{group}|{item}", text)
            ]
            indices = [v for v in indices if re.search(f"{group}|get_global_id", self._assigned[v])]
            free = [size for size in sizes if size.lower() in _USUAL_NAMES[axis]]
            free += [size for size in sizes if size not in self._bounds.values()]
            size = next((self._bounds[v] for v in indices if v in self._bounds), [*free, *sizes][0])
            self._bounds |= {index: size for index in indices[-1:] if index not in self._bounds}
            is_per_group = bool(indices) and not any(
                re.search(item, self._assigned[v]) for v in indices
            )
            self.axes.append((size, is_per_group))

    def _extents(self, index: str, depth: int = 0) -> list[str]:
        """The sizes of the variables in an index. Those that are multiplied come first."""
        found = []
        for term in sorted(index.split("+"), key=lambda term: -term.count("*")):
            for word in re.findall(r"\w+", term):
                if word in self._bounds:
                    found.append(self._bounds[word])
                elif word in self._assigned and depth < 3:
                    found += self._extents(self._assigned[word], depth + 1)
        return found

    def shape_of(self, array: Variable) -> list[str]:
        for index in re.findall(_subscripts(array.name), self._body):
            if extents := self._extents(index):
                return list(dict.fromkeys(extents)) if len(extents) > 2 else extents
        whole = [size for size, _ in reversed(self.axes)]
        return list(dict.fromkeys(whole))
