"""Starts a framework in a child, and sees which of its wheels' libraries it really loads."""

import dataclasses
import filecmp
import os
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gputool.devices.cuda.framework_starts import Start, start_cupy, start_jax, start_torch
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.supervisor import Supervisor
from gputool.diagnostics.frameworks import CUPY, JAX, PYTORCH, Framework
from gputool.diagnostics.linker import Shadowing, same_file, soname, trace_shadowing
from gputool.diagnostics.linker_log import LinkerLog, logging_environment, read_linker_log
from gputool.diagnostics.packages import Packages

_STARTS = {PYTORCH: start_torch, JAX: start_jax, CUPY: start_cupy}
_NVIDIA_LIBRARY = re.compile(r"lib(cu|nv|nccl).*\.so[.\d]*")


@dataclass(frozen=True)
class Probe:
    start: Start = field(default_factory=Start)
    # Set if it raised an error, crashed or hung. `start.complaint` then says how.
    fault: Status | None = None
    shadowing: Shadowing | None = None
    # Whether its failure went away, or changed, in a second run with nothing hidden.
    shadowing_is_cause: bool = False

    @property
    def failed(self) -> bool:
        return bool(self.fault or self.start.complaint) or self.start.sees_gpu is False


def probe_framework(framework: Framework, packages: Packages, limit_s: float) -> Probe:
    probe, log = _run(framework, {}, limit_s)
    # A framework may fail on the wrong file and then load the right one, which is no fault.
    loaded = log.found | log.linked if probe.failed else log.linked
    shipped = _wheel_libraries(framework)
    hidden = {
        file: shipped[name][0]
        for name, file in loaded.items()
        if name in shipped and not any(_is_identical(file, copy) for copy in shipped[name])
    }
    if not hidden:
        return probe
    shadowing = trace_shadowing(hidden, has_runpath=True)
    if probe.failed:
        again, _ = _run(framework, shadowing.environment, limit_s)
        if again != probe:
            return dataclasses.replace(probe, shadowing=shadowing, shadowing_is_cause=True)
    # A build for the system's CUDA is right to pass over wheels that another package brought.
    loads_wheels = any(name in shipped and file not in hidden for name, file in loaded.items())
    if loads_wheels or _asks_for_wheels(framework, packages):
        return dataclasses.replace(probe, shadowing=shadowing)
    return probe


def _run(
    framework: Framework, environment: Mapping[str, str], limit_s: float
) -> tuple[Probe, LinkerLog]:
    with tempfile.TemporaryDirectory(prefix="gputool-linker-") as name:
        folder = Path(name)
        with Supervisor({**environment, **logging_environment(folder)}) as child:
            pid = child.start().pid
            try:
                probe = Probe(child.call(limit_s, _STARTS[framework.name]))
            except KernelFault as fault:
                probe = Probe(Start(complaint=fault.message), fault.status)
        return probe, read_linker_log(folder, pid)


def _wheel_libraries(framework: Framework) -> dict[str, list[str]]:
    """By soname. CUDA 12 has a folder for each wheel, and CUDA 13 has nvidia/cu13 for most."""
    # Older builds of PyTorch carry the libraries themselves.
    files = sorted(Path(framework.path).glob("lib/lib*"))
    for site in sys.path:
        files += sorted(Path(site).glob("nvidia/*/lib/lib*"))
    # Some sonames, such as libcusparse.so.12, are the same in both.
    is_cuda_13 = (framework.cuda_version or 0) >= 13000
    files.sort(key=lambda file: (file.parent.parent.name == "cu13") != is_cuda_13)
    shipped = defaultdict(list)
    for file in files:
        if _NVIDIA_LIBRARY.fullmatch(file.name):
            shipped[soname(file)].append(os.path.realpath(file))
    return shipped


def _is_identical(first: str, second: str) -> bool:
    try:
        return same_file(first, second) or filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False


def _asks_for_wheels(framework: Framework, packages: Packages) -> bool:
    requirements = (text for name in framework.packages for text in packages[name].requires)
    asks = any(text.startswith(("nvidia", "cuda-toolkit")) for text in requirements)
    return asks and not framework.from_conda
