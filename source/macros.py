"""Expands macros with no compiler."""

import io
import re
from collections.abc import Sequence
from typing import Any

import pcpp

_UNROLL = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+unroll(.*)")


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.line_directive = None
        self.compared: list[str] = []

    def on_error(self, *_: object) -> None:
        """The compiler will say it better."""

    def on_directive_handle(self, directive: Any, *_: object) -> bool:
        if not re.fullmatch("define|undef|if|ifn?def|elif|else|endif", directive.value):
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)
        return True

    def on_unknown_macro_in_expr(self, name: str) -> int:
        self.compared.append(name)
        return 0


def expand_macros(text: str, predefined: Sequence[str]) -> tuple[str, list[str]]:
    """Also the undefined names that an `#if` compares. The text has no comments."""
    preprocessor, expanded = _Preprocessor(), io.StringIO()
    for macro in predefined:
        preprocessor.define(macro)
    # As an expression, so that a macro in it counts as used.
    preprocessor.parse(_UNROLL.sub(r"(\1);", text))
    preprocessor.write(expanded)
    return expanded.getvalue(), preprocessor.compared
