"""The `emu` back end: CUDA on the CPU, with every access checked. Its memory is the host's."""

import dataclasses
import functools
import platform
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gputool.devices import host, machine
from gputool.devices.capacity import check_resources
from gputool.devices.emulated_builds import Build, build_for, build_for_triton, translated_errors
from gputool.devices.emulated_findings import allowed_kinds, first_faults, observation_of
from gputool.devices.grid_sync import check_cooperative
from gputool.devices.observations import Observation
from gputool.devices.protocol import Buffer, Built, DeviceInfo, Launcher, Residence
from gputool.devices.signatures import check_symbol_room
from gputool.devices.triton_compiler import Compiled, Specialisation, Target
from gputool.devices.triton_kernels import TritonKernel, no_residence
from gputool.devices.worker.child import last_deadline
from gputool.emulator import launching
from gputool.emulator.engine.abi import Role
from gputool.emulator.kernel import MAX_BLOCK, Kernel
from gputool.emulator.memory import Array as Tracked
from gputool.emulator.ptx.externals import readable
from gputool.spec.plan import Array, Bytes, Formal, Launch, Program

# sm_80's limits for a block: as declared in the source, and with dynamic memory.
STATIC_SHARED_BYTES, SHARED_BYTES = 48 * 1024, 163 * 1024
# Grids that are sized by the device then have several blocks, and are still quick to run.
COMPUTE_UNITS = 8
CAPABILITY = 80


def list_devices(backend: str) -> list[DeviceInfo]:
    device = dataclasses.replace(
        host.list_devices(backend)[0],
        id=f"{backend}:0",
        backend=backend,
        name="CUDA emulator",
        kind="gpu",
        vendor="gputool",
        driver=f"emulated on {platform.machine()}",
        runtime="PTX 7.8",
        architecture=f"sm_{CAPABILITY}",
        compute_units=COMPUTE_UNITS,
        fp16=True,
        shared_bytes=SHARED_BYTES,
        max_block_size=MAX_BLOCK,
        max_block=(MAX_BLOCK, MAX_BLOCK, 64),
        max_grid=(2**31 - 1, 65535, 65535),
    )
    return [device]


def open_device(info: DeviceInfo) -> "EmulatedBackend":
    return EmulatedBackend(info)


def _tracked(array: Array, buffer: Buffer) -> Tracked:
    dtype = np.dtype(array.dtype)
    # A struct is rightly copied out with padding that nothing has written.
    is_result = array.role != "scratch" and not dtype.names
    role = Role.READ_ONLY if array.role == "in" else Role.OUTPUT if is_result else Role.SCRATCH
    is_empty = array.role == "out" or (array.role == "scratch" and array.initial is None)
    return Tracked(array.name, buffer[: array.nbytes], dtype.itemsize, role, is_empty)


def _passed(value: Any) -> Tracked | bytes:
    if isinstance(value, Tracked):
        return value
    if isinstance(value, np.generic):
        return value.tobytes()
    return np.array(value, np.float32 if isinstance(value, float) else np.int64).tobytes()


class EmulatedBackend(host.HostBackend):
    """Launches run when they are waited for, which is when a worker's time limit counts."""

    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self._queue: list[Callable[[], None]] = []
        self._report, self._program = launching.Report(), Program("", "", ())
        # Those that the last run used.
        self._builds: list[Build] = []

    def build(self, program: Program) -> Built:
        if program.language == "triton":
            launchers = {
                entry: self._triton_launcher(program, entry) for entry, _ in program.entries
            }
            return Built(launchers, no_residence, self._track)
        build = build_for(program)
        launchers = dict.fromkeys(build.kernels, functools.partial(self._enqueue, program, build))
        return Built(launchers, functools.partial(self._fill_symbol, build), self._track)

    def _triton_launcher(self, program: Program, entry: str) -> Launcher:
        kernel = TritonKernel(program, entry, Target(CAPABILITY, is_emulated=True))

        @functools.cache
        def built(specialisation: Specialisation) -> tuple[Compiled, Build]:
            compiled = kernel.compile(specialisation)
            return compiled, build_for_triton(kernel, entry, compiled)

        def launcher(launch: Launch, arguments: Sequence[Any]) -> None:
            specialisation, passed = kernel.specialise(arguments)
            compiled, build = built(specialisation)
            self._enqueue(program, build, launch, compiled.with_scratch(passed))

        return launcher

    def _enqueue(
        self, program: Program, build: Build, launch: Launch, arguments: Sequence[Any]
    ) -> None:
        kernel = build.kernels[launch.entry]
        check_cooperative(launch, launch.entry in build.syncing)
        static, dynamic = kernel.shared.static_bytes, launch.shared_memory + build.shared_bytes
        for nbytes, limit in ((0, STATIC_SHARED_BYTES), (dynamic, SHARED_BYTES)):
            check_resources(
                dataclasses.replace(launch, shared_memory=nbytes), static, limit, kernel.max_block
            )
        passed = list(map(_passed, arguments))
        order = launching.Launch(
            launch.grid, launch.block, passed, dynamic, program.language == "triton"
        )
        self._queue.append(functools.partial(self._run, program, build, kernel, order))

    def _track(self, arrays: Sequence[Array], buffers: dict[str, Buffer]) -> dict[str, Any]:
        self._report, self._builds = launching.Report(), []
        return {array.name: _tracked(array, buffers[array.name]) for array in arrays}

    def _fill_symbol(self, build: Build, formal: Formal, array: Array, buffer: Buffer) -> Residence:
        variable = build.module.variable(build.symbols[formal.name])
        data = buffer.data if isinstance(buffer, Tracked) else buffer
        check_symbol_room(formal, array, variable.data.size)
        variable.itemsize = np.dtype(array.dtype).itemsize
        self.copy(variable.data, data, array.nbytes)
        return Residence(None, functools.partial(self.copy, data, variable.data, array.nbytes))

    def _run(
        self, program: Program, build: Build, kernel: Kernel, launch: launching.Launch
    ) -> None:
        report, shown = self._report, len(self._report.printed)
        self._program = program
        self._builds.append(build)
        allowed = {line: allowed_kinds(program.allowed, line) for line in kernel.lines}
        with translated_errors(program):
            where = (build.module.variables, report, allowed, machine.allowed_cores())
            launching.run(kernel, launch, *where, last_deadline())
        sys.stdout.write(report.printed[shown:])
        if fault := first_faults(report.findings):
            self._queue.clear()
            build.module.reset()
            raise fault

    def observation(self, keeps_variables: bool) -> Observation:
        """Of the last run. Unless they are kept, the next finds its variables as they start."""
        changed, remarks = set[str](), list[str]()
        for build in self._builds:
            changed.update(map(readable, set(build.module.changed()) - {*build.symbols.values()}))
            remarks += build.remarks
        for build in () if keeps_variables else self._builds:
            build.module.reset()
        seen = observation_of(self._report, self._program, remarks, sorted(changed))
        unchecked = [build.unchecked for build in self._builds if build.unchecked]
        return dataclasses.replace(seen, unchecked=unchecked)

    def finish(self) -> None:
        while self._queue:
            self._queue.pop(0)()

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
        return super().time(lambda: (work(), self.finish()))  # type: ignore[func-returns-value]
