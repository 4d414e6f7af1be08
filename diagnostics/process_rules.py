"""Findings about what surrounds this process. Every rule is a pure function of the facts."""

from gputool.devices.capacity import format_bytes
from gputool.diagnostics.facts import BINDING_VARIABLES, Facts
from gputool.diagnostics.finding import Finding, Findings

# PoCL with its compiler maps about 1 GiB, and CUDA reserves many times that.
ROOMY_ADDRESS_SPACE = 2**32


def address_space(facts: Facts) -> Findings:
    if (limit := facts.address_space_bytes) is None:
        return
    broken = any(runtime.status.is_failure for runtime in facts.runtimes)
    broken |= not all(device.usable for device in facts.devices)
    if broken or limit < ROOMY_ADDRESS_SPACE:
        yield Finding(
            "address-space-limit",
            "error" if broken else "warning",
            "A limit on virtual memory can stop drivers, which map far more than they use. "
            "Lift it before acting on any other finding.",
            f"ulimit -v is {limit // 1024} ({format_bytes(limit)})",
            "ulimit -v unlimited  # or start a new shell; limit memory with a cgroup instead",
        )


def compiler_cache(facts: Facts) -> Findings:
    if facts.unwritable_caches:
        (folder, reason), *others = facts.unwritable_caches.items()
        has_pocl = any(device.driver.startswith("PoCL") for device in facts.devices)
        if others or has_pocl:
            outcome = "so it cannot run" if others else "so gputool has it use the temporary folder"
            yield Finding(
                "pocl-cache-unwritable",
                "error" if others else "info",
                f"PoCL cannot build kernels in {folder}, {outcome}.",
                "; ".join([reason, *(f"{other}: {why}" for other, why in others)]),
                "export POCL_CACHE_DIR=FOLDER  # one that can be written",
            )


def openmp_binding(facts: Facts) -> Findings:
    """OpenMP binds the thread that loads it, and all that this thread starts inherits that."""
    settings = {
        name: value
        for name, value in facts.environment.items()
        if name in BINDING_VARIABLES and value.lower() not in ("", "false", "none", "disabled")
    }
    if not settings or facts.environment.get("OMP_PROC_BIND", "").lower() == "false":
        return
    cores, started_with = facts.host.affinity_cores, facts.parent_cores or facts.host.cores
    if started_with > 1:
        is_pinned = cores < started_with and bool(facts.openmp)
        yield Finding(
            "openmp-binding",
            "warning" if is_pinned else "info",
            f"OpenMP has bound this process, and so every CPU device, to {cores} of "
            f"{started_with} cores."
            if is_pinned
            else "A program that loads OpenMP, as PyTorch does, will be bound to one core. So "
            "will every CPU device that it opens.",
            " ".join(f"{name}={value}" for name, value in settings.items()),
            f"unset {' '.join(settings)}",
        )


RULES = (address_space, compiler_cache, openmp_binding)
