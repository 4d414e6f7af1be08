"""Follows the requirements of the frameworks down to NVIDIA's wheels, and finds those not met."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gputool.diagnostics.packages import JAX_PLUGIN, NVIDIA_WHEEL, Package, Packages

# The extras with which JAX's plugin and CuPy bring CUDA, where the system's is not to be used.
_CUDA_EXTRAS = ("with-cuda", "ctk")


@dataclass(frozen=True)
class Demand:
    """What one package asks of another."""

    by: Package
    name: str
    requirement: Requirement
    # From an extra that may not have been asked for, so the package need not be there.
    is_optional: bool

    def accepts(self, version: str) -> bool:
        try:
            return self.requirement.specifier.contains(Version(version), prereleases=True)
        except InvalidVersion:
            return True

    def is_met(self, packages: Packages) -> bool:
        if installed := packages.get(self.name):
            # Another CUDA's toolkit belongs to another framework.
            is_foreign = self.is_optional and self.name == "cuda-toolkit"
            return is_foreign or self.accepts(installed.version)
        return self.is_optional


def demands_of(roots: Iterable[str], packages: Packages, needs_cuda: bool = False) -> list[Demand]:
    """All that these packages ask of NVIDIA's wheels, directly or through one another.

    pip keeps no record of the extras that a user chose. So those that bring CUDA are optional,
    unless the framework `needs_cuda` because it found none on the system.
    """
    pending = []
    for name in roots:
        pending.append((name, "", False))
        extras = _extras_of(packages[name]) if name == "cuda-toolkit" else _CUDA_EXTRAS
        pending += [(name, extra, not needs_cuda) for extra in extras]
    demands: dict[Demand, None] = {}
    seen = set()
    while pending:
        name, extra, is_optional = step = pending.pop(0)
        if step in seen:
            continue
        seen.add(step)
        for requirement in _requirements(packages[name], extra):
            demand = Demand(
                packages[name], canonicalize_name(requirement.name), requirement, is_optional
            )
            demands[demand] = None
            # What a wrong version asks for will change when it is replaced.
            if demand.name in packages and demand.accepts(packages[demand.name].version):
                extras = ("", *sorted(requirement.extras))
                pending += [(demand.name, wanted, is_optional) for wanted in extras]
    return list(demands)


def _extras_of(package: Package) -> tuple[str, ...]:
    names = re.findall(r"""extra *== *['"]([\w.-]+)""", " ".join(package.requires))
    return tuple(dict.fromkeys(names))


def _requirements(package: Package, extra: str) -> Iterator[Requirement]:
    """Those that this extra adds, or with no extra those that always apply."""
    for text in package.requires:
        try:
            requirement = Requirement(text)
            marker = requirement.marker
            always = marker is None or marker.evaluate({"extra": ""})
            with_extra = marker is not None and marker.evaluate({"extra": extra})
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
            continue
        applies = with_extra and not always if extra else always
        name = canonicalize_name(requirement.name)
        is_cuda = NVIDIA_WHEEL.fullmatch(name) or JAX_PLUGIN.fullmatch(name) or name == "jaxlib"
        if applies and is_cuda:
            yield requirement
