"""Joins the inventories of a cluster's workers, and points out the ones that are odd."""

import dataclasses
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gputool.diagnostics.finding import Finding, Findings
from gputool.diagnostics.inventory import DetectResult
from gputool.fleet.handles import Unchecked
from gputool.messages.commands import command_line
from gputool.profiles.peaks_file import Peaks

# Healthy cards of one model differ by a few percent.
SLOW_SHARE = 0.8


def join_inventories(
    workers: Mapping[str, DetectResult], lost: Sequence[Unchecked]
) -> DetectResult:
    joined = DetectResult(workers=dict(workers))
    for worker in lost:
        message = f"{worker.device} could not be examined."
        remedy = "Read that worker's log, then restart it."
        joined.findings.append(Finding("worker-lost", "error", message, worker.reason, remedy))
    joined.findings += [*_odd_ones(workers), *_slow_ones(workers)]
    for name, inventory in workers.items():
        joined.devices += [dataclasses.replace(d, id=f"{name}/{d.id}") for d in inventory.devices]
        joined.blas += [library for library in inventory.blas if library not in joined.blas]
        joined.frameworks += [
            item for item in inventory.frameworks if item not in joined.frameworks
        ]
        joined.limits |= {f"{name}/{device}": limits for device, limits in inventory.limits.items()}
        joined.findings += [
            dataclasses.replace(f, message=f"{name}: {f.message}") for f in inventory.findings
        ]
        joined.requirements += [
            dataclasses.replace(r, found=f"{name}: {r.found}") for r in inventory.requirements
        ]
    return joined


def _traits(result: DetectResult) -> dict[tuple[str, str], str]:
    """What should be alike across a cluster, by the code of the finding and its subject."""
    usable = Counter(
        f"{device.name} ({device.backend})" for device in result.devices if device.usable
    )
    traits = {("odd-devices", name): f"{count} usable" for name, count in usable.items()}
    traits |= {
        ("odd-driver", f"driver for {d.name} ({d.backend})"): d.driver for d in result.devices
    }
    if result.nvidia_driver:
        traits["odd-driver", "NVIDIA driver"] = result.nvidia_driver
    versions = defaultdict(set)
    for library in (*result.blas, *result.libraries):
        if library.works is not False:
            versions[library.name].add(library.version or "present")
    return traits | {("odd-library", name): ", ".join(sorted(v)) for name, v in versions.items()}


def _odd_ones(workers: Mapping[str, DetectResult]) -> Findings:
    traits = {name: _traits(result) for name, result in workers.items()}
    for code, subject in dict.fromkeys(key for trait in traits.values() for key in trait):
        values = {
            name: of_worker.get((code, subject), "none") for name, of_worker in traits.items()
        }
        if code == "odd-driver":
            # A missing device is reported as that, not again as a missing driver.
            values = {name: value for name, value in values.items() if value != "none"}
        # In a tie, the worker that lacks something is the odd one.
        counts = Counter(sorted(values.values(), key=lambda value: value == "none"))
        usual, count = counts.most_common(1)[0]
        for name, value in values.items():
            if value != usual:
                yield Finding(
                    code,
                    "warning",
                    f"{name} differs from the others in its {subject}.",
                    f"it has {value}; {count} of {len(values)} workers have {usual}",
                    f"Run `{command_line('detect', verbose=True)}` on {name}, and make it match.",
                )


def _rates(limits: Peaks) -> dict[str, float]:
    peaks = {f"{dtype} GFLOP/s": rate for dtype, rate in limits.peak_gflops.items()}
    uploads = {"upload GB/s": limits.upload_gbps} if limits.upload_gbps else {}
    return {"copy GB/s": limits.copy_gbps, **peaks, **uploads}


def _slow_ones(workers: Mapping[str, DetectResult]) -> Findings:
    by_model: dict[tuple[str, str], dict[str, dict[str, float]]] = defaultdict(dict)
    for name, result in workers.items():
        for device in result.devices:
            if limits := result.limits.get(device.id):
                by_model[device.backend, device.name][f"{name}/{device.id}"] = _rates(limits)
    for (_, model), devices in by_model.items():
        for label, rates in devices.items():
            shortfalls = []
            for what, rate in rates.items():
                others = [
                    of_device[what]
                    for other, of_device in devices.items()
                    if other != label and what in of_device
                ]
                if others and rate < SLOW_SHARE * (usual := statistics.median(others)):
                    shortfalls.append(f"{rate:.4g} {what} against {usual:.4g}")
            if shortfalls:
                command = command_line("stress", device=label.rpartition("/")[2])
                yield Finding(
                    "slow-device",
                    "warning",
                    f"{label} is slower than the other devices of its model, {model}.",
                    "; ".join(shortfalls),
                    f"Run `{command}` on that host.",
                )
