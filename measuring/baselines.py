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
        one for one in spec.baselines if RUNTIMES[one.backend].is_host and one not in on_device
    ]
    own_names = {baseline.name for baseline in on_device}
    if device.kind == "cpu":
        chosen = [one for one in spec.baselines if one in on_device + on_cpu]
    else:
        chosen = on_device + on_cpu[:or_cpu]
    twins = [one for one in on_cpu if one.name in own_names]
    return {f"{one.name} on cpu" if one in twins else one.name: one for one in chosen}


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
