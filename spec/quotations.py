"""Finds the text of a FILE:LINE in a source whose includes have been pasted in."""

import functools
import re
from pathlib import PureWindowsPath


@functools.lru_cache(8)
def lines_of(source: str) -> dict[str, str]:
    """By following the #line marks."""
    lines, file, number = {}, "", 0
    for text in source.split("\n"):
        if mark := re.fullmatch(r'#line (\d+) "(.*)"', text):
            number, file = int(mark[1]), PureWindowsPath(mark[2]).name
        else:
            lines[f"{file}:{number}"] = text.strip()
            number += 1
    return lines


def quote_lines(message: str, source: str) -> str:
    """Appends the text of each FILE:LINE in the message."""
    lines = lines_of(source)
    places = (
        one for one in lines if one in message and re.search(rf"(?<!\S){re.escape(one)}\b", message)
    )
    return "\n".join([message, *(f"{place}: {lines[place]}" for place in places)])
