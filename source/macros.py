"""Expands macros with no compiler."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pcpp

# About two seconds' work, and twice what ggml's largest CUDA files need.
MOST_TOKENS = 600_000
# A macro whose calls have made this many is filling a table, so its later calls are dropped.
_MOST_TOKENS_OF_ONE_MACRO = 30_000
# pcpp spends as long on a space as on a word.
_NEEDLESS_SPACE = re.compile(r"(?m)(?:^|(?<=[(\[{,;]))[ \t]++|(?<![ \t])[ \t]++(?=[)\]},;]|$)")
_UNROLL = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+unroll(.*)")


class TooManyTokens(Exception):
    pass


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.line_directive = None
        self.compared: list[str] = []
        self._expanded_tokens = 0
        self._tokens_by_macro = Counter[str]()

    def macro_expand_args(self, macro: Any, arguments: list[Any]) -> Any:
        self._tokens_by_macro[macro.name] += len(macro.value)
        if self._tokens_by_macro[macro.name] > _MOST_TOKENS_OF_ONE_MACRO:
            return []
        return super().macro_expand_args(macro, arguments)

    def expand_macros(self, tokens: list[Any], expanding_from: Sequence[str] = ()) -> Any:
        expanded = super().expand_macros(tokens, list(expanding_from))
        self._expanded_tokens += len(expanded)
        if self._expanded_tokens > MOST_TOKENS:
            raise TooManyTokens
        return expanded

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
    preprocessor.parse(_NEEDLESS_SPACE.sub("", _UNROLL.sub(r"(\1);", text)))
    preprocessor.write(expanded)
    return expanded.getvalue(), preprocessor.compared
