"""Launches what Triton has compiled, on the tensors that it is given."""

import contextlib
import ctypes
import functools
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputool.emulator.architectures import WARP_SIZE
from gputool.emulator.errors import Unsupported
from gputool.hosting.python import views
from gputool.hosting.python.session import Session, session, settings
from gputool.hosting.python.triton import autotuning
from gputool.hosting.python.views import View
from gputool.hosting.server.failures import CallFailed
from gputool.hosting.server.heap import Buffer
from gputool.hosting.server.kernels import Launch, ProgramKernel
from gputool.hosting.server.timeline import Call

LAUNCH = Call("a Triton launch", 0)
_FLOATS = {
    "fp64": struct.Struct("<d").pack,
    "fp32": lambda value: bytes(ctypes.c_float(value)),
    "f32": lambda value: bytes(ctypes.c_float(value)),
    "fp16": lambda value: np.float16(value).tobytes(),
    "bf16": lambda value: bytes(ctypes.c_float(value))[2:],
}
# An integer below this is not taken for a pointer.
LEAST_POINTER = 2**32


class Parameter(NamedTuple):
    name: str
    # Triton's, such as *fp32 or i32.
    type: str
    # Its place among the arguments, and then in each tuple.
    path: tuple[int, ...]


def _flattened(name: str, kind: Any, path: tuple[int, ...]) -> Iterator[Parameter]:
    if isinstance(kind, tuple):
        for i, item in enumerate(kind):
            yield from _flattened(f"{name}[{i}]", item, (*path, i))
    elif kind != "constexpr":
        yield Parameter(name, kind, path)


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


class Arguments:
    """Those of one launch."""

    def __init__(self, owner: Session, parameters: Sequence[Parameter], given: Any) -> None:
        self._tensors = owner.tensors
        self.values: list[int | bytes] = []
        self.views: list[View] = []
        # The storages that it is given real addresses of, in a table or as integers.
        self.indirect: list[Buffer] = []
        self.scalars: dict[Parameter, Any] = {}
        for parameter in parameters:
            value = given
            for index in parameter.path:
                value = value[index]
            if parameter.type[0] == "*":
                self.values.append(self._pointer(parameter, value))
            else:
                self.values.append(self._scalar(parameter, value))

    def _scalar(self, parameter: Parameter, value: Any) -> int | bytes:
        self.scalars[parameter] = value
        if pack := _FLOATS.get(parameter.type):
            return bytes(pack(value))
        if parameter.type[0] not in "iu":
            raise Unsupported(f"an argument of the type {parameter.type}")
        if value >= LEAST_POINTER and (buffer := self._tensors.reach_by_real_address(value)):
            self.indirect.append(buffer)
        return int(value) % 2**64

    def _pointer(self, parameter: Parameter, value: Any) -> int:
        pointer = value or 0 if value is None or isinstance(value, int) else value.data_ptr()
        # `triton.reinterpret` wraps a tensor.
        tensor = getattr(value, "base", value)
        if not hasattr(tensor, "untyped_storage"):
            if place := self._tensors.place_of(pointer):
                self.indirect.append(place[0])
            return place[1] if place else pointer
        if not pointer:
            return 0
        place = self._tensors.place_of(pointer, tensor.element_size())
        if not place or not views.can_be_reached(tensor):
            raise ValueError(
                f"Pointer argument {parameter.name} cannot be accessed from Triton (cpu tensor?)"
            )
        self.views.append(View(parameter.name, tensor, *place))
        if parameter.type in ("*i64", "*u64"):
            self.indirect += self._tensors.follow_tables([place[0]])
        return place[1]


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.source, self.metadata = source, metadata
        self._parameters = [
            parameter
            for i, (name, kind) in enumerate(source.signature.items())
            for parameter in _flattened(str(name), kind, (i,))
        ]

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
            with torch._C.DisableTorchFunction() if torch else contextlib.nullcontext():
                with owner.turn():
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

                watchers.enter_context(recorder_of(owner).watching(self, launch, arguments, given))
            launches.run(launch, process.timeline.legacy)
        if failure := launches.failure:
            launches.failure = None
            raise RuntimeError(
                f"CUDA error: the launch of {kernel.name} ended with cudaError{failure}"
            )
