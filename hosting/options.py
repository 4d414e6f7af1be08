"""Reads the options of a run that are more than a number."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Literal

from gputool.hosting.settings import DEFAULT_BUDGET
from gputool.messages.errors import UsageError
from gputool.spec.plan import Allowance

MAX_ALLOW_BYTES, MAX_ALLOW_VALUES = 2**20, 50_000
# In a clone of CCCL, the folders that hold its headers.
_OF_CCCL = ("thrust", "cub", "libcudacxx/include")
_ALLOWABLE = (
    *("race", "out_of_bounds", "uninitialised", "divergent_barrier", "shuffle_mask"),
    *("stream_race", "early_access", "use_after_free", "bad_free", "wrong_pointer", "failed_call"),
    *("missing_wait", "missing_fence", "absent_block", "fragile_work"),
    *("autotune_side_effect", "configurations_differ", "argument_type"),
)


def budget_of(text: str | None) -> int:
    try:
        number = DEFAULT_BUDGET if text is None else int(float(text.replace(",", "")))
    except (ValueError, OverflowError):
        number = 0
    if not 0 < number < 2**63:
        raise UsageError(
            f"`budget=` is '{text}'. Write a number of warp instructions, such as 5e9."
        )
    return number


def include_flags(folders: Sequence[Path]) -> Iterator[str]:
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"-I {folder}: there is no such folder.")
        parts = [folder / part for part in _OF_CCCL]
        for searched in parts if all(map(Path.is_dir, parts)) else [folder]:
            yield f"-I{searched.absolute()}".replace(",", "\\,")


def read_allowances(path: Path | None) -> list[Allowance]:
    """The list that `kernel.yaml` has under `allow`, with that key or without it."""
    if not path:
        return []
    from gputool.source.files import read_bytes
    from gputool.spec.documents import Document, validate
    from gputool.spec.schema import Allowed, OneOrMore

    class AnyAllowed(Allowed):
        finding: Literal[_ALLOWABLE]  # type: ignore[valid-type]
        kernel: str | None = None

    data = Document(read_bytes(path, MAX_ALLOW_BYTES), path, MAX_ALLOW_VALUES).data
    if isinstance(data, dict) and "allow" in data:
        data = data["allow"]
    return [
        Allowance(
            item.finding,
            item.reason,
            item.file and PureWindowsPath(item.file).name,
            item.line,
            item.kernel,
        )
        for item in validate(OneOrMore[AnyAllowed], data or [], path)
    ]
