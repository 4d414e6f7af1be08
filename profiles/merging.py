"""Adds records to a profile and removes them, under its lock, and leaves the rest as it is."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gputool.messages.errors import UsageError
from gputool.profiles.editing import rewritings, same
from gputool.profiles.profile import (
    FORMAT,
    MAX_PROFILE_BYTES,
    Crossover,
    Entry,
    Record,
    parse_profile,
)
from gputool.profiles.storage import locked, replace_file, unwritable
from gputool.source.files import read_bytes

_KEPT = "The trials are kept, so the same command with another file is quick."


def store_entries(
    path: Path, *entries: Entry, outdates: Callable[[Entry], bool] = lambda _: False
) -> None:
    """They are of one size or span, and replace the earlier ones and any that it `outdates`."""
    _merge(path, "entries", entries, lambda old: entries[0].replaces(old) or outdates(old), _KEPT)


def store_crossover(path: Path, crossover: Crossover) -> None:
    _merge(path, "crossovers", [crossover], crossover.replaces, _KEPT)


def remove_entries(path: Path, entries: Sequence[Entry]) -> None:
    """One that has changed since it was read stays."""
    _merge(path, "entries", [], entries.__contains__, "")


def _merge(
    path: Path,
    section: str,
    records: Sequence[Record],
    is_replaced: Callable[[Any], bool],
    advice: str,
) -> None:
    try:
        with locked(path):
            content = read_bytes(path, MAX_PROFILE_BYTES) if path.exists() else b""
            document, stored = parse_profile(content, path)
            items = list((document.data or {}).get(section) or [])
            places = [i for i, old in enumerate(getattr(stored, section)) if is_replaced(old)]
            # In two steps, as the editor keeps more of the text if it only has to remove.
            if surplus := set(places[len(records) :]):
                items = [item for i, item in enumerate(items) if i not in surplus]
                content = _rewritten(content, path, section, items, advice)
            for record, place in itertools.zip_longest(records, places[: len(records)]):
                if place is None:
                    items.append(_with_unknown_keys(record, {}))
                else:
                    items[place] = _with_unknown_keys(record, items[place])
            if records:
                content = _rewritten(content, path, section, items, advice)
            if records or surplus:
                replace_file(path, content.decode())
    except OSError as error:
        raise unwritable(path, error, advice) from None


def _rewritten(content: bytes, path: Path, section: str, items: list[Any], advice: str) -> bytes:
    document = parse_profile(content, path)[0]
    data = dict(document.data or {"format": FORMAT})
    data.setdefault("entries", [])
    data[section] = items
    for text in rewritings(document, data):
        if len(new := text.encode()) > MAX_PROFILE_BYTES:
            raise UsageError(f"{path}: it is full, at {MAX_PROFILE_BYTES >> 20} MiB. {advice}")
        # Read back first: an edit that changed anything else must never replace the file.
        with contextlib.suppress(UsageError):
            if same(parse_profile(new, path)[0].data, data):
                return new
    raise UsageError(f"{path}: it cannot be changed, and is as it was. {advice}".strip())


def _with_unknown_keys(record: Record, old: Any) -> dict[str, Any]:
    fields, known = record.model_dump(exclude_defaults=True), type(record).model_fields
    if not isinstance(old, dict):
        return fields
    for key in fields:
        if isinstance(part := getattr(record, key), Record):
            fields[key] = _with_unknown_keys(part, old.get(key))
        elif isinstance(part, list) and all(isinstance(item, Record) for item in part):
            before = itertools.chain(old.get(key) or [], itertools.repeat(None))
            fields[key] = list(map(_with_unknown_keys, part, before))
    return fields | {key: value for key, value in old.items() if key not in known}
