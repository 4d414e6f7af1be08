"""Readies the libraries that do the same job as a kernel, for timing beside it."""

from gputool.devices.protocol import DeviceInfo, KernelFault
from gputool.devices.suitability import variant_obstacle
from gputool.devices.worker import Worker
from gputool.probes.checking import run_checked
from gputool.probes.reference import Expectation
from gputool.spec.model import Baseline, Configuration, KernelSpec
from gputool.spec.plan import Plan
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem
from gputool.spec.schema import Tolerance

# A library may import, load and compile a great deal in its first call.
FIRST_CALL_LIMIT_S = 300.0
# Libraries are free to use methods, such as Winograd's, that only have a normwise bound.
LIBRARY_TOLERANCE = Tolerance(normwise=True)


def baselines_on(spec: KernelSpec, device: DeviceInfo, or_cpu: bool = False) -> dict[str, Baseline]:
    """Those that use the same hardware, by label. The first is "the device's library".

    With `or_cpu`, a GPU also gets the first CPU library, which a call could go to instead.
    """
    on_device = [baseline for baseline in spec.baselines if baseline.backend == device.backend]
    on_cpu = [one for one in spec.baselines if one.backend == "cpu" and one not in on_device]
    own_names = {baseline.name for baseline in on_device}
    if device.kind == "cpu":
        chosen = [one for one in spec.baselines if one in on_device + on_cpu]
    else:
        chosen = on_device + on_cpu[:or_cpu]
    return {one.name + " on cpu" * (one in on_cpu and one.name in own_names): one for one in chosen}


def blas_plans(problem: Problem, cpu: DeviceInfo) -> dict[str, Plan]:
    """Where the kernel has a variant for the cpu device, that variant with each BLAS in turn."""
    plans = {}
    for variant in problem.spec.variants.values():
        if not variant_obstacle(problem, variant, cpu):
            values = variant.values_on(cpu.facts)
            for name in (name for name in values if "device_blas" in variant.parameters[name]):
                for label in cpu.blas:
                    chosen = {key: listed[0] for key, listed in values.items()} | {name: label}
                    plans[label] = make_plan(problem, Configuration(variant, chosen), cpu.facts)
    return plans


def objection(worker: Worker, plan: Plan, expectation: Expectation) -> str | None:
    """Runs a library once. Returns why it cannot be timed, if it cannot."""
    try:
        symptom, _ = run_checked(worker, plan, expectation, LIBRARY_TOLERANCE, FIRST_CALL_LIMIT_S)
    except KernelFault as fault:
        return fault.message
    return f"its result is wrong: {symptom.message}" if symptom and not symptom.is_warning else None
