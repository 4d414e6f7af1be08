"""One run, from the user's words to its result."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from gputool.hosting.report import RunFinding, RunResult
from gputool.hosting.settings import Settings
from gputool.hosting.supervisor import Supervisor
from gputool.messages.errors import UsageError

_BUILT = (".cu", ".c", ".cc", ".cpp", ".cxx", ".o", ".a")


def _files_and_arguments(words: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """No files if the words are a command."""
    if "/" in words[0] and Path(words[0]).is_dir():
        raise UsageError(
            f"{words[0]} is a folder. Name its .cu files, or a command that builds it."
        )
    if not words[0].endswith(_BUILT):
        return (), words
    end = words.index("--") if "--" in words else len(words)
    for file in words[:end]:
        if not file.endswith(_BUILT):
            raise UsageError(
                f"'{file}' is not a source file. Put options before the files, and the program's "
                "own arguments after `--`."
            )
        if not Path(file).is_file():
            raise UsageError(f"{file}: there is no such file.")
    return words[:end], words[end + 1 :]


def run(words: Sequence[str], settings: Settings, show: Callable[[RunFinding], None]) -> RunResult:
    """`show` is given each finding as it comes."""
    files, arguments = _files_and_arguments(words)
    result, started = RunResult(list(words), settings.strict), time.monotonic()
    supervisor = Supervisor(settings, result, show)
    try:
        if files:
            supervisor.build_and_run(files, arguments)
        else:
            supervisor.run(arguments)
    finally:
        supervisor.close()
    if settings.capture:
        from gputool.hosting.capture.writing import write_all

        result.captured = write_all(supervisor.recordings, settings.capture)
    result.seconds = time.monotonic() - started
    return result
