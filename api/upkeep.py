"""`gputool.profile`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from gputool.kernels import Target, find_kernels
from gputool.profiles.merging import remove_entries
from gputool.profiles.profile import read_profile
from gputool.profiles.states import ProfileResult, states_of
from gputool.profiles.storage import check_writable, default_profile


def profile(
    path: str | os.PathLike[str] | None = None,
    kernels: Target | Sequence[Target] = (),
    *,
    prune: bool = False,
    show: Callable[[ProfileResult], object] | None = None,
) -> ProfileResult:
    """Lists a profile's entries, and says which are stale. It needs no device.

    An entry of your own kernel is `unknown` unless that is among `kernels`. `prune` removes the
    stale entries, after `show` has been given the list.
    """
    file = default_profile() if path is None else Path(path)
    entries = read_profile(file).entries
    result = ProfileResult(str(file), states_of(entries, file, find_kernels(kernels)))
    if show:
        show(result)
    pairs = zip(entries, result.entries, strict=True)
    if prune and (stale := [entry for entry, listed in pairs if listed.state == "stale"]):
        check_writable(file)
        remove_entries(file, stale)
        result.pruned = len(stale)
    return result
