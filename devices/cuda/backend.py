"""The CUDA and HIP back ends. CuPy is built for one or the other, and has one API for both."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from gputool.devices.abilities import TensorTaker
from gputool.devices.capacity import check_resources, idle_pool_bytes
from gputool.devices.compilers import amd, nvidia
from gputool.devices.compilers.signatures import SIZE_OF
from gputool.devices.cuda import tensor_maps
from gputool.devices.numba.kernels import NumbaKernel, cubin_of
from gputool.devices.protocol import Buffer, Built, DeviceInfo, Launcher, Residence
from gputool.devices.resources import Binary, Resources
from gputool.devices.signatures import check_symbol_room
from gputool.devices.status import KernelFault, Status
from gputool.devices.triton.compiler import Compiled, Specialisation, Target
from gputool.devices.triton.kernels import TritonKernel, no_residence
from gputool.devices.triton.resources import resources_of
from gputool.emulator.architectures import DEFAULT_ARCHITECTURE
from gputool.messages.errors import UsageError
from gputool.spec.plan import Array, Bytes, Formal, Launch, Program, TensorMap

# A CUDA kernel must opt into more shared memory than this.
DEFAULT_SHARED_BYTES = DEFAULT_ARCHITECTURE.static_shared_bytes
# Of CUfunction_attribute, which HIP numbers alike. Setting the last one does that.
MAX_BLOCK_SIZE, STATIC_SHARED, MAX_DYNAMIC_SHARED = 0, 1, 8
CLUSTER_EXTENTS = (11, 12, 13)
# AMD's dispatch packet counts work-items in 32 bits.
HIP_GRID_ITEMS = 2**32 - 1
WATCHDOG = "the watchdog of a card that drives a display ended the launch"
# Clearing this much evicts the L2 cache, and lasts long enough for the host to queue the launches
# behind it, which keeps launch latency out of the measured interval.
SWEEP_BYTES = 2**28


def list_devices(backend: str) -> list[DeviceInfo]:
    if (backend == "hip") != bool(runtime.is_hip):
        return []
    return [_describe(backend, index) for index in range(runtime.getDeviceCount())]


def open_device(info: DeviceInfo) -> "CupyBackend":
    return CupyBackend(info)


def _version(number: int) -> str:
    if runtime.is_hip:
        return f"HIP {number // 10**7}.{number // 10**5 % 100}"
    return f"CUDA {number // 1000}.{number % 1000 // 10}"


def _describe(backend: str, index: int) -> DeviceInfo:
    facts = runtime.getDeviceProperties(index)
    if runtime.is_hip:
        architecture = facts["gcnArchName"].decode().split(":")[0]
    else:
        architecture = f"sm_{facts['major']}{facts['minor']}"
    return DeviceInfo(
        id=f"{backend}:{index}",
        backend=backend,
        name=facts["name"].decode(),
        kind="gpu",
        vendor="AMD" if runtime.is_hip else "NVIDIA",
        driver=_version(runtime.driverGetVersion()),
        runtime=_version(runtime.runtimeGetVersion()),
        architecture=architecture,
        compute_units=facts["multiProcessorCount"],
        memory_bytes=facts["totalGlobalMem"],
        max_allocation_bytes=facts["totalGlobalMem"],
        cache_bytes=facts["l2CacheSize"],
        fp16=True,
        fp64=True,
        shared_bytes=facts["sharedMemPerBlock" if runtime.is_hip else "sharedMemPerBlockOptin"],
        max_block_size=facts["maxThreadsPerBlock"],
        max_block=tuple(facts["maxThreadsDim"]),
        max_grid=tuple(facts["maxGridSize"]),
        pci_address="{pciDomainID:04x}:{pciBusID:02x}:{pciDeviceID:02x}".format(**facts),
        partition=f"MIG-{facts['uuid'].hex()}" if b"MIG" in facts["name"] else None,
        max_grid_items=HIP_GRID_ITEMS if runtime.is_hip else None,
        integrated=bool(facts["integrated"]),
    )


def _passable(value: Any) -> Any:
    """CuPy passes a Python int as 8 bytes, and an array of one element as the bytes that it has."""
    if isinstance(value, np.generic):
        return value if value.dtype.isbuiltin == 1 else np.array([value])
    return np.float32(value) if isinstance(value, float) else value


class CupyBackend(TensorTaker):
    """Buffers are CuPy arrays of bytes. Work goes on the caller's current stream."""

    errors: tuple[type[Exception], ...] = (
        runtime.CUDARuntimeError,
        driver.CUDADriverError,
        cupy.cuda.memory.OutOfMemoryError,
    )

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        # Not CuPy's default pool, whose idle blocks are the caller's to keep.
        self._pool = cupy.cuda.MemoryPool()
        # This opens a context, so that a card which another process holds shows at once.
        with self._current(Status.LAUNCH_FAILED):
            runtime.memGetInfo()

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """A thread that had no card stays on this one, as going back would open card 0."""
        before = runtime.getDevice()
        goes_back = before != self.info.index and (runtime.is_hip or driver.ctxGetCurrent())
        runtime.setDevice(self.info.index)
        try:
            yield
        finally:
            if goes_back:
                runtime.setDevice(before)

    @contextlib.contextmanager
    def _current(self, status: Status = Status.CRASHED) -> Iterator[None]:
        try:
            with self.current():
                yield
        except self.errors as error:
            if re.search("(?i)launch_?timeout", str(error)):
                raise KernelFault(Status.HUNG, f"{WATCHDOG}: {error}") from None
            is_memory = re.search("(?i)out of memory", str(error))
            raise KernelFault(Status.MACHINE_FAILED if is_memory else status, str(error)) from None

    def build(self, program: Program) -> Built:
        """Not by CuPy's RawModule, which would flush subnormal numbers to zero."""
        if program.language == "triton":
            return self._build_triton(program)
        if program.language == "numba":
            return self._build_numba(program)
        compile_for = amd.build_code_object if runtime.is_hip else nvidia.build_cubin
        binary = compile_for(program, self.info.architecture)
        with self._current(Status.BUILD_FAILED):
            (module := cupy.cuda.Module()).load(binary.code)
            functions = {
                name: module.get_function(binary.names[name]) for name, _ in program.entries
            }
            launchers = {
                name: self._launcher(function, binary.names[name] in binary.syncing)
                for name, function in functions.items()
            }
        house = functools.partial(self._fill_symbol, module, binary)
        has_wide_accesses = self.info.capability >= 100 or "wmma" in program.text
        return Built(
            launchers,
            house,
            resources=lambda launch: binary.at(launch, self.info.capability),
            alignment_bytes=32 if has_wide_accesses else 16,
            address_of=lambda buffer: buffer.data.ptr,
            encode=self._encode,
        )

    def _encode(self, tensor_map: TensorMap, buffer: Buffer) -> np.generic:
        with self.current():
            return tensor_maps.encoded(tensor_map, buffer.data.ptr)

    def _fill_symbol(
        self, module: Any, binary: Binary, formal: Formal, array: Array, buffer: Buffer
    ) -> Residence:
        def variable(name: str, nbytes: int) -> Buffer:
            with self._current(Status.LAUNCH_FAILED):
                address = module.get_global_var(binary.names[f"&{name}"])
                memory = cupy.cuda.UnownedMemory(address, nbytes, module, self.info.index)
                return cupy.ndarray((nbytes,), cupy.uint8, cupy.cuda.MemoryPointer(memory, 0))

        self.download(variable(SIZE_OF + formal.name, 8), size := np.zeros(8, np.uint8))
        check_symbol_room(formal, array, int(size.view(np.uint64)[0]))
        self.copy(symbol := variable(formal.name, array.nbytes), buffer, array.nbytes)
        return Residence(None, functools.partial(self.copy, buffer, symbol, array.nbytes))

    def _launcher(self, function: Any, syncs_grid: bool) -> Launcher:
        static_shared = driver.funcGetAttribute(STATIC_SHARED, function.ptr)
        max_block_size = driver.funcGetAttribute(MAX_BLOCK_SIZE, function.ptr)

        @functools.cache
        def is_cooperative(launch: Launch) -> bool:
            """It also makes the function ready for this launch."""
            check_resources(launch, static_shared, self.info.shared_bytes, max_block_size)
            if static_shared + launch.shared_memory > DEFAULT_SHARED_BYTES and not runtime.is_hip:
                most = self.info.shared_bytes - static_shared
                driver.funcSetAttribute(function.ptr, MAX_DYNAMIC_SHARED, most)
            cooperative = syncs_grid if launch.cooperative is None else launch.cooperative
            if cooperative:
                self._check_all_resident(function, launch)
            return cooperative

        def run(launch: Launch, arguments: Sequence[Any]) -> None:
            with self._current(Status.LAUNCH_FAILED):
                # CuPy's launch takes no cluster, so the function is told.
                for attribute, extent in zip(CLUSTER_EXTENTS, launch.cluster, strict=False):
                    if driver.funcGetAttribute(attribute, function.ptr) != extent:
                        driver.funcSetAttribute(function.ptr, attribute, extent)
                function(
                    launch.grid,
                    launch.block,
                    tuple(map(_passable, arguments)),
                    shared_mem=launch.shared_memory,
                    enable_cooperative_groups=is_cooperative(launch),
                )

        return run

    def _check_all_resident(self, function: Any, launch: Launch) -> None:
        """CuPy would shrink a grid that is too large, and launch it all the same."""
        if runtime.is_hip:
            raise KernelFault(Status.UNSUPPORTED, "CuPy has no cooperative launch on AMD's cards")
        threads, blocks = math.prod(launch.block), math.prod(launch.grid)
        most = self.info.compute_units * driver.occupancyMaxActiveBlocksPerMultiprocessor(
            function.ptr, threads, launch.shared_memory
        )
        if blocks > most:
            problem = f"a cooperative launch of {blocks:,} blocks is past the limit of {most:,}"
            raise KernelFault(Status.PAST_CAPACITY, f"{problem} that can be resident")

    def _build_triton(self, program: Program) -> Built:
        """Triton builds for each specialisation, at the first launch that has it."""
        capability = self.info.capability
        target = Target(capability, driver_major=runtime.driverGetVersion() // 1000)
        kernels = {entry: TritonKernel(program, entry, target) for entry, _ in program.entries}
        latest: dict[Launch, Compiled] = {}

        @functools.cache
        def loaded(entry: str, specialisation: Specialisation) -> tuple[Compiled, Launcher]:
            compiled = kernels[entry].compile(specialisation)
            with self._current(Status.LAUNCH_FAILED):
                (module := cupy.cuda.Module()).load(compiled.cubin)
                function = module.get_function(compiled.name)
                is_cooperative = bool(compiled.metadata.get("launch_cooperative_grid"))
                return compiled, self._launcher(function, is_cooperative)

        def prepare(launch: Launch, arguments: Sequence[Any]) -> Callable[[], None]:
            addresses = [x.data.ptr if isinstance(x, cupy.ndarray) else 0 for x in arguments]
            specialisation, passed = kernels[launch.entry].specialise(arguments, addresses)
            compiled, launcher = loaded(launch.entry, specialisation)
            latest[launch] = compiled
            whole = compiled.whole_launch(launch)
            scratch = [self.allocate(nbytes)] if (nbytes := compiled.scratch_bytes(whole)) else []
            return functools.partial(launcher, whole, compiled.with_scratch(passed, *scratch))

        def resources(launch: Launch) -> Resources | None:
            if launch not in latest:
                return None
            return resources_of(latest[launch], launch, capability)

        return Built({}, no_residence, resources=resources, prepare=prepare)

    def _build_numba(self, program: Program) -> Built:
        """Numba compiles in the card's primary context, which is CuPy's too."""
        compiling = functools.partial(self._current, Status.BUILD_FAILED)
        with compiling():
            kernels = {entry: NumbaKernel(program, entry) for entry, _ in program.entries}

        @functools.cache
        def loaded(compiled: Any) -> Launcher:
            with compiling():
                (module := cupy.cuda.Module()).load(cubin_of(compiled))
                return self._launcher(
                    module.get_function(compiled.entry_name), compiled.cooperative
                )

        def prepare(launch: Launch, arguments: Sequence[Any]) -> Callable[[], None]:
            compiled, words, _ = kernels[launch.entry].prepare(launch, arguments, compiling)
            return functools.partial(loaded(compiled), launch, words)

        return Built({}, no_residence, prepare=prepare)

    def from_dlpack(self, tensor: Any) -> Any:
        with self._current():
            return cupy.from_dlpack(tensor)

    @contextlib.contextmanager
    def on_stream(self, handle: int) -> Iterator[None]:
        foreign = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
        with self._current(), cupy.cuda.Stream.from_external(foreign):
            yield

    def allocate(self, nbytes: int, pooled: bool = False) -> Buffer:
        nbytes = max(nbytes, 1)
        with self._current(Status.LAUNCH_FAILED):
            if pooled:
                before, memory = self._pool.total_bytes(), self._pool.malloc(nbytes)
                grew = self._pool.total_bytes() > before
                if grew and self._pool.free_bytes() > idle_pool_bytes(self.info):
                    self._pool.free_all_blocks()
            else:
                memory = cupy.cuda.MemoryPointer(cupy.cuda.Memory(nbytes), 0)
            return cupy.ndarray((nbytes,), cupy.uint8, memory)

    def release_idle(self) -> None:
        with self._current():
            self._pool.free_all_blocks()

    def window(self, buffer: Buffer, offset: int, nbytes: int) -> Buffer:
        return buffer[offset : offset + max(nbytes, 1)]

    def upload(self, buffer: Buffer, host: Bytes) -> None:
        # Copies of unpinned memory go on the null stream, which the caller's may not wait for.
        self.finish()
        with self._current(Status.LAUNCH_FAILED):
            if host.size:
                buffer.data.copy_from_host(host.ctypes.data, host.size)
            cupy.cuda.Stream.null.synchronize()

    def download(self, buffer: Buffer, host: Bytes) -> None:
        self.finish()
        with self._current():
            if host.size:
                buffer.data.copy_to_host(host.ctypes.data, host.size)

    def copy(self, target: Buffer, source: Buffer, nbytes: int) -> None:
        with self._current():
            target.data.copy_from_device_async(source.data, nbytes)

    def fill(self, buffer: Buffer, byte: int, nbytes: int) -> None:
        with self._current():
            buffer.data.memset_async(byte, nbytes)

    def wait_for_start(self) -> bool:
        """All compiling is done before a launch is queued."""
        return True

    def finish(self) -> None:
        with self._current():
            cupy.cuda.get_current_stream().synchronize()

    @functools.cached_property
    def _cache_sweeper(self) -> Buffer:
        wanted = max(SWEEP_BYTES, 2 * self.info.cache_bytes)
        return self.allocate(min(wanted, self.info.memory_bytes // 16))

    def time(self, work: Callable[[], object]) -> float:
        with self._current():
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            self.fill(self._cache_sweeper, 0, self._cache_sweeper.size)
            start.record()
            work()
            end.record()
            end.synchronize()
            return float(cupy.cuda.get_elapsed_time(start, end))

    def as_array(self, buffer: Buffer, array: Array) -> Any:
        return cupy.ndarray(array.shape, array.dtype, buffer.data, array.byte_strides)

    def as_buffer(self, array: Any) -> Buffer:
        # A kernel is given only the address, so a strided array needs no other form.
        return cupy.ndarray((array.nbytes,), cupy.uint8, array.data)

    def address(self, array: Any) -> tuple[int, int]:
        return 0, array.data.ptr

    def owner_of(self, array: Any) -> "CupyBackend | None":
        if not isinstance(array, cupy.ndarray):
            return None
        if array.device.id != self.info.index:
            raise UsageError(
                f"The array is on device {array.device.id}, not on {self.info}. Move it there."
            )
        return self
