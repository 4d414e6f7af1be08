"""Names the arrays and sizes that a kernel reaches through structs that hold pointers."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gputool.scaffolding.draft import python_name
from gputool.scaffolding.types import MAX_DEPTH, Types, extents_of
from gputool.source.syntax import Variable
from gputool.spec.structs import MAX_FIELDS

# A variable's name, and then fields and indices: ("p", "rows", 1) is `p.rows[1]`.
Route = tuple[str | int, ...]


@dataclass(frozen=True)
class Member:
    """A pointer, or a field that holds none."""

    route: Route
    variable: Variable

    @property
    def words(self) -> tuple[str, ...]:
        """The same for each element of an array."""
        return tuple(step for step in self.route if isinstance(step, str))


def element_of(array: Variable) -> Variable:
    return dataclasses.replace(array, extents=array.extents[1:])


def _walk(types: Types, variable: Variable, route: Route, depth: int) -> Iterator[Member | None]:
    """None for a part that cannot be drafted."""
    if not (variable.is_pointer or types.holds_pointers(variable.type)):
        yield Member(route, variable)
    elif depth > MAX_DEPTH or any((extent or 0) < 1 for extent in extents_of(variable)):
        yield None
    elif variable.extents:
        for i in range(extents_of(variable)[0] or 0):
            yield from _walk(types, element_of(variable), (*route, i), depth + 1)
    elif variable.is_pointer:
        yield Member(route, variable)
    else:
        for field in types.fields(variable.type):
            yield from _walk(types, field, (*route, field.name), depth + 1)


def _members_of(types: Types, variable: Variable) -> list[Member]:
    """Empty unless it is a struct by value that holds pointers, and can be drafted."""
    if variable.is_pointer or variable.extents or not types.holds_pointers(variable.type):
        return []
    found = list(itertools.islice(_walk(types, variable, (variable.name,), 0), MAX_FIELDS + 1))
    return [] if None in found or len(found) > MAX_FIELDS else list(filter(None, found))


class Members:
    def __init__(self, types: Types, variables: Sequence[Variable]) -> None:
        """`variables` are a kernel's parameters, and the constants that the host sets."""
        found = {variable: _members_of(types, variable) for variable in variables}
        self.structs = [variable for variable in variables if found[variable]]
        members = [member for struct in self.structs for member in found[struct]]
        self.pointers = [member for member in members if member.variable.is_pointer]
        self.values = [member for member in members if not member.variable.is_pointer]
        # Fields of one name, as in `a.rows` and `b.rows`, are guessed to be one size.
        self._names = {member.words: python_name(member.words[-1]) for member in self.values}
        # The draft has the size `n` if it finds no other.
        used = {"n", *self._names.values(), *(python_name(taken.name) for taken in variables)}
        pointers = dict.fromkeys(member.words for member in self.pointers)
        for words in pointers:
            # The shortest end of `p.a.data` that tells it from `p.b.data`.
            ends = (words[-count:] for count in range(1, len(words) + 1))
            distinct = (end for end in ends if sum(w[-len(end) :] == end for w in pointers) == 1)
            names = [python_name("_".join(end)) for end in distinct] or ["_".join(words)]
            name = next((name for name in names if name not in used), names[-1])
            while name in used:
                name += "_"
            self._names[words] = name
            used.add(name)

    def as_variable(self, member: Member) -> Variable:
        """Under the name that it has in a body that `flattened` returns."""
        return dataclasses.replace(member.variable, name=self._names[member.words])

    def array_name(self, pointer: Member) -> str:
        indices = (str(step) for step in pointer.route if isinstance(step, int))
        return "_".join([self._names[pointer.words], *indices])

    def flattened(self, body: str) -> str:
        """With `x[i]` for `p.x[i]` and for `p.x[k][i]`, as if each member were a parameter."""
        for member in {member.words: member for member in (*self.pointers, *self.values)}.values():
            steps = (
                r"\s*\[[^][]*]" if isinstance(step, int) else rf"\s*\.\s*{re.escape(step)}\b"
                for step in member.route[1:]
            )
            access = rf"(?<![\w.]){re.escape(member.words[0])}{''.join(steps)}"
            body = re.sub(access, self._names[member.words], body)
        return body
