"""The table of languages. A new one is a `Language`, and an entry here."""

from gputool.messages.errors import unknown
from gputool.spec.languages.c_family import CUDA, HIP, OPENCL, PORTABLE
from gputool.spec.languages.language import Language
from gputool.spec.languages.numba import NUMBA
from gputool.spec.languages.python.language import PYTHON
from gputool.spec.languages.triton.language import TRITON

LANGUAGES = {
    language.name: language for language in (OPENCL, CUDA, HIP, PORTABLE, PYTHON, TRITON, NUMBA)
}


def languages_by_ending() -> dict[str, Language]:
    by_ending: dict[str, Language] = {}
    for language in LANGUAGES.values():
        for ending in language.endings:
            by_ending.setdefault(ending, language)
    return by_ending


def check_language_name(name: str) -> str:
    if name not in LANGUAGES:
        raise ValueError(unknown("language", name, LANGUAGES))
    return name
