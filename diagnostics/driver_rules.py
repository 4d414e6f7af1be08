"""Findings about why CUDA cannot start at all. Every rule is a pure function of the facts."""

import shlex
from pathlib import PurePath

from gputool.devices.cuda.libcuda import LIBCUDA
from gputool.devices.status import Status
from gputool.diagnostics import gpu_rules
from gputool.diagnostics.driver import MISFITS, STUB, Driver
from gputool.diagnostics.facts import Facts
from gputool.diagnostics.finding import Finding, Findings
from gputool.diagnostics.init_errors import (
    INIT_ERRORS,
    INVALID_DEVICE,
    KERNEL_LOG,
    NO_DEVICE,
    UNLISTED,
)
from gputool.diagnostics.shadow_rules import shadow_evidence, shadow_remedy
from gputool.messages.commands import command_line

_GIVE_DRIVER = "docker run --gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility"


def is_cuda_down(facts: Facts) -> bool:
    """If so, a rule here or in `gpu_rules` says why, and what then fails needs no finding."""
    driver = facts.driver
    if driver is None or driver.libcuda.starts or gpu_rules.has_usable(facts, "cuda"):
        return False
    return bool(facts.has_cuda_card or driver.libcuda.path or driver.fault)


def cuda_start(facts: Facts) -> Findings:
    driver = facts.driver
    if driver is None or not is_cuda_down(facts) or _is_named_elsewhere(facts, driver):
        return
    if driver.fault:
        yield _death(driver)
    elif driver.shadowing:
        kind = "a forward-compatibility" if driver.is_compat else "another"
        yield Finding(
            "library-shadowed",
            "error",
            f"CUDA cannot start: {kind} libcuda hides the host driver's.",
            f"{shadow_evidence(driver.shadowing)}\n{_result(driver)}",
            shadow_remedy(driver.shadowing),
        )
    elif driver.libcuda.result is None:
        yield _not_loaded(driver)
    elif facts.has_cuda_card or driver.libcuda.result not in (NO_DEVICE, STUB):
        yield _init_failure(facts, driver, driver.libcuda.result)


def _is_named_elsewhere(facts: Facts, driver: Driver) -> bool:
    result = driver.libcuda.result
    if facts.cuda_stub and (result in (None, STUB) or driver.libcuda.path == facts.cuda_stub):
        return True
    if driver.shadowing:
        return False
    if result in (NO_DEVICE, INVALID_DEVICE) and gpu_rules.hides_every_nvidia_gpu(facts):
        return True
    has_no_driver = any("NVIDIA" in found.message for found in gpu_rules.gpus_without_driver(facts))
    return gpu_rules.has_version_mismatch(facts) or (has_no_driver and not facts.nvml.cards)


def _result(driver: Driver) -> str:
    name = INIT_ERRORS.get(driver.libcuda.result or 0, UNLISTED).name
    return f"cuInit returned {driver.libcuda.result}" + (f" (CUDA_ERROR_{name})" if name else "")


def _death(driver: Driver) -> Finding:
    evidence = f"while starting {LIBCUDA}, {driver.libcuda.problem}"
    if driver.fault is Status.STALLED:
        remedy = f"{command_line('detect', timeout=120)}  # if it is only slow. Else: {KERNEL_LOG}"
        return Finding("runtime-hung", "error", "The CUDA driver hung.", evidence, remedy)
    remedy = f"{KERNEL_LOG}  # then reinstall the NVIDIA driver"
    return Finding("runtime-crashed", "error", "The CUDA driver crashed.", evidence, remedy)


def _not_loaded(driver: Driver) -> Finding:
    message = "An NVIDIA GPU is present, but the driver's libcuda does not load."
    remedy = f"In a container: {_GIVE_DRIVER}. Else reinstall the NVIDIA driver."
    if driver.others and "No such file" in driver.libcuda.problem:
        folder = shlex.quote(str(PurePath(driver.others[0]).parent))
        remedy = f'export LD_LIBRARY_PATH={folder}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'
    return Finding("gpu-no-driver", "error", message, driver.libcuda.problem, remedy)


def _init_failure(facts: Facts, driver: Driver, result: int) -> Finding:
    error = INIT_ERRORS.get(result, UNLISTED)
    meaning, remedy = error.meaning, error.remedy
    evidence = f"{_result(driver)}, in {driver.libcuda.path}"
    visible = facts.environment.get("CUDA_VISIBLE_DEVICES")
    if result in MISFITS and facts.nvidia_module_version:
        evidence += f"; the kernel module is {facts.nvidia_module_version}"
    if result in MISFITS and driver.is_compat and not driver.others:
        meaning = "a forward-compatibility libcuda does not fit, and the host's was not found"
        remedy = f"sudo apt-get remove 'cuda-compat-*'  # a container also needs: {_GIVE_DRIVER}"
    elif result in (NO_DEVICE, INVALID_DEVICE) and visible is not None:
        meaning = "CUDA_VISIBLE_DEVICES may name a card twice, or one that is not there"
        evidence += f"; CUDA_VISIBLE_DEVICES={visible!r}"
        remedy = "unset CUDA_VISIBLE_DEVICES  # or choose from: nvidia-smi -L"
    if facts.has_cuda_card:
        message = f"CUDA cannot start: {meaning}."
        return Finding("cuda-init-failed", "error", message, evidence, remedy)
    message = "CUDA cannot start, and no NVIDIA card was found."
    return Finding("cuda-init-failed", "info", message, evidence, remedy)
