"""Hides what is not code: comments, quoted text and directives. Offsets and lines stay."""

import re

COMMENT = r"/\*(?s:.*?)\*/|//(?:\\\n|.)*"
_RAW_STRING = r'\bu?8?R"(?P<delimiter>\w*)\((?s:.*?)\)(?P=delimiter)"'
_STRING = r'"(?:\\.|[^"\\\n])*"'
# After a digit, an apostrophe separates the digits of a number.
_CHARACTER = r"(?<![\da-fA-F])'(?:\\.|[^'\\\n])+'"
QUOTED = f"{_RAW_STRING}|{_STRING}|{_CHARACTER}"
DIRECTIVE = r"(?m:^[ \t]*#(?:/\*(?s:.*?)\*/|\\\n|.)*)"

_NOT_CODE = re.compile(f"{QUOTED}|{COMMENT}|{DIRECTIVE}")
_COMMENT_OR_QUOTED = re.compile(f"{QUOTED}|(?P<comment>{COMMENT})")
_ANYTHING = re.compile(f"(?P<directive>{DIRECTIVE})|{QUOTED}|{COMMENT}|.")


def blanked(text: str) -> str:
    """Spaces in place of all but its line breaks."""
    if "\n" not in text:
        return " " * len(text)
    return "\n".join(" " * len(line) for line in text.split("\n"))


def only_code(text: str) -> str:
    return _NOT_CODE.sub(lambda found: blanked(found[0]), text)


def only_directives(text: str) -> str:
    return _ANYTHING.sub(lambda found: found["directive"] or blanked(found[0]), text)


def code_and_directives(text: str) -> str:
    """For a preprocessor, and so not at the same offsets: a comment is a space, and text is ""."""
    return _COMMENT_OR_QUOTED.sub(lambda found: " " if found["comment"] else '""', text)
