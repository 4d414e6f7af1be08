"""Builds for a GPU that need not be here, known only by its architecture."""

import json
import re
from collections.abc import Sequence

from gputool.devices.capacity import check_resources
from gputool.devices.compilers import amd, nvidia, triton_resources
from gputool.devices.compilers.resources import MULTIPROCESSORS, Resources, most_of
from gputool.devices.protocol import DeviceInfo, capability_of
from gputool.devices.status import KernelFault, Status
from gputool.devices.triton_compiler import Target
from gputool.devices.triton_kernels import TritonKernel
from gputool.spec.errors import UsageError, unknown
from gputool.spec.plan import Launch, Plan

# A large card, for the variants that ask.
COMPUTE_UNITS, MEMORY_BYTES = 108, 80 * 2**30
MAX_BLOCK_SIZE, AMD_SHARED_BYTES = 1024, 64 * 1024


def target_named(name: str) -> DeviceInfo:
    """From sm_90, sm90, 90, 9.0, compute_90 or gfx90a."""
    architecture = name.strip().lower()
    if found := re.fullmatch(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d[af]?)", architecture):
        architecture = f"sm_{found[1]}{found[2]}"
    sm = MULTIPROCESSORS.get(capability_of(architecture)) if found else None
    if not sm and not re.fullmatch(r"gfx[0-9a-f]{3,4}", architecture):
        known = [
            *(f"sm_{number}" for number in sorted(MULTIPROCESSORS) if number >= 75),
            "gfx90a",
            "gfx1100",
        ]
        raise UsageError(f"`architectures=`: {unknown('architecture', name, known)}")
    return DeviceInfo(
        id=architecture,
        backend="cuda" if sm else "hip",
        name=architecture,
        kind="gpu",
        vendor="NVIDIA" if sm else "AMD",
        driver="",
        runtime="",
        architecture=architecture,
        compute_units=COMPUTE_UNITS,
        memory_bytes=MEMORY_BYTES,
        max_allocation_bytes=MEMORY_BYTES,
        cache_bytes=0,
        fp16=True,
        fp64=True,
        shared_bytes=sm.block_shared_bytes if sm else AMD_SHARED_BYTES,
        max_block_size=MAX_BLOCK_SIZE,
        max_block=(MAX_BLOCK_SIZE, MAX_BLOCK_SIZE, 64 if sm else MAX_BLOCK_SIZE),
        max_grid=(2**31 - 1, 65535, 65535),
    )


def compiler_for(target: DeviceInfo) -> str:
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
    remarks: list[str] = []
    if plan.program.language == "triton":
        taken = [_with_triton(plan, launch, target) for launch in plan.launches]
    else:
        compile_for = nvidia.build_cubin if target.capability else amd.build_code_object
        binaries = [compile_for(one, target.architecture) for one in plan.program.builds]
        taken = [binaries[one.build].at(one, target.capability) for one in plan.launches]
        remarks = [remark for binary in binaries for remark in binary.remarks]
    for launch, own in zip(plan.launches, taken, strict=True):
        static = own.shared_bytes - launch.shared_memory if own else 0
        check_resources(launch, static, target.shared_bytes, target.max_block_size)
        if own and own.blocks_per_sm == 0:
            problem = f"an SM has too few registers for a block of {launch.entry}"
            raise KernelFault(Status.PAST_CAPACITY, f"{problem}, at {own.registers} a thread")
    return most_of(taken), list(dict.fromkeys(remarks))


def _with_triton(plan: Plan, launch: Launch, target: DeviceInfo) -> Resources | None:
    kernel = TritonKernel(plan.program, launch.entry, Target(target.capability))
    values = [
        plan.scalars.get(name) if name.isidentifier() else json.loads(name)
        for name in launch.arguments
    ]
    compiled = kernel.compile(kernel.specialise(values)[0])
    return triton_resources.resources_of(compiled, launch, target.capability)
