"""Where stored state lives, and how a file is replaced without ever being half written."""

import contextlib
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import platformdirs
from filelock import FileLock

from gputool.messages.errors import UsageError

HOME_REMEDY = "Set GPUTOOL_HOME to a folder that can be written."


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
        if target.exists() and target.parent.stat().st_mode & stat.S_ISVTX:
            owners = (0, target.stat().st_uid, target.parent.stat().st_uid)
            if os.geteuid() not in owners:
                raise UsageError(f"{path}: in this folder, only its owner may replace it.")
        with tempfile.TemporaryFile(dir=target.parent, buffering=0) as probe:
            # A full disk still lets an empty file be made.
            probe.write(bytes(2**13))
    except OSError as error:
        raise unwritable(path, error, HOME_REMEDY if path.is_relative_to(home()) else "") from None


def make_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(path, error, "Name a folder.") from None
    check_writable(path / "any")
    return path


def check_output(path: Path, inputs: Sequence[Path] = ()) -> None:
    """For a file that is simply replaced. A slip of the hand must not cost a profile."""
    check_writable(path)
    if path.exists():
        with path.open("rb") as file:
            is_profile = re.search(rb"(?m)^(\xef\xbb\xbf)?format: *\d", file.read(2**20))
        if is_profile or any(source.exists() and path.samefile(source) for source in inputs):
            what = "a profile" if is_profile else "one of the inputs"
            raise UsageError(f"{path} is {what}, and would be lost. Name another output file.")


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other runs, also other users', from changing the file meanwhile.

    A lock file may belong to someone else, and NFS cannot lock a folder, so both are tried.
    """
    target = path.resolve()
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                stack.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
                fcntl.flock(folder, fcntl.LOCK_EX)
        with contextlib.suppress(PermissionError):
            stack.enter_context(
                FileLock(target.with_name(f".{target.name[:100]}.lock"), mode=0o666)
            )
        yield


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
