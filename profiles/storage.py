"""Where stored state lives, and how a file is replaced without ever being half written."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from gputool.spec.errors import UsageError


def home() -> Path:
    return Path(os.environ.get("GPUTOOL_HOME") or platformdirs.user_data_path("gputool", False))


def default_profile() -> Path:
    return home() / "profile.yaml"


def unwritable(path: Path, error: OSError, remedy: str = "") -> UsageError:
    return UsageError(f"{path}: cannot be written: {error.strerror or error}. {remedy}".strip())


def check_writable(path: Path) -> None:
    """Finds out now, not after a long run, whether `replace_file` could write here."""
    try:
        target = path.resolve()
        if target.is_relative_to(home().resolve()):
            target.parent.mkdir(parents=True, exist_ok=True)
        if not target.parent.is_dir():
            raise UsageError(f"{path}: cannot be written: there is no folder {path.parent}.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise UsageError(f"{path}: cannot be written: it is not a writable file.")
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise unwritable(path, error) from None


def check_output(path: Path, inputs: Sequence[Path] = ()) -> None:
    """For a file that is simply replaced. A slip of the hand must not cost a profile."""
    check_writable(path)
    if path.exists():
        with path.open("rb") as file:
            is_profile = re.search(rb"(?m)^(\xef\xbb\xbf)?format: *\d", file.read(4096))
        if is_profile or any(source.exists() and path.samefile(source) for source in inputs):
            what = "a profile" if is_profile else "one of the inputs"
            raise UsageError(f"{path} is {what}, and would be lost. Name another output file.")


def replace_file(path: Path, text: str) -> None:
    """After a crash at any moment, the file holds either its old text or the new."""
    target = path.resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.getpid()}.tmp")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        if draft.exists():
            draft.unlink()
