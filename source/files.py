"""Reads users' files, within a limit of size."""

from pathlib import Path

from gputool.messages.errors import UsageError

MAX_SOURCE_BYTES = 4 * 2**20
# What messages call a source that was given as text.
TEXT = Path("source.txt")


class SourceText(str):
    """The source itself, where the name of its file is usual."""


def read_bytes(path: Path, limit: int) -> bytes:
    """The content of a regular file of at most `limit` bytes."""
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{path}: not a regular file.")
        if path.stat().st_size > limit:
            raise UsageError(f"{path}: larger than the limit of {limit / 2**20:g} MiB.")
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """Line endings are normalized, so that a checkout on Windows has the same hash."""
    text = read_bytes(path, MAX_SOURCE_BYTES).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise UsageError(f"{path}: not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
