"""Launches what Triton has compiled, on the tensors that it is given."""

import contextlib
import functools
import importlib
import math
import operator
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gputool.devices.triton.compiler import cluster_of
from gputool.emulator.architectures import WARP_SIZE
from gputool.emulator.engine.abi import Layout
from gputool.hosting.python import views
from gputool.hosting.python.outbox import settings
from gputool.hosting.python.session import Session, session
from gputool.hosting.python.triton import autotuning
from gputool.hosting.python.triton.arguments import Arguments, parameters_of
from gputool.hosting.server.failures import CallFailed
from gputool.hosting.server.kernels import Launch, ProgramKernel
from gputool.hosting.server.timeline import Call

LAUNCH = Call("a Triton launch", 0)


@dataclass(eq=False)
class Binary:
    """It is loaded at its first launch, as the autotuner compiles more than it launches."""

    name: str
    ptx: str
    shared_bytes: int

    @functools.cached_property
    def kernel(self) -> ProgramKernel:
        process = session().process
        home = Path(sys.modules["triton"].__file__ or "").parent

        def is_users(file: str) -> bool:
            """The lines that code was inlined into come without their folders."""
            if (path := Path(file)).is_absolute():
                return not path.is_relative_to(home)
            return not (home / "language" / path.name).is_file()

        module = process.context.load(self.ptx, True, is_users)
        launcher = process.context.launcher(module.kernel(self.name))
        launcher.state.runs_tiles = True
        kernel = process.launches.kernels[id(self)] = ProgramKernel(self.name, launcher)
        kernel.most_dynamic_bytes = self.shared_bytes
        kernel.most_cluster_blocks = Layout.LARGEST_CLUSTER
        return kernel


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.source, self.metadata = source, metadata
        self._parameters = parameters_of(source.signature)
        self._is_gluon = type(source).__name__.startswith("Gluon")
        self._cluster = cluster_of(metadata._asdict())

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: Any,
        binary: Binary,
        packed_metadata: Any,
        launch_metadata: Any,
        enter_hook: Any,
        exit_hook: Any,
        *given: Any,
    ) -> None:
        if enter_hook:
            enter_hook(launch_metadata)
        grid: tuple[int, ...] = (int(x), int(y), int(z))
        owner, torch = session(), sys.modules.get("torch")
        if all(grid):
            grid = tuple(map(operator.mul, grid, self._cluster))
            scratch = self._new_scratch(math.prod(grid), stream)
            # Some libraries replace PyTorch's operators with kernels, so none is called here.
            plainly = torch._C.DisableTorchFunction() if torch else contextlib.nullcontext()
            with plainly, owner.turn():
                self._launch(owner, binary, grid, given, scratch)
        if exit_hook:
            exit_hook(launch_metadata)

    def _new_scratch(self, blocks: int, stream: Any) -> Any:
        """From the allocator that the program has given Triton. None if the kernel needs none."""
        if not (nbytes := getattr(self.metadata, "global_scratch_size", 0)):
            return None
        allocator = importlib.import_module("triton.runtime._allocation")._allocator
        allocate = allocator.get() if hasattr(allocator, "get") else allocator
        return allocate(blocks * nbytes, self.metadata.global_scratch_align, stream)

    def _launch(
        self, owner: Session, binary: Binary, grid: tuple[int, ...], given: Any, scratch: Any
    ) -> None:
        process = owner.process
        process.call, launches = LAUNCH, process.launches
        descriptors = getattr(self.metadata, "tensordesc_meta", None) or ()
        kernel, arguments = binary.kernel, Arguments(owner, self._parameters, given, descriptors)
        kernel.first.state.user_orders_tiles = self._is_gluon
        if scratch is not None:
            arguments.add_scratch(scratch)
        block = (self.metadata.num_warps * WARP_SIZE, 1, 1)
        try:
            kernel.check(grid, block, binary.shared_bytes, False, self._cluster)
        except CallFailed as error:
            raise RuntimeError(f"Triton Error [CUDA]: invalid argument: {error}") from None
        # Null pointers follow the kernel's own arguments, for unused scratch and profiling.
        hidden = [0] * (len(kernel.built.parameters) - len(arguments.values))
        packed = kernel.built.packed([*arguments.values, *hidden])
        overlaps = bool(getattr(self.metadata, "launch_pdl", False))
        geometry = (grid, block, binary.shared_bytes)
        launch = Launch(LAUNCH, kernel, *geometry, packed, False, self._cluster, overlaps)
        with contextlib.ExitStack() as watchers:
            watchers.enter_context(
                views.watching(owner, launch, arguments.views, arguments.indirect)
            )
            if autotuning.SWEEPS:
                watchers.enter_context(autotuning.watching(owner, launch, arguments.views))
            if settings().capture:
                from gputool.hosting.python.triton.recorder import recorder_of

                recording = (self.source.fn, self.metadata, launch, arguments)
                watchers.enter_context(recorder_of(owner).watching(*recording))
            launches.run(launch, process.timeline.legacy)
        if failure := launches.failure:
            launches.failure = None
            raise RuntimeError(
                f"CUDA error: the launch of {kernel.name} ended with cudaError{failure}"
            )
