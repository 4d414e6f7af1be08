"""Findings about why a framework sees no GPU. Every rule is a pure function of the facts."""

import re
import shlex

from gputool.devices.status import Status
from gputool.diagnostics import builds, driver_rules, gpu_rules, shadow_rules, wheel_rules
from gputool.diagnostics.facts import Facts
from gputool.diagnostics.finding import Finding, Findings, brief
from gputool.diagnostics.framework_probes import Probe
from gputool.diagnostics.frameworks import CUPY, JAX, PYTORCH, UNKNOWN, Framework
from gputool.messages.commands import command_line


def _wrong_platform(facts: Facts, framework: Framework) -> Finding | None:
    has_amd = bool(gpu_rules.amd_compute_gpus(facts))
    fits_nvidia = framework.may_use_cuda and facts.has_cuda_card
    fits_amd = framework.build.startswith(("ROCm", UNKNOWN)) and has_amd
    if fits_nvidia or fits_amd or not (facts.has_cuda_card or has_amd):
        return None
    if facts.has_cuda_card:
        vendor, remedy = "NVIDIA", builds.install_for_nvidia(framework, facts)
    else:
        vendor, remedy = "AMD", builds.install_for_amd(framework)
    evidence = f"{framework.path} was built without {'CUDA' if vendor == 'NVIDIA' else 'ROCm'}"
    if framework.name == JAX and framework.build == "CPU":
        evidence = f"{framework.path} has no CUDA or ROCm plugin"
    message = f"{framework} is a {framework.build} build, so it cannot use the {vendor} GPU."
    return Finding("framework-build", "error", message, evidence, remedy)


def _driver_too_old(facts: Facts, framework: Framework) -> Finding | None:
    if not facts.is_too_new(framework):
        return None
    return Finding(
        "cuda-driver-too-old",
        "error",
        f"The NVIDIA driver is older than the CUDA that {framework} is built for.",
        f"the driver supports {builds.cuda_name(facts.driver_cuda)}; "
        f"{framework.path} needs {framework.build}",
        builds.install_for_nvidia(framework, facts),
    )


def _no_code(facts: Facts, framework: Framework) -> Finding | None:
    cuda_version = framework.cuda_version or 0
    code = facts.probes.get(framework.name, Probe()).start.architectures
    if any(name.startswith(("sm_", "compute_")) for name in code):
        has = f"it has code for {' '.join(code)}"
    elif cuda_version >= 13000:
        code = (f"compute_{builds.OLDEST_FOR_CUDA_13}",)
        has = f"{framework.build} needs sm_{builds.OLDEST_FOR_CUDA_13} or later"
    else:
        return None
    cards = facts.cuda_cards
    left_out = [card for card in cards if not builds.runs_on(code, card.capability, cuda_version)]
    if not left_out:
        return None
    names = ", ".join(dict.fromkeys(f"{card.name} (sm_{card.capability})" for card in left_out))
    return Finding(
        "framework-architecture",
        "error" if len(left_out) == len(cards) else "warning",
        f"{framework} has no code for {names}.",
        has,
        builds.install_for_nvidia(framework, facts),
    )


def _release(version: str) -> str:
    """JAX compares only the numbers that a version starts with."""
    return re.split(r"\.?[^\d.]", version)[0]


def _plugin_mismatch(facts: Facts, framework: Framework) -> Finding | None:
    jaxlib = facts.packages.get("jaxlib")
    names = [name for name in framework.packages if name.startswith("jax-cuda")]
    if not (jaxlib and names):
        return None
    plugins = [facts.packages[name] for name in names]
    if len({name.rpartition("-")[0] for name in names}) > 1:
        message = "JAX has plugins for two versions of CUDA, and can register only one."
    elif any(_release(plugin.version) != _release(jaxlib.version) for plugin in plugins):
        message = "JAX's CUDA plugin is not of jaxlib's version, so JAX will not use it."
    else:
        return None
    evidence = ", ".join(map(str, [jaxlib, *plugins]))
    remedy = builds.install_for_nvidia(framework, facts)
    return Finding("jax-plugin-mismatch", "error", message, evidence, remedy)


def _jax_held_to_cpu(facts: Facts, framework: Framework) -> Finding | None:
    if framework.name != JAX:
        return None
    for variable in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
        value = facts.environment.get(variable)
        if value and not re.match("cuda|gpu", value):
            message = f"{variable} keeps JAX off the GPU."
            evidence = f"{variable}={value!r}"
            return Finding("devices-hidden", "warning", message, evidence, f"unset {variable}")
    return None


def _misfit(facts: Facts, framework: Framework) -> Finding | None:
    """The first reason why this build cannot work here. One new build mends them all."""
    # `gpu_rules` judges a CuPy that can be imported, since gputool itself needs it.
    if framework.name == CUPY:
        return None if facts.cupy else _driver_too_old(facts, framework)
    if finding := _wrong_platform(facts, framework):
        return finding
    if facts.has_cuda_card and framework.may_use_cuda:
        for check in (_driver_too_old, _no_code, _plugin_mismatch, _jax_held_to_cpu):
            if finding := check(facts, framework):
                return finding
    return None


def wrong_builds(facts: Facts) -> Findings:
    for framework in facts.frameworks:
        if finding := _misfit(facts, framework):
            yield finding


def _is_explained(facts: Facts, framework: Framework, probe: Probe) -> bool:
    complaint = probe.start.complaint
    needs_driver = probe.fault is not Status.LAUNCH_FAILED or "libcuda.so" in complaint
    is_cuda_down = driver_rules.is_cuda_down(facts) or gpu_rules.hides_every_nvidia_gpu(facts)
    misfit = _misfit(facts, framework)
    return (
        probe.shadowing_is_cause
        or (needs_driver and is_cuda_down)
        or bool(misfit and (misfit.severity == "error" or not probe.fault))
        or shadow_rules.libstdcxx_explains(facts, complaint)
        or wheel_rules.wheels_explain(facts, framework)
    )


def explains_cupy(facts: Facts) -> bool:
    """Whether a finding says why CuPy, and so the CUDA back end, does not load."""
    cupy = next((framework for framework in facts.frameworks if framework.name == CUPY), None)
    if cupy is None:
        return False
    if probe := facts.probes.get(CUPY):
        return bool(probe.fault) and _is_explained(facts, cupy, probe)
    return facts.is_too_new(cupy)


def other_failures(facts: Facts) -> Findings:
    for framework, probe in facts.probed:
        if not probe.failed or _is_explained(facts, framework, probe):
            continue
        # The CUDA back end meets the same fault, and reports it.
        if framework.name == CUPY and probe.fault:
            continue
        evidence = brief(probe.start.complaint) or "it gives no reason"
        if probe.fault is Status.STALLED:
            message = f"{framework} did not start in time."
            remedy = f"{command_line('detect', timeout=120)}  # a first import can be slow"
            yield Finding("framework-hung", "warning", message, evidence, remedy)
            continue
        if probe.fault in (Status.CRASHED, Status.MACHINE_FAILED):
            code, message = "framework-crashed", f"{framework} crashed while starting."
        elif probe.fault or probe.start.sees_gpu is not False:
            code, message = "framework-failed", f"{framework} fails while starting."
        else:
            code, message = "framework-no-gpu", f"{framework} sees no GPU, though CUDA starts."
        yield Finding(code, "error", message, evidence, _reinstall(facts, framework, probe))


def _reinstall(facts: Facts, framework: Framework, probe: Probe) -> str:
    lacking = re.search(r"No module named '(\w+)", probe.start.complaint)
    main = facts.packages[framework.packages[0]]
    if lacking and lacking[1] != main.name:
        # pip leaves the package as it is, and adds what it depends on.
        return f"pip install {shlex.quote(f'{main.name}=={main.version}')}"
    command = builds.install_for_nvidia(framework, facts)
    if framework.name == PYTORCH:
        return command
    # An upgrade does nothing to a package that is up to date.
    return command.replace("pip install --upgrade", "pip install --force-reinstall")
