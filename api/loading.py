"""`gputool.load`."""

import functools
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from numpy.typing import DTypeLike

from gputool.calling.backends import backend_for
from gputool.calling.kernel import Kernel
from gputool.calling.preparation import Preparer
from gputool.devices.protocol import Backend
from gputool.diagnostics.blas import ExtraPaths
from gputool.fleet.selection import Selector
from gputool.kernels import Target, find_kernel
from gputool.messages.errors import UsageError, unknown
from gputool.profiles.choice import Chooser
from gputool.spec.dtypes import dtype_name
from gputool.spec.plan import Value
from gputool.spec.problem import Problem

# Opening a driver changes the environment for a moment, which another thread must not see.
_opening = threading.Lock()


@functools.cache
def _selector(device: str | None, blas: tuple[str, ...]) -> Selector:
    """Listing takes a second, and one program often loads many kernels."""
    return Selector(device, blas, timed=device is None)


def load(
    kernel: Target,
    profile: str | os.PathLike[str] | None = None,
    device: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    route: bool = False,
    blas: ExtraPaths = (),
    variant: str | None = None,
    parameters: Mapping[str, Value] | None = None,
    **options: Value,
) -> Kernel:
    """Returns a function that runs `kernel` with the tuned configuration nearest to each call.

    An entry that is stale or from another device is not used. If none is left, there is a
    ProfileWarning, and the default runs. With `route`, a call goes to a library where the stored
    crossovers say that is faster. `variant` and `parameters` fix the configuration, or part of it.
    Other keywords choose among the kernel's options.
    """
    spec, dtype, fixed = find_kernel(kernel), dtype_name(dtype), parameters or {}
    # A kernel's own option of either name comes first.
    if "variant" in spec.options and variant is not None:
        options["variant"], variant = variant, None
    if not isinstance(fixed, Mapping):
        if "parameters" not in spec.options:
            raise UsageError('`parameters` takes values by name, as in {"BLOCK": 64}.')
        options["parameters"], fixed = fixed, {}
    for name in fixed:
        variants = [spec.variant(variant)] if variant else spec.variants.values()
        if name not in (
            known := {key: None for candidate in variants for key in candidate.parameters}
        ):
            raise UsageError(f"{spec.name}: {unknown('parameter', name, known)}")
    if variant is not None:
        spec.variant(variant)
    problem = Problem.create(spec, dtype, options)
    chooser = Chooser(spec, None if profile is None else Path(profile))
    languages = {variant.language.name for variant in spec.variants.values()}
    with _opening:
        backend = _backend(spec.name, languages, device, blas)
    return Kernel(spec, backend, Preparer(problem, dtype, backend, chooser, route, variant, fixed))


def _backend(kernel: str, languages: set[str], device: str | None, blas: ExtraPaths) -> Backend:
    devices = _selector(device, tuple(map(str, blas))).choose(languages)
    if len(devices) > 1:
        raise UsageError(f"gputool.load runs on one device, not on '{device}'.")
    if not any(map(devices[0].runs, languages)):
        raise UsageError(f"{devices[0]} cannot run {kernel}, which is {' or '.join(languages)}.")
    return backend_for(devices[0])
