"""Python functions, which is how libraries are run as variants and baselines."""

import re
from operator import attrgetter

from gputool.source.files import read_text
from gputool.spec.languages.language import Described, Language, Source
from gputool.spec.languages.python.imports import local_imports


def _read(described: Described) -> Source:
    last = described.files[-1]
    text = last if isinstance(last, str) else read_text(last)
    for entry in described.entries:
        if re.search(rf"@triton\.jit.*\s+def {re.escape(entry)}\b", text):
            raise described.error(
                "language", f"{entry} is a Triton kernel. Add `language: triton`."
            )
    return Source(text, described.path, imports=local_imports(text, described.path.resolve()))


def _canary(salt: int) -> str:
    return "def canary(x, **_):\n    x[:] = 2 * x + range(len(x))\n"


PYTHON = Language(
    "python", _read, attrgetter("name"), endings=(".py",), is_function=True, canary=_canary
)
