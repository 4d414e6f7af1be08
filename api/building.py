"""`gputool.build`."""

from collections.abc import Mapping, Sequence

from numpy.typing import DTypeLike

from gputool import arguments
from gputool.devices.targets import target_named
from gputool.emulator.architectures import DEFAULT_ARCHITECTURE
from gputool.kernels import Target
from gputool.messages.errors import UsageError
from gputool.probes.builds import BuildResult, Progress, build_all
from gputool.spec.plan import Value


def build(
    kernels: Target | Sequence[Target],
    architectures: str | Sequence[str] = (),
    *,
    sizes: arguments.Sizes = None,
    dtype: DTypeLike | None = None,
    options: Mapping[str, Value] | None = None,
    variant: str | None = None,
    parameters: Mapping[str, Value] | None = None,
    progress: Progress | None = None,
) -> BuildResult:
    """Compiles each variant's default, with `parameters` held, for GPUs that need not be here.

    A build that fails is a result, not an exception. The result is true only if all built.
    """
    listed = [architectures] if isinstance(architectures, str) else architectures
    names = [name for text in listed for name in text.replace(",", " ").replace(";", " ").split()]
    targets = {
        target.id: target for target in map(target_named, names or [DEFAULT_ARCHITECTURE.name])
    }
    requests = arguments.requests(kernels, sizes, dtype, options, variant, parameters, is_run=False)
    if any(len(request.problems) > 1 for request in requests):
        raise UsageError("`sizes=`: a build is for one size. Give one.")
    return build_all(requests, list(targets.values()), progress)
