"""Builds for a GPU that need not be here, known only by its architecture."""

import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputool.devices.capacity import check_resources
from gputool.devices.compilers import amd, nvidia
from gputool.devices.protocol import DeviceInfo
from gputool.devices.resources import Resources, most_of
from gputool.devices.status import KernelFault, Status
from gputool.devices.triton.compiler import Target
from gputool.devices.triton.kernels import TritonKernel
from gputool.devices.triton.resources import resources_of
from gputool.emulator.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE, capability_of
from gputool.messages.errors import UsageError, unknown
from gputool.spec.plan import Plan

# For the variants that ask, every target is as large a card as this.
COMPUTE_UNITS, MEMORY_BYTES = DEFAULT_ARCHITECTURE.multiprocessors, 80 * 2**30
AMD_BLOCK_SIZE, AMD_SHARED_BYTES = 1024, 64 * 1024
OLDEST_SUGGESTED = 75


def target_named(name: str) -> DeviceInfo:
    """From sm_90, sm90, 90, 9.0, compute_90 or gfx90a."""
    spelt, architecture = name.strip().lower(), None
    if found := re.fullmatch(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d[af]?)", spelt):
        spelt = f"sm_{found[1]}{found[2]}"
        architecture = ARCHITECTURES.get(capability_of(spelt))
    if not architecture and not re.fullmatch(r"gfx[0-9a-f]{3,4}", spelt):
        known = [f"sm_{number}" for number in sorted(ARCHITECTURES) if number >= OLDEST_SUGGESTED]
        problem = unknown("architecture", name, [*known, "gfx90a", "gfx1100"])
        raise UsageError(f"`architectures=`: {problem}")
    return DeviceInfo(
        id=spelt,
        backend="cuda" if architecture else "hip",
        name=spelt,
        kind="gpu",
        vendor="NVIDIA" if architecture else "AMD",
        driver="",
        runtime="",
        architecture=spelt,
        compute_units=COMPUTE_UNITS,
        memory_bytes=MEMORY_BYTES,
        max_allocation_bytes=MEMORY_BYTES,
        cache_bytes=0,
        fp16=True,
        fp64=True,
        shared_bytes=architecture.block_shared_bytes if architecture else AMD_SHARED_BYTES,
        max_block_size=architecture.max_block_size if architecture else AMD_BLOCK_SIZE,
        max_block=architecture.max_block if architecture else (AMD_BLOCK_SIZE,) * 3,
        max_grid=(architecture or DEFAULT_ARCHITECTURE).max_grid,
    )


class _Builds(NamedTuple):
    # What each launch takes of the target.
    taken: list[Resources | None]
    remarks: Sequence[str] = ()


def _with_vendors_compiler(plan: Plan, target: DeviceInfo) -> _Builds:
    compile_for = nvidia.build_cubin if target.capability else amd.build_code_object
    binaries = [compile_for(program, target.architecture) for program in plan.program.builds]
    taken = [binaries[launch.build].at(launch, target.capability) for launch in plan.launches]
    return _Builds(taken, [remark for binary in binaries for remark in binary.remarks])


def _with_triton(plan: Plan, target: DeviceInfo) -> _Builds:
    taken = []
    for launch in plan.launches:
        kernel = TritonKernel(plan.program, launch.entry, Target(target.capability))
        arguments = [
            plan.scalars.get(name) if name.isidentifier() else json.loads(name)
            for name in launch.arguments
        ]
        specialisation, _ = kernel.specialise(arguments)
        taken.append(resources_of(kernel.compile(specialisation), launch, target.capability))
    return _Builds(taken)


def _with_numba(plan: Plan, target: DeviceInfo) -> _Builds:
    raise UsageError(
        "A Numba kernel is built only for a card in this machine. With none, use `verify`."
    )


# The languages that bring a compiler of their own.
OWN_COMPILERS: dict[str, Callable[[Plan, DeviceInfo], _Builds]] = {
    "triton": _with_triton,
    "numba": _with_numba,
}


def vendors_compiler(target: DeviceInfo) -> str:
    """Its name and version. Raises if it is missing, or does not know the target."""
    if not target.capability:
        return "hiprtc {}.{}".format(*amd.hiprtc().version)
    name, known = "NVRTC {}.{}".format(*nvidia.nvrtc().version), nvidia.capabilities()
    if target.capability not in known:
        listed = ", ".join(f"sm_{number}" for number in known)
        raise UsageError(f"`architectures=`: {name} has no {target.id}. It has {listed}.")
    return name


def build_plan(plan: Plan, target: DeviceInfo) -> tuple[Resources | None, Sequence[str]]:
    """What it takes of the target, and remarks. Raises KernelFault if it does not build or fit."""
    builds = OWN_COMPILERS.get(plan.program.language, _with_vendors_compiler)(plan, target)
    for launch, taken in zip(plan.launches, builds.taken, strict=True):
        static_shared = taken.shared_bytes - launch.shared_memory if taken else 0
        check_resources(launch, static_shared, target.shared_bytes, target.max_block_size)
        if taken and taken.blocks_per_sm == 0:
            problem = f"an SM has too few registers for a block of {launch.entry}"
            raise KernelFault(Status.PAST_CAPACITY, f"{problem}, at {taken.registers} a thread")
    return most_of(builds.taken), list(dict.fromkeys(builds.remarks))
