"""Findings about devices and their drivers. Every rule is a pure function of the facts."""

import re
import shlex
from collections import defaultdict

from gputool.devices.discovery import Listing
from gputool.devices.runtimes import RUNTIMES
from gputool.devices.status import Status
from gputool.diagnostics import driver_rules, framework_rules, gpu_rules, shadow_rules, wheel_rules
from gputool.diagnostics.facts import Facts
from gputool.diagnostics.finding import Finding, Findings
from gputool.diagnostics.shadow_rules import libstdcxx_explains
from gputool.messages.commands import command_line

_LINKER = "sudo apt-get install binutils libc6-dev gcc"


def means_no_gpu(listing: Listing) -> bool:
    """Whether it failed as a runtime does on a machine with no GPU."""
    return any(known in listing.detail for known in ("InsufficientDriver", "NoDevice"))


def _is_cuda_explained(facts: Facts, listing: Listing) -> bool:
    if facts.cuda_stub or framework_rules.explains_cupy(facts):
        return True
    # A CuPy that cannot be imported is a second fault, unless it is the driver that it lacks.
    if listing.detail.startswith(("ImportError", "ModuleNotFoundError")):
        return "libcuda.so" in listing.detail and driver_rules.is_cuda_down(facts)
    if driver_rules.is_cuda_down(facts) or gpu_rules.is_cupy_too_new(facts):
        return True
    if means_no_gpu(listing):
        return not facts.has_cuda_card or gpu_rules.hides_every_nvidia_gpu(facts)
    return "DriverMismatch" in listing.detail and gpu_rules.has_version_mismatch(facts)


def _is_explained(facts: Facts, listing: Listing) -> bool:
    """Whether another finding has the cause, or there is only no such device."""
    if gpu_rules.rocm_explains(facts, listing.backend) or libstdcxx_explains(facts, listing.detail):
        return True
    if listing.backend == "cuda":
        return _is_cuda_explained(facts, listing)
    has_no_device = means_no_gpu(listing) or "PLATFORM_NOT_FOUND" in listing.detail
    return has_no_device and listing.status not in (Status.CRASHED, Status.STALLED)


def runtime_failures(facts: Facts) -> Findings:
    for runtime in facts.runtimes:
        name, detail = runtime.backend, runtime.detail
        if RUNTIMES[name].simulated and runtime.status is not Status.RIGHT:
            # It shares its loader with a real back end, which meets the same fault.
            continue
        if _is_explained(facts, runtime):
            continue
        remedy = "Reinstall or remove the driver named here, then: "
        remedy += command_line("detect", verbose=True)
        if name in ("cuda", "hip") and detail.startswith(("ImportError", "TypeError")):
            remedy = f"pip install --force-reinstall {shlex.join(facts.cupy_packages) or 'cupy'}"
        if runtime.status in (Status.CRASHED, Status.MACHINE_FAILED):
            yield Finding("runtime-crashed", "error", f"A {name} driver crashed.", detail, remedy)
        elif runtime.status is Status.STALLED:
            patient = command_line("detect", timeout=120)
            slower = f"If it is only slow: {patient}. Else: sudo dmesg | tail"
            yield Finding("runtime-hung", "error", f"A {name} driver hung.", detail, slower)
        elif runtime.status.is_failure:
            yield Finding("runtime-failed", "error", f"{name} could not start.", detail, remedy)


def opencl_drivers(facts: Facts) -> Findings:
    last = next(
        (runtime for runtime in reversed(facts.runtimes) if runtime.backend == "opencl"), None
    )
    errors = [last.detail if last else "", *(icd.error for icd in facts.icds)]
    has_other_cause = len(facts.unwritable_caches) > 1
    has_other_cause |= any(libstdcxx_explains(facts, error) for error in errors)
    if last and not (
        last.devices or has_other_cause or last.status in (Status.CRASHED, Status.STALLED)
    ):
        remedy = "pip install pyopencl pocl-binary-distribution  # or: apt install pocl-opencl-icd"
        evidence = last.detail or "no platform has a device"
        message = "There is no OpenCL driver."
        if (asked := facts.environment.get("POCL_DEVICES")) is not None:
            message = "OpenCL has no device, and POCL_DEVICES limits which ones PoCL offers."
            evidence, remedy = f"POCL_DEVICES={asked!r}; {evidence}", "unset POCL_DEVICES"
        yield Finding("opencl-no-driver", "warning", message, evidence, remedy)
    files = defaultdict(list)
    for icd in facts.icds:
        files[icd.loaded_from].append(icd.file)
    for library, (_, *extra) in files.items():
        if library and extra:
            yield Finding(
                "opencl-icd-duplicate",
                "warning",
                f"{library} is registered {len(extra) + 1} times, so programs may see each of its "
                "devices that often.",
                ", ".join(files[library]),
                " && ".join(f"sudo mv {shlex.join([file, file + '.off'])}" for file in extra),
            )
    for icd in facts.icds:
        if icd.error and not libstdcxx_explains(facts, icd.error):
            yield Finding(
                "opencl-icd-broken",
                "error" if icd.fatal else "warning",
                f"{icd.file} names an OpenCL driver that does not load: {icd.library!r}.",
                icd.error,
                f"sudo mv {shlex.join([icd.file, icd.file + '.off'])}  # or reinstall that driver",
            )


def unusable_devices(facts: Facts) -> Findings:
    for device in facts.devices:
        problem = device.problem or ""
        if libstdcxx_explains(facts, problem):
            continue
        is_pocl = device.driver.startswith("PoCL") and device.kind == "cpu"
        if is_pocl and problem and (not facts.has_linker or "link" in problem.lower()):
            evidence = problem if facts.has_linker else "there is no `ld` on PATH"
            message = f"{device.id} cannot run kernels: PoCL needs a linker and the C libraries."
            yield Finding("pocl-no-linker", "error", message, evidence, _LINKER)
        elif re.search("(?i)devices?_?unavailable", problem):
            message = f"{device} is busy: it admits one process, and another has it."
            remedy = "nvidia-smi  # shows the process. Wait for it, or choose another card"
            yield Finding("device-busy", "warning", message, problem, remedy)
        elif problem and not gpu_rules.rocm_explains(facts, device.backend):
            message = f"{device} could not run a small test kernel."
            remedy = "Mend any other finding first; else reinstall this device's driver."
            yield Finding("device-unusable", "error", message, problem, remedy)


RULES = (
    gpu_rules.cuda_stub,
    driver_rules.cuda_start,
    shadow_rules.old_libstdcxx,
    shadow_rules.hidden_wheels,
    framework_rules.wrong_builds,
    wheel_rules.unmet_requirements,
    wheel_rules.overwritten_files,
    framework_rules.other_failures,
    gpu_rules.rocm,
    runtime_failures,
    opencl_drivers,
    gpu_rules.gpus_without_driver,
    gpu_rules.cupy_packages,
    gpu_rules.nvidia_versions,
    gpu_rules.nvrtc,
    gpu_rules.hidden_devices,
    gpu_rules.kfd_permission,
    unusable_devices,
    gpu_rules.card_health,
)
