"""The `emu` back end: CUDA on the CPU, with every access checked. Its memory is the host's."""

import dataclasses
import functools
import platform
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gputool.devices.abilities import Observer
from gputool.devices.cpu import backend as cpu
from gputool.devices.emulated.builds import (
    Build,
    build_cuda,
    build_numba,
    build_triton,
    new_context,
    toolchain,
    translated_errors,
)
from gputool.devices.emulated.choice import as_architecture
from gputool.devices.emulated.findings import first_faults, observation_of, overflow_fault
from gputool.devices.emulated.runs import Run
from gputool.devices.numba.compiler import without_a_driver
from gputool.devices.numba.kernels import NumbaKernel, import_numba
from gputool.devices.observations import Observation
from gputool.devices.protocol import Buffer, Built, DeviceInfo, Launcher, Residence
from gputool.devices.signatures import check_symbol_room
from gputool.devices.triton.compiler import Compiled, Specialisation, Target
from gputool.devices.triton.kernels import TritonKernel, no_residence
from gputool.devices.worker.child import last_deadline
from gputool.emulator.architectures import (
    ARCHITECTURES,
    DEFAULT_ARCHITECTURE,
    EMULATED_UNITS,
)
from gputool.emulator.context import Context
from gputool.emulator.launching import LaunchOrder
from gputool.spec.plan import Array, Bytes, Formal, Launch, Plan, Program, TensorMap
from gputool.spec.tensor_maps import TENSOR_MAP, tiling_of


def list_devices(backend: str) -> list[DeviceInfo]:
    emulator = dataclasses.replace(
        cpu.list_devices(backend)[0],
        id=f"{backend}:0",
        backend=backend,
        name="CUDA emulator",
        kind="gpu",
        vendor="gputool",
        driver=f"emulated on {platform.machine()}",
        compute_units=EMULATED_UNITS,
        fp16=True,
    )
    return [as_architecture(emulator, DEFAULT_ARCHITECTURE)]


def open_device(info: DeviceInfo) -> "EmulatedBackend":
    return EmulatedBackend(info)


class _Watched(NamedTuple):
    """What a launch takes in place of a buffer."""

    address: int
    data: Bytes


def _passed(value: Any) -> int | bytes:
    if isinstance(value, _Watched):
        return value.address
    if isinstance(value, np.generic):
        return value.tobytes()
    return np.array(value, np.float32 if isinstance(value, float) else np.int64).tobytes()


def _encoded(tensor_map: TensorMap, watched: _Watched) -> np.generic:
    value: np.generic = np.frombuffer(tiling_of(tensor_map).encoded(watched.address), TENSOR_MAP)[0]
    return value


class EmulatedBackend(cpu.HostBackend, Observer):
    """Launches run when they are waited for, which is when a worker's time limit counts."""

    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self._queue: deque[Callable[[], None]] = deque()
        self._run = Run()
        # An argument has the same address in every run, as a variable may keep a pointer to it.
        self._addresses: dict[str, int] = {}
        self._scratch: list[int] = []

    @functools.cached_property
    def _context(self) -> Context:
        return new_context(ARCHITECTURES[self.info.capability])

    def build(self, program: Program) -> Built:
        of_python = {"triton": self._triton_launcher, "numba": self._numba_launcher}
        if launcher_for := of_python.get(program.language):
            launchers = {entry: launcher_for(program, entry) for entry, _ in program.entries}
            return Built(launchers, no_residence)
        build = build_cuda(self._context, program)
        launchers = dict.fromkeys(build.kernels, functools.partial(self._enqueue, build))
        house = functools.partial(self._fill_symbol, build)
        return Built(launchers, house, address_of=lambda watched: watched.address, encode=_encoded)

    def _triton_launcher(self, program: Program, entry: str) -> Launcher:
        target = Target(self.info.capability, is_emulated=True, cache=toolchain().cache)
        kernel = TritonKernel(program, entry, target)

        @functools.cache
        def built(specialisation: Specialisation) -> tuple[Compiled, Build]:
            compiled = kernel.compile(specialisation)
            return compiled, build_triton(self._context, kernel, entry, compiled)

        def launcher(launch: Launch, arguments: Sequence[Any]) -> None:
            addresses = [value.address if isinstance(value, _Watched) else 0 for value in arguments]
            specialisation, passed = kernel.specialise(arguments, addresses)
            compiled, build = built(specialisation)
            names = kernel.names_passed(specialisation, launch.arguments)
            launch = compiled.whole_launch(dataclasses.replace(launch, arguments=names))
            self._enqueue(
                build, launch, compiled.with_scratch(passed, self._new_scratch(compiled, launch))
            )

        return launcher

    def _new_scratch(self, compiled: Compiled, launch: Launch) -> np.uint64:
        """It lasts as long as the run."""
        if not (nbytes := compiled.scratch_bytes(launch)):
            return np.uint64(0)
        self._scratch.append(self._context.allocate(nbytes, "Triton's scratch"))
        return np.uint64(self._scratch[-1])

    def _numba_launcher(self, program: Program, entry: str) -> Launcher:
        import_numba()
        compiling = functools.partial(without_a_driver, self._context.architecture)
        with compiling():
            kernel = NumbaKernel(program, entry)
        built = functools.cache(functools.partial(build_numba, self._context, program, entry))

        def launcher(launch: Launch, arguments: Sequence[Any]) -> None:
            compiled, words, names = kernel.prepare(launch, arguments, compiling)
            self._enqueue(built(compiled), dataclasses.replace(launch, arguments=names), words)

        return launcher

    def _enqueue(self, build: Build, launch: Launch, arguments: Sequence[Any]) -> None:
        order = build.order_for(launch, list(map(_passed, arguments)), self._run.allowed)
        order = self._run.prepare(build, order, launch.arguments)
        self._queue.append(functools.partial(self._launch, build, order))

    def _launch(self, build: Build, order: LaunchOrder) -> None:
        report = self._run.report
        already_printed = len(report.printed)
        self._run.builds.append(build)
        with translated_errors(build.program):
            self._context.launch(order, report, last_deadline())
        sys.stdout.write(report.printed[already_printed:])
        find_fault = overflow_fault if self._run.has_only_far_blocks else first_faults
        if fault := find_fault(report.findings):
            self._queue.clear()
            build.module.reset()
            raise fault

    def _fill_symbol(self, build: Build, formal: Formal, array: Array, buffer: Buffer) -> Residence:
        variable = build.module.variable(build.symbols[formal.name])
        data = buffer.data if isinstance(buffer, _Watched) else buffer
        check_symbol_room(formal, array, variable.data.size)
        variable.itemsize = np.dtype(array.dtype).itemsize
        self.copy(variable.data, data, array.nbytes)
        return Residence(None, functools.partial(self.copy, data, variable.data, array.nbytes))

    def watch(self, plan: Plan, buffers: Mapping[str, Buffer]) -> dict[str, Any]:
        self.unwatch()
        self._run, watched = Run(plan.allowed, plan.conditions), {}
        for array in plan.arrays:
            allocation = self._run.allocation_over(buffers[array.name], array)
            address = self._context.adopt(allocation, self._addresses.get(array.name))
            self._addresses[array.name] = self._run.addresses[array.name] = address
            watched[array.name] = _Watched(address + allocation.shift, allocation.data)
        return watched

    def unwatch(self) -> None:
        self._queue.clear()
        while self._scratch:
            self._context.free(self._scratch.pop())
        while self._run.addresses:
            name, address = self._run.addresses.popitem()
            self._run.reach[name] = self._context.memory.reach_of(address)
            self._context.free(address)

    def observation(self, keeps_variables: bool) -> Observation:
        seen = observation_of(self._run)
        if not keeps_variables:
            for build in self._run.builds:
                build.module.reset()
        return seen

    def finish(self) -> None:
        while self._queue:
            self._queue.popleft()()

    def upload(self, buffer: Buffer, host: Bytes) -> None:
        self.finish()
        super().upload(buffer, host)

    def download(self, buffer: Buffer, host: Bytes) -> None:
        self.finish()
        super().download(buffer, host)

    def copy(self, target: Buffer, source: Buffer, nbytes: int) -> None:
        self.finish()
        super().copy(target, source, nbytes)

    def fill(self, buffer: Buffer, byte: int, nbytes: int) -> None:
        self.finish()
        super().fill(buffer, byte, nbytes)

    def time(self, work: Callable[[], object]) -> float:
        def to_the_end() -> None:
            work()
            self.finish()

        return super().time(to_the_end)
