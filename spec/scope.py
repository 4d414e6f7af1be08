"""A place in a `kernel.yaml`, and the names that its expressions may use."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from gputool.messages.errors import UsageError
from gputool.spec.expressions import Expression
from gputool.spec.plan import Value


class Scope:
    def __init__(self, prefix: str, names: Iterable[str] = ()) -> None:
        self.prefix = prefix
        self.names = list(names)

    def inside(self, field: str) -> "Scope":
        return Scope(f"{self.prefix}{field}.", self.names)

    def error(self, field: str, problem: str) -> UsageError:
        return UsageError(f"{self.prefix}{field}: {problem}")

    def declare(self, field: str, names: Iterable[str]) -> None:
        for name in names:
            if name in self.names:
                raise self.error(field, f"the name '{name}' is already in use. Rename one.")
            self.names.append(name)

    def one(self, field: str, source: Value) -> Expression:
        return Expression(source, self.names, self.prefix + field)

    def optional(self, field: str, source: Value | None) -> Expression | None:
        return None if source is None else self.one(field, source)

    def many(self, field: str, sources: Iterable[Value]) -> tuple[Expression, ...]:
        return tuple(self.one(f"{field}[{i}]", source) for i, source in enumerate(sources))

    def derive(self, sources: Mapping[str, Value]) -> dict[str, Expression]:
        derived = {}
        for name, source in sources.items():
            derived[name] = self.one(f"derived.{name}", source)
            self.declare("derived", [name])
        return derived

    def macros(self, sources: Mapping[str, Value]) -> dict[str, Expression]:
        return {name: self._macro(f"defines.{name}", source) for name, source in sources.items()}

    def _macro(self, field: str, source: Value) -> Expression:
        if quoted := re.fullmatch(r"""(?s)(['"])((?:(?!\1).)*)\1""", str(source).strip()):
            if not quoted[2].isprintable() or quoted[2].endswith("\\"):
                raise self.error(field, "a macro's text must be printable, and on one line.")
            return Expression.of_text(quoted[2], self.prefix + field)
        try:
            return self.one(field, source)
        except UsageError as error:
            raise UsageError(f"""{error} For text, quote it twice: "'{source}'".""") from None

    def check_unique(self, field: str, names: Iterable[str]) -> None:
        for name, count in Counter(names).items():
            if count > 1:
                raise self.error(field, f"the name '{name}' appears twice. Rename one.")
