"""Findings about NVIDIA's wheels. Every rule is a pure function of the facts."""

import itertools
import re
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gputool.diagnostics.builds import cuda_major
from gputool.diagnostics.facts import Facts
from gputool.diagnostics.finding import Finding, Findings, Severity, brief
from gputool.diagnostics.frameworks import JAX, Framework
from gputool.diagnostics.packages import NVIDIA_WHEEL, Package

if TYPE_CHECKING:
    from gputool.diagnostics.demands import Demand

LACKS_LIBRARY = re.compile(
    r"cannot open shared object|not found in the system path|(Unable to load|Failure finding) "
)
_ABOUT_LIBRARIES = re.compile(r"\.so\b|\.dll\b|symbol|signal|\bcu[A-Z]|CUDA|NCCL|jaxlib")
# These keep one folder and one file name from CUDA 12 to CUDA 13.
_SHARED_FOLDERS = re.compile(r"nvidia-(cudnn|nccl|cusparselt|nvshmem)-cu\d+")


def _complaint(facts: Facts, framework: Framework) -> str:
    """What it failed with, if its wheels could be the reason."""
    probe = facts.probes.get(framework.name)
    if probe is None or probe.shadowing_is_cause:
        return ""
    complaint = probe.start.complaint
    is_driver = "libcuda.so" in complaint or not facts.cuda_starts
    if probe.fault is None and is_driver:
        return ""
    return complaint if _ABOUT_LIBRARIES.search(complaint) else ""


def _demands(facts: Facts, framework: Framework) -> list["Demand"]:
    # Imported late, so that a machine with no framework does not wait for `packaging`.
    from gputool.diagnostics.demands import demands_of

    # conda brings CUDA in packages of its own, whatever the metadata says.
    if framework.from_conda or not framework.may_use_cuda:
        return []
    needs_cuda = bool(LACKS_LIBRARY.search(_complaint(facts, framework)))
    return demands_of(framework.packages, facts.packages, needs_cuda)


def _all_demands(facts: Facts) -> list["Demand"]:
    from gputool.diagnostics.demands import demands_of

    demands = [demand for framework in facts.frameworks for demand in _demands(facts, framework)]
    reached = {demand.name for demand in demands}
    rest = [name for name in facts.packages if NVIDIA_WHEEL.fullmatch(name) and name not in reached]
    return list(dict.fromkeys([*demands, *demands_of(rest, facts.packages)]))


def _casualties(facts: Facts, names: set[str]) -> list[Framework]:
    """The frameworks that fail, and need one of these packages."""
    return [
        framework
        for framework in facts.frameworks
        if _complaint(facts, framework)
        and any(demand.name in names for demand in _demands(facts, framework))
    ]


def _finding(
    facts: Facts, code: str, names: set[str], message: str, evidence: list[str], remedy: str
) -> Finding:
    """It is an error only where a framework fails."""
    casualties = _casualties(facts, names)
    failures = [f"{failed} fails: {brief(_complaint(facts, failed))}" for failed in casualties]
    severity: Severity = "error" if casualties else "warning"
    return Finding(code, severity, message, "\n".join([*evidence, *failures]), remedy)


def _unmet(facts: Facts) -> list["Demand"]:
    if not (facts.has_cuda_card and facts.packages):
        return []
    return [demand for demand in _all_demands(facts) if not demand.is_met(facts.packages)]


def unmet_requirements(facts: Facts) -> Findings:
    unmet = _unmet(facts)
    wrong = [demand for demand in unmet if demand.name in facts.packages]
    missing = [demand for demand in unmet if demand.name not in facts.packages]
    for code, demands, message in (
        ("wheel-version", wrong, "A wheel is not of the version that is required"),
        ("wheel-missing", missing, "A wheel that is required is not installed"),
    ):
        names = list(dict.fromkeys(demand.name for demand in demands))
        if names:
            evidence = list(dict.fromkeys(_describe(demand, facts) for demand in demands))
            message += f": {', '.join(names)}."
            yield _finding(facts, code, set(names), message, evidence, _install(names, facts))


def _describe(demand: "Demand", facts: Facts) -> str:
    installed = facts.packages.get(demand.name)
    state = f", but {installed.version} is installed" if installed else ""
    return f"{demand.by} requires {demand.name}{demand.requirement.specifier}{state}"


def _install(names: Sequence[str], facts: Facts) -> str:
    """Each version must suit every package that has a say, not only those that object now."""
    all_demands = _all_demands(facts)
    wanted = []
    for name in names:
        demands = [demand for demand in all_demands if demand.name == name]
        specifiers = [item for demand in demands for item in demand.requirement.specifier]
        pins = [item.version.removesuffix(".*") for item in specifiers if item.operator == "=="]
        if pins and not any(all(demand.accepts(pin) for demand in demands) for pin in pins):
            return _upgrade_together(demands, facts)
        extras = sorted({extra for demand in demands for extra in demand.requirement.extras})
        brackets = f"[{','.join(extras)}]" if extras else ""
        wanted.append(name + brackets + ",".join(sorted(set(map(str, specifiers)))))
    return f"pip install {shlex.join(wanted)}"


def _upgrade_together(demands: Sequence["Demand"], facts: Facts) -> str:
    names: list[str] = []
    for framework in facts.frameworks:
        if set(demands) & set(_demands(facts, framework)):
            major = (framework.cuda_version or 0) // 1000 or cuda_major(facts)
            names += [f"jax[cuda{major}]"] if framework.name == JAX else framework.packages
    if len(names) < 2:
        names += [demand.by.name for demand in demands]
    return (
        f"pip install --upgrade {shlex.join(dict.fromkeys(names))}"
        "  # no version suits them all now. Or give each an environment of its own"
    )


def _shared_files(first: Package, second: Package) -> list[str]:
    if first.site != second.site:
        return []
    if first.libraries is not None and second.libraries is not None:
        common = first.libraries.keys() & second.libraries.keys()
        return sorted(
            file
            for file in common
            if not first.libraries[file] or first.libraries[file] != second.libraries[file]
        )
    families = [_SHARED_FOLDERS.fullmatch(package.name) for package in (first, second)]
    if families[0] and families[1] and families[0][1] == families[1][1]:
        return [f"nvidia/{families[0][1]}/lib"]
    return []


def _overlaps(facts: Facts) -> list[tuple[Package, Package, list[str]]]:
    if not facts.has_cuda_card:
        return []
    wheels = [facts.packages[name] for name in sorted(facts.packages) if name.startswith("nvidia")]
    pairs = itertools.combinations(wheels, 2)
    return [(*pair, files) for pair in pairs if (files := _shared_files(*pair))]


def overwritten_files(facts: Facts) -> Findings:
    if not (overlaps := _overlaps(facts)):
        return
    needed = [
        demand.name for framework in facts.frameworks for demand in _demands(facts, framework)
    ]
    evidence, names, kept = [], [], []
    for first, second, files in overlaps:
        evidence.append(f"{first} and {second} both install {first.site}/{files[0]}")
        names += [first.name, second.name]
        # That of the first framework to need either, or else the one for this driver.
        order = [*needed, f"{first.name.rpartition('-cu')[0]}-cu{cuda_major(facts)}", second.name]
        keep = facts.packages[next(name for name in order if name in (first.name, second.name))]
        kept.append(f"{keep.name}=={keep.version}")
    # Removing one wheel removes the shared files too, so the other must be installed again.
    remedy = f"pip uninstall -y {shlex.join(dict.fromkeys(names))}"
    remedy += f" && pip install --no-deps {shlex.join(dict.fromkeys(kept))}"
    if any(first.name in needed and second.name in needed for first, second, _ in overlaps):
        remedy += "  # then install every framework for that CUDA, or in an environment of its own"
    message = "NVIDIA wheels for two versions of CUDA overwrite each other's files."
    yield _finding(facts, "wheel-conflict", set(names), message, evidence, remedy)


def wheels_explain(facts: Facts, framework: Framework) -> bool:
    names = {demand.name for demand in _unmet(facts)}
    names |= {wheel.name for first, second, _ in _overlaps(facts) for wheel in (first, second)}
    return framework in _casualties(facts, names)
