"""Which build of a framework runs on which card and driver, and the command that installs it."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from gputool.diagnostics.facts import Facts
from gputool.diagnostics.frameworks import CUPY, JAX, PYTORCH, Framework

UPGRADE_DRIVER = "sudo ubuntu-drivers install  # or your distribution's NVIDIA driver"
# The oldest card that CUDA 13 compiles for.
OLDEST_FOR_CUDA_13 = 75
# Jetsons run no other card's machine code before CUDA 13.2.
_JETSONS, _JETSONS_JOINED = (53, 62, 72, 87), 13020


@dataclass(frozen=True)
class TorchBuild:
    cuda_version: int
    # The cards that every release of this build runs on.
    oldest: int
    newest: int


# Best first. The first is the build on PyPI for Linux.
_TORCH_BUILDS = (
    TorchBuild(13000, 75, 129),
    TorchBuild(12080, 75, 129),
    TorchBuild(12060, 50, 90),
    TorchBuild(11080, 50, 90),
)


def cuda_name(version: int) -> str:
    return f"CUDA {version // 1000}.{version % 1000 // 10}"


def runs_on(architectures: Iterable[str], card: int, cuda_version: int = 0) -> bool:
    """Whether any of this code, such as sm_86, sm_90a or compute_80, runs on that capability."""
    for architecture in architectures:
        if not (found := re.fullmatch(r"(sm|compute)_(\d+)([af]?)", architecture)):
            continue
        kind, target, suffix = found[1], int(found[2]), found[3]
        is_jetson = card in _JETSONS and cuda_version < _JETSONS_JOINED
        if suffix == "a" or (kind == "sm" and is_jetson):
            runs = card == target
        elif kind == "sm" or suffix == "f":
            runs = card // 10 == target // 10 and card >= target
        else:
            # The driver compiles PTX for any later card.
            runs = card >= target
        if runs:
            return True
    return False


def cuda_major(facts: Facts) -> int:
    """The build of JAX or CuPy to install."""
    # A module of version 580 or later supports CUDA 13.
    module = int((facts.nvidia_module_version or "0").partition(".")[0])
    has_driver = facts.driver_cuda >= 13000 if facts.driver_cuda else module >= 580
    has_old_card = any(card.capability < OLDEST_FOR_CUDA_13 for card in facts.cuda_cards)
    return 13 if has_driver and not has_old_card else 12


def install_cupy(major: int) -> str:
    return f"pip install 'cupy-cuda{major}x[ctk]'  # gputool's cuda{major} extra"


def install_for_nvidia(framework: Framework, facts: Facts) -> str:
    """Replaces the framework with a build that fits the driver and the cards."""
    if framework.name == PYTORCH:
        return _install_torch(framework, facts)
    if 0 < facts.driver_cuda < 12000:
        return UPGRADE_DRIVER
    major = 12 if _uses_cuda_12(facts) else cuda_major(facts)
    if framework.from_conda:
        wanted = ["jax", "jaxlib=*=*cuda*"] if framework.name == JAX else ["cupy"]
        return _conda_install(wanted, 1000 * major)
    if framework.name == CUPY:
        return f"pip uninstall -y {shlex.join(framework.packages)} && {install_cupy(major)}"
    plugins = [name for name in framework.packages if name.startswith("jax-")]
    stale = [name for name in plugins if not name.startswith(f"jax-cuda{major}-")]
    remove = f"pip uninstall -y {shlex.join(stale)} && " if stale else ""
    return f"{remove}pip install --upgrade 'jax[cuda{major}]'"


def install_for_amd(framework: Framework) -> str:
    if framework.name == JAX:
        return "pip install --upgrade 'jax[rocm7-local]'"
    return _uv_install(framework, "auto")


def _uses_cuda_12(facts: Facts) -> bool:
    """Some wheels for CUDA 13 would overwrite those for CUDA 12, so it is best to stay."""
    return any((framework.cuda_version or 0) // 1000 == 12 for framework in facts.frameworks)


def _install_torch(framework: Framework, facts: Facts) -> str:
    cards = [card.capability for card in facts.cuda_cards]
    builds = [b for b in _TORCH_BUILDS if all(b.oldest <= card <= b.newest for card in cards)]
    if not builds:
        targets = ";".join(f"{card // 10}.{card % 10}" for card in sorted(set(cards)))
        return (
            f"export TORCH_CUDA_ARCH_LIST={shlex.quote(targets)}"
            "  # then build PyTorch from source: no wheel is known to fit"
        )
    # Within one major version, CUDA works on an older driver.
    driver_major = facts.driver_cuda // 1000 or cuda_major(facts)
    builds = [build for build in builds if build.cuda_version // 1000 <= driver_major]
    if not builds:
        return UPGRADE_DRIVER
    if _uses_cuda_12(facts):
        builds = [build for build in builds if build.cuda_version < 13000] or builds
    version = builds[0].cuda_version
    if framework.from_conda:
        # The metapackage `cpuonly` holds conda to CPU builds.
        unpin = "conda remove --force cpuonly; " if framework.build == "CPU" else ""
        return unpin + _conda_install(["pytorch-gpu"], version)
    if builds[0] == _TORCH_BUILDS[0] and facts.host.system.startswith("Linux"):
        return f"pip install --force-reinstall {shlex.join(framework.packages)}"
    return _uv_install(framework, f"cu{version // 1000}{version % 1000 // 10}")


def _uv_install(framework: Framework, backend: str) -> str:
    """Run as a module, uv installs for that Python, even outside a virtual environment."""
    names = shlex.join(framework.packages)
    return (
        f"pip install uv && python -m uv pip install --reinstall {names} --torch-backend={backend}"
    )


def _conda_install(packages: list[str], cuda_version: int) -> str:
    least = cuda_name(cuda_version).removeprefix("CUDA ")
    cuda = f"cuda-version>={least},<{cuda_version // 1000 + 1}"
    return f"conda install -c conda-forge {shlex.join([*packages, cuda])}"
