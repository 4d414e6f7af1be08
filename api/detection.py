"""`gputool.detect`."""

from collections.abc import Callable, Sequence

from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.inventory import DetectResult
from gputool.diagnostics.requirements import parse_need
from gputool.fleet.selection import DeviceNames, parse_names
from gputool.measuring.machines import examine_cluster, examine_machine
from gputool.messages.errors import check_positive


def detect(
    *,
    measure: bool = False,
    require: str | Sequence[str] = (),
    blas: ExtraPaths = (),
    device: DeviceNames = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> DetectResult:
    """Says which devices and libraries there are, and what is broken.

    `device` limits what `measure` measures. `timeout` is how long a driver may take to answer.
    """
    check_positive(timeout=timeout)
    texts = [require] if isinstance(require, str) else require
    needs = [parse_need(part) for text in texts for part in text.split(",")]
    measured = (parse_names(device) or ["all"]) if measure else []
    if scheduler is None:
        return examine_machine(needs, blas, timeout, measured, progress)
    return examine_cluster(scheduler, needs, blas, timeout, measured)
