"""Takes the inventory of a machine or of a cluster, with each device's peaks if they are wanted."""

from collections.abc import Callable, Sequence

from gputool.devices.status import KernelFault
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.finding import Finding
from gputool.diagnostics.inventory import DetectResult, take_inventory
from gputool.diagnostics.requirements import Need, Requirement
from gputool.fleet.connection import Connection
from gputool.fleet.handles import DeviceHandle
from gputool.fleet.inventories import join_inventories
from gputool.measuring.peaks import measure_peaks
from gputool.messages.commands import command_line
from gputool.messages.errors import DeviceError


def examine_cluster(
    scheduler: str,
    needs: Sequence[Need],
    blas: ExtraPaths,
    timeout: float | None,
    measured: Sequence[str],
) -> DetectResult:
    with Connection(scheduler) as cluster:
        found = cluster.on_each_worker(examine_machine, needs, blas, timeout, measured, None)
    workers = {cluster.names[address]: result for address, result in found.items()}
    result = join_inventories(workers, cluster.unreachable)
    for lost in cluster.unreachable:
        result.requirements += [Requirement(n.text, False, f"{lost.device} is lost") for n in needs]
    return result


def examine_machine(
    needs: Sequence[Need],
    blas: ExtraPaths,
    timeout: float | None,
    measured: Sequence[str],
    progress: Callable[[str], None] | None,
) -> DetectResult:
    result = take_inventory(needs, blas, timeout)
    for name in set(measured) - {
        "all",
        *(device.id for device in result.devices if not device.simulated),
    }:
        raise DeviceError(
            f"There is no real device {name} to measure. `gputool detect` lists them."
        )
    for device in result.devices:
        if device.usable and not device.simulated and ("all" in measured or device.id in measured):
            if progress:
                progress(f"measuring {device}")
            try:
                result.limits[device.id] = DeviceHandle(device).run(measure_peaks)
            except (KernelFault, DeviceError) as fault:
                remedy = command_line("stress", device=device.id)
                message = f"{device} could not be measured."
                result.findings.insert(
                    0, Finding("measure-failed", "error", message, str(fault), remedy)
                )
    return result
