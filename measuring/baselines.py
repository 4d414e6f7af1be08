"""Which libraries do the same job as a kernel, and can be timed beside it."""

from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES
from gputool.devices.suitability import variant_obstacle
from gputool.spec.model import Baseline, Configuration, KernelSpec
from gputool.spec.problem import Problem

# A library may import, load and compile a great deal in its first call.
FIRST_CALL_LIMIT_S = 300.0


def baselines_on(spec: KernelSpec, device: DeviceInfo, or_cpu: bool = False) -> dict[str, Baseline]:
    """Those that use the same hardware, by label. The first is "the device's library".

    With `or_cpu`, a GPU also gets the first CPU library, which a call could go to instead.
    """
    on_device = [baseline for baseline in spec.baselines if baseline.backend == device.backend]
    on_cpu = [
        baseline
        for baseline in spec.baselines
        if RUNTIMES[baseline.backend].is_host and baseline not in on_device
    ]
    own_names = {baseline.name for baseline in on_device}
    if device.kind == "cpu":
        chosen = [baseline for baseline in spec.baselines if baseline in on_device + on_cpu]
    else:
        chosen = on_device + on_cpu[:or_cpu]
    twins = [baseline for baseline in on_cpu if baseline.name in own_names]
    return {
        f"{baseline.name} on cpu" if baseline in twins else baseline.name: baseline
        for baseline in chosen
    }


def blas_configurations(problem: Problem, cpu: DeviceInfo) -> dict[str, Configuration]:
    """Where the kernel has a variant for the cpu device, that variant with each BLAS in turn."""
    found = {}
    for variant in problem.spec.variants.values():
        if not variant_obstacle(problem, variant, cpu):
            values = variant.values_on(cpu.facts)
            for name in (name for name in values if "device_blas" in variant.parameters[name]):
                for label in cpu.blas:
                    chosen = {key: listed[0] for key, listed in values.items()} | {name: label}
                    found[label] = Configuration(variant.name, chosen)
    return found
