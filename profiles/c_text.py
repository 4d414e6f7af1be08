"""Users' text and names, as C source."""

import re

# The words and macros of C and C++ that make likely names, and the fields that every problem has.
_TAKEN = """
    auto bool case char class const default delete do double else enum float for if inline int long
    new operator private public return short signed static struct switch template this
    union unsigned using virtual void volatile while I linux unix dtype backend driver compute_units
    asm break catch continue explicit export extern false friend goto mutable namespace register
    restrict sizeof throw true try typedef typename typeof xor complex errno stdin stdout stderr
    BUFSIZ EOF INFINITY NAN NULL
"""


def c_string(text: object) -> str:
    """Octal for all but plain characters, which also rules out trigraphs."""
    odd = rb"[^A-Za-z0-9 _.,:;=+()\[\]<>@#{}&|!%~^'-]"
    escaped = re.sub(odd, lambda found: b"\\%03o" % found[0][0], str(text).encode()).decode()
    return f'"{escaped}"'


def field_name(name: str) -> str:
    return f"{name}_" if name in _TAKEN.split() else name
