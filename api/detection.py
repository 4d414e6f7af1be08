"""`gputool.detect`."""

from collections.abc import Callable, Sequence

from gputool.devices.protocol import KernelFault
from gputool.devices.reservation import exclusive_use
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.finding import Finding
from gputool.diagnostics.inventory import DetectResult, take_inventory
from gputool.diagnostics.measurements import measure_limits
from gputool.diagnostics.requirements import Need, Requirement, parse_need
from gputool.diagnostics.selection import Request, parse_request
from gputool.spec.errors import DeviceError, check_positive


def detect(
    *,
    measure: bool = False,
    require: str | Sequence[str] = (),
    blas: ExtraPaths = (),
    device: Request = None,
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
    measured = (parse_request(device) or ["all"]) if measure else []
    if scheduler is None:
        return _examine(needs, blas, timeout, measured, progress)

    from gputool.fleet.connection import Connection
    from gputool.fleet.survey import join_inventories

    with Connection(scheduler) as cluster:
        found = cluster.on_each_worker(_examine, needs, blas, timeout, measured, None)
    workers = {cluster.names[address]: result for address, result in found.items()}
    result = join_inventories(workers, cluster.unreachable)
    for lost in cluster.unreachable:
        result.requirements += [Requirement(n.text, False, f"{lost.device} is lost") for n in needs]
    return result


def _examine(
    needs: Sequence[Need],
    blas: ExtraPaths,
    timeout: float | None,
    measured: Sequence[str],
    progress: Callable[[str], None] | None,
) -> DetectResult:
    result = take_inventory(needs, blas, timeout)
    for name in set(measured) - {"all", *(device.id for device in result.devices)}:
        raise DeviceError(f"There is no device {name} to measure. `gputool detect` lists them.")
    for device in result.devices:
        if device.usable and ("all" in measured or device.id in measured):
            if progress:
                progress(f"measuring {device}")
            try:
                with exclusive_use(device):
                    result.limits[device.id] = measure_limits(device)
            except (KernelFault, DeviceError) as fault:
                remedy = f"gputool stress --device {device.id}"
                message = f"{device} could not be measured."
                result.findings.insert(
                    0, Finding("measure-failed", "error", message, str(fault), remedy)
                )
    return result
