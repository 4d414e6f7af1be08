"""Finds the arguments that a kernel never reads."""

import re
from collections.abc import Sequence

from gputool.probes.outcome import Outcome

_STRIDE = re.compile(r"(?i)stride|pitch|^ld_?\w$")


def unread_arguments(outcomes: Sequence[Outcome]) -> list[str]:
    """Those that some build was given, and that none has any use for."""
    observations = [outcome.observation for outcome in outcomes if outcome.observation]
    read = {name for observation in observations for name in observation.read}
    unread = (name for observation in observations for name in observation.unread)
    return [name for name in dict.fromkeys(unread) if name not in read and name.isidentifier()]


def stride_warning(unread: Sequence[str], outcomes: Sequence[Outcome]) -> str | None:
    """One stride that stands in for another is right only while the arrays are laid out alike."""
    read = (
        name for outcome in outcomes if outcome.observation for name in outcome.observation.read
    )
    ignored, used = list(filter(_STRIDE.search, unread)), sorted(set(filter(_STRIDE.search, read)))
    if not (ignored and used):
        return None
    return (
        f"the kernel never reads {', '.join(ignored)}, though it reads {', '.join(used)}. It may "
        "index one array with another's stride. Give the arrays different `strides` to find out."
    )
