"""Lists a runtime's devices in a child process, and tries each as other commands use it."""

import dataclasses
import shutil
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gputool.devices.protocol import DeviceInfo, list_backend
from gputool.devices.runtimes import RUNTIMES, Environment, Runtime
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.handle import Worker

# A GPU driver without persistence mode takes seconds to wake up.
DRIVER_LIMIT_S = 20.0


@dataclass(frozen=True)
class Listing:
    backend: str
    # RIGHT, NOT_APPLICABLE where it is not installed, or how listing failed.
    status: Status = Status.RIGHT
    detail: str = ""
    devices: tuple[DeviceInfo, ...] = ()


def try_runtime(
    runtime: Runtime,
    limit_s: float = DRIVER_LIMIT_S,
    only: tuple[str, ...] = (),
    trusts_cpus: bool = False,
) -> list[Listing]:
    """Devices that `only` does not name, if it names any, are left alone and left out.

    If it `trusts_cpus`, those that compile their kernels count as usable without a canary.
    One driver that crashes can take others with it, so those get a second listing.
    """
    if reason := runtime.missing():
        return [Listing(runtime.name, Status.NOT_APPLICABLE, reason)]
    first = _list(runtime, limit_s, {}, only, trusts_cpus)
    if runtime.recover and first.status in (Status.CRASHED, Status.STALLED):
        return [first, _list(runtime, limit_s, runtime.recover(limit_s), only, trusts_cpus)]
    return [first]


def compiles_for_cpu(device: DeviceInfo) -> bool:
    """PoCL takes a second over the first build in each process, as it loads its library."""
    return device.kind == "cpu" and not (device.is_host or RUNTIMES[device.backend].simulated)


def canary_problem(worker: Worker, device: DeviceInfo) -> str | None:
    # A cached build would hide that PoCL has lost its linker.
    return worker.try_device(device, salt=zlib.crc32(str(shutil.which("ld")).encode()))


def _list(
    runtime: Runtime,
    limit_s: float,
    environment: Environment,
    only: tuple[str, ...],
    trusts_cpus: bool,
) -> Listing:
    with Worker.for_any_device(runtime, environment, limit_s) as worker:
        try:
            listed = worker.process.call(limit_s, list_backend, runtime)
        except KernelFault as fault:
            return Listing(runtime.name, fault.status, fault.message)
        devices = []
        for device in (device for device in listed if not only or device.id in only):
            is_trusted = trusts_cpus and compiles_for_cpu(device)
            problem = None if is_trusted else canary_problem(worker, device)
            verdict = {
                "usable": problem is None,
                "problem": problem,
                "simulated": runtime.simulated,
            }
            devices.append(dataclasses.replace(device, environment=environment, **verdict))  # type: ignore[arg-type]
    return Listing(runtime.name, devices=tuple(devices))


def _preference(device: DeviceInfo) -> tuple[object, ...]:
    backend = list(RUNTIMES).index(device.backend)
    size = (-device.compute_units, -device.memory_bytes) if device.kind == "gpu" else (0, 0)
    return device.simulated, device.kind != "gpu", device.integrated, backend, *size, device.index


def best_device(
    devices: Sequence[DeviceInfo], languages: Collection[str] | None = None
) -> DeviceInfo | None:
    """A simulator does not stand in for a real device that is broken."""
    able = [device for device in devices if languages is None or any(map(device.runs, languages))]
    real = [device for device in able if not device.simulated]
    return min((device for device in real or able if device.usable), key=_preference, default=None)
