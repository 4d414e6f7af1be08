"""Checks and interprets the arguments that the public functions have in common."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from gputool.devices.limits import storage_obstacle
from gputool.devices.protocol import DeviceInfo
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.selection import Request
from gputool.fleet.cluster import Cluster
from gputool.fleet.sites import Fleet, LocalFleet, Site
from gputool.probes.checking import host_obstacle
from gputool.spec.errors import UsageError, unknown
from gputool.spec.model import KernelSpec
from gputool.spec.plan import Value
from gputool.spec.problem import Problem

Item = TypeVar("Item")
# By name, or all of a kernel's in order.
Extents = Mapping[str, int] | tuple[int, ...]
Sizes = Mapping[str, int] | Sequence[Extents] | None


def size_list(sizes: Sizes) -> list[Extents]:
    if not sizes:
        return []
    return [sizes] if isinstance(sizes, Mapping) else list(sizes)


def _by_name(extents: Extents, spec: KernelSpec, specs: Sequence[KernelSpec]) -> dict[str, int]:
    if not isinstance(extents, Mapping):
        names = [name for name, rule in spec.sizes.items() if not rule.optional]
        if len(extents) != len(names):
            example = ",".join(f"{n}={x}" for n, x in zip(names, itertools.cycle(extents)))
            advice = f"write it as {example}" if names else "it takes none"
            given = "x".join(map(str, extents))
            raise UsageError(
                f"{spec.name} has {len(names)} sizes, and {given} is not that many: {advice}."
            )
        return dict(zip(names, extents, strict=True))
    known = {name for one in specs for name in one.sizes}
    named = {}
    for name, extent in extents.items():
        alike = [other for other in known if other.lower() == name.lower()]
        if (name := alike[0] if len(alike) == 1 else name) in named:
            raise UsageError(f"{spec.name}: the size {name} is given twice.")
        named[name] = extent
    return own_share(named, "size", spec, specs)


def own_share(
    chosen: Mapping[str, Item], kind: str, spec: KernelSpec, specs: Sequence[KernelSpec]
) -> dict[str, Item]:
    """Of several kernels, each takes the names it has. A name that none has is an error."""

    def names(one: KernelSpec) -> list[str]:
        variants = one.variants.values()
        return {
            "size": list(one.sizes),
            "option": list(one.options),
            "scalar": [scalar.name for scalar in one.scalars],
            "parameter": [name for variant in variants for name in variant.parameters],
        }[kind]

    known = dict.fromkeys(name for one in specs for name in names(one))
    for name in chosen:
        if name not in known:
            raise UsageError(f"{spec.name}: {unknown(kind, name, known)}")
    return {name: value for name, value in chosen.items() if name in names(spec)}


def narrowed(
    specs: Sequence[KernelSpec], dtype: str | None, variant: str | None
) -> list[KernelSpec]:
    """Of several kernels, those that have this dtype and variant."""
    if not specs:
        raise UsageError("Name a kernel: a catalogue name such as gemm, or a kernel.yaml.")
    kept = [s for s in specs if dtype in (None, *s.dtypes) and variant in (None, *s.variants)]
    if not kept:
        Problem.create(specs[0], dtype)
        specs[0].variant(variant or "")
    return kept


def problems_of(
    spec: KernelSpec,
    specs: Sequence[KernelSpec],
    sizes: Sizes,
    dtype: str | None,
    options: Mapping[str, Value] | None,
) -> list[Problem]:
    own_options = own_share(options or {}, "option", spec, specs)
    problems = [
        Problem.create(spec, dtype, own_options, _by_name(extents, spec, specs))
        for extents in size_list(sizes) or [{}]
    ]
    for problem in problems:
        problem.check()
    return list(dict.fromkeys(problems))


def languages_of(spec: KernelSpec, variant: str | None = None) -> set[str]:
    return {one.language for one in spec.variants.values() if variant in (None, one.name)}


def check_fits(problem: Problem, site: Site) -> None:
    device: DeviceInfo = site.device
    obstacle = storage_obstacle(problem.arrays, device)
    if obstacle := obstacle or (host_obstacle(problem, device) if site.is_local else None):
        raise UsageError(f"{problem} will not fit in memory: {obstacle}. Choose a smaller --size.")


@contextlib.contextmanager
def open_fleet(
    scheduler: str | None, device: Request, blas: ExtraPaths, every: bool = False
) -> Iterator[Fleet]:
    if scheduler is None:
        yield LocalFleet(device, blas)
    else:
        with Cluster(scheduler, device, blas, every) as cluster:
            yield cluster
