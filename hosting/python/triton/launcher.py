"""Launches what Triton has compiled, on the tensors that it is given."""

import contextlib
import functools
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gputool.emulator.architectures import WARP_SIZE
from gputool.emulator.errors import Unsupported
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
        return kernel


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.source, self.metadata = source, metadata
        self._parameters = parameters_of(source.signature)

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
        grid, owner, torch = (int(x), int(y), int(z)), session(), sys.modules.get("torch")
        if all(grid):
            # Some libraries replace PyTorch's operators with kernels, so none is called here.
            plainly = torch._C.DisableTorchFunction() if torch else contextlib.nullcontext()
            with plainly, owner.turn():
                self._launch(owner, binary, grid, given)
        if exit_hook:
            exit_hook(launch_metadata)

    def _launch(self, owner: Session, binary: Binary, grid: tuple[int, ...], given: Any) -> None:
        process = owner.process
        process.call, launches = LAUNCH, process.launches
        if getattr(self.metadata, "global_scratch_size", 0):
            raise Unsupported("Triton's TMA")
        kernel, arguments = binary.kernel, Arguments(owner, self._parameters, given)
        block = (self.metadata.num_warps * WARP_SIZE, 1, 1)
        try:
            kernel.check(grid, block, binary.shared_bytes, False)
        except CallFailed as error:
            raise RuntimeError(f"Triton Error [CUDA]: invalid argument: {error}") from None
        # Null pointers follow the kernel's own arguments, for TMA and profiling to use.
        hidden = [0] * (len(kernel.built.parameters) - len(arguments.values))
        packed = kernel.built.packed([*arguments.values, *hidden])
        launch = Launch(LAUNCH, kernel, grid, block, binary.shared_bytes, packed)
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
