"""The OpenCL back end, on pyopencl."""

import contextlib
import functools
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from gputool.devices.abilities import Borrower
from gputool.devices.capacity import check_resources, idle_pool_bytes
from gputool.devices.opencl.clock import tick_ms
from gputool.devices.opencl.images import image_of, sampler_of
from gputool.devices.opencl.oclgrind import PLATFORM as SIMULATOR
from gputool.devices.opencl.pages import LEAST_FOR_HUGE_PAGES, ask_for_huge_pages
from gputool.devices.opencl.pocl_target import name_unknown_processor
from gputool.devices.opencl.programs import Compiler, fault_of, faults
from gputool.devices.opencl.signatures import Parameter, literal_for
from gputool.devices.protocol import Buffer, Built, DeviceInfo, Launcher, LocalBytes, Residence
from gputool.devices.runtimes import RUNTIMES
from gputool.devices.status import Status
from gputool.messages.errors import UsageError
from gputool.spec.plan import Array, Bytes, Formal, Launch, Memory, Program

POCL = "Portable Computing Language"
# Drivers that have done all their compiling when `build` returns. PoCL does more at a kernel's
# first launch, and then reports it as running. Others, such as rusticl, give no such sign.
COMPILE_IN_BUILD = ("NVIDIA CUDA", "AMD Accelerated Parallel Processing", "Intel(R)", SIMULATOR)
LAYOUTS_KEPT = 256


def _devices(backend: str) -> list[Any]:
    """The loader lists the simulator among the drivers, but it is a back end of its own."""
    found = []
    # Some loaders list a driver once for each ICD file that names it.
    for platform in dict.fromkeys(cl.get_platforms()):
        if (platform.name == SIMULATOR) == RUNTIMES[backend].simulated:
            # A driver with none of its hardware in the machine is no error.
            with contextlib.suppress(cl.RuntimeError):
                found += platform.get_devices()
    for device in found:
        if device.platform.name == POCL:
            name_unknown_processor(device)
    return found


def list_devices(backend: str) -> list[DeviceInfo]:
    return [_describe(device, backend, i) for i, device in enumerate(_devices(backend))]


def open_device(info: DeviceInfo) -> "OpenCLBackend":
    device = _devices(info.backend)[info.index]
    profiling = cl.command_queue_properties.PROFILING_ENABLE
    # Held until the back end has it: on Intel's driver, a queue does not keep its context alive.
    context = cl.Context([device])
    return OpenCLBackend(info, cl.CommandQueue(context, properties=profiling))


def _describe(device: Any, backend: str, index: int) -> DeviceInfo:
    is_cpu = bool(device.type & cl.device_type.CPU)
    pocl_target = re.search(r"HSTR: \S*-(\w+)", device.version)
    architecture = pocl_target[1] if pocl_target else ""
    if "cl_nv_device_attribute_query" in device.extensions:
        major, minor = device.compute_capability_major_nv, device.compute_capability_minor_nv
        architecture = f"sm_{major}{minor}"
    elif device.name.startswith("gfx"):
        architecture = device.name.split(":")[0]
    return DeviceInfo(
        id=f"{backend}:{index}",
        backend=backend,
        name=device.name.strip(),
        kind="cpu" if is_cpu else "gpu",
        vendor=device.vendor.strip(),
        driver=f"{device.platform.name.replace(POCL, 'PoCL')} {device.driver_version}".strip(),
        runtime=" ".join(device.version.split()[:2]),
        architecture=architecture,
        compute_units=device.max_compute_units,
        memory_bytes=device.global_mem_size,
        max_allocation_bytes=device.max_mem_alloc_size,
        cache_bytes=device.global_mem_cache_size,
        fp16="cl_khr_fp16" in device.extensions,
        fp64="cl_khr_fp64" in device.extensions,
        shared_bytes=device.local_mem_size,
        vector_bytes=max(16, 4 * device.native_vector_width_float),
        max_block_size=device.max_work_group_size,
        max_block=tuple(device.max_work_item_sizes),
        alignment_bytes=device.mem_base_addr_align // 8,
        pci_address=_pci_address(device),
        integrated=not is_cpu and bool(device.host_unified_memory),
    )


def _pci_address(device: Any) -> str | None:
    with contextlib.suppress(cl.Error, AttributeError):
        if "cl_nv_device_attribute_query" in device.extensions:
            slot = device.pci_slot_id_nv
            return f"{device.pci_domain_id_nv:04x}:{device.pci_bus_id_nv:02x}:{slot >> 3:02x}"
        if "cl_amd_device_attribute_query" in device.extensions:
            topology = device.topology_amd
            return f"0000:{topology.bus & 0xFF:02x}:{topology.device:02x}"
    return None


@functools.cache
def _pattern(byte: int, length: int) -> Bytes:
    return np.full(length, byte, np.uint8)


def _is_plain(formal: Formal) -> bool:
    dtype = np.dtype(formal.dtype)
    is_number = dtype.char in "bhilqBHILQfd" and not formal.is_literal
    return formal.memory is not Memory.LOCAL and (formal.is_array or is_number)


def _passable(context: Any, parameter: Parameter, value: Any) -> Any:
    if parameter.is_sampler:
        return sampler_of(context, int(value))
    if isinstance(value, LocalBytes):
        return cl.LocalMemory(max(value.count, 1))
    if type(value) in (int, float):
        value = literal_for(parameter, value)
    return value.tobytes() if isinstance(value, np.generic | np.ndarray) else value


class OpenCLBackend(Borrower):
    errors: tuple[type[Exception], ...] = (cl.Error,)

    def __init__(self, info: DeviceInfo, queue: Any) -> None:
        self.info = info
        self.queue = queue
        self.context = queue.context
        self._platform: str = queue.device.platform.name
        self.shares_host_memory = info.kind == "cpu" or info.integrated
        self._first_event: Any = None
        self._last_event: Any = None
        self._compiler = Compiler(info, self.context)
        self._others: dict[Any, OpenCLBackend] = {queue: self}
        self._like = functools.lru_cache(LAYOUTS_KEPT)(self._build_like)

    def current(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def build(self, program: Program) -> Built:
        kernels, launchers, kinds = self._compiler.kernels(program), {}, dict[Formal, str]()
        for entry, (kernel, parameters) in kernels.items():
            uses = [formals for name, formals in program.entries if name == entry]
            launchers[entry] = self._launcher(kernel, parameters, uses)
            kinds |= {f: p.type for use in uses for f, p in zip(use, parameters, strict=False)}

        def house(formal: Formal, array: Array, buffer: Buffer) -> Residence:
            return image_of(self.queue, kinds[formal] or "image2d_t", formal, array, buffer)

        return Built(launchers, house)

    def _launcher(
        self, kernel: Any, parameters: Sequence[Parameter], uses: Sequence[Sequence[Formal]]
    ) -> Launcher:
        """`uses` has the arguments of each launch of this kernel."""
        query, device, formals = cl.kernel_work_group_info, self.queue.device, uses[0]
        static_shared = kernel.get_work_group_info(query.LOCAL_MEM_SIZE, device)
        max_block_size = kernel.get_work_group_info(query.WORK_GROUP_SIZE, device)
        takes_shared = kernel.num_args > len(formals)
        passable = functools.partial(_passable, self.context)
        # pyopencl packs plain numbers several times faster when it knows their types.
        is_plain = all(_is_plain(formal) for use in uses for formal in use)
        if is_plain := is_plain and not any(parameter.is_sampler for parameter in parameters):
            dtypes = [None if formal.is_array else np.dtype(formal.dtype) for formal in formals]
            kernel.set_scalar_arg_dtypes([*dtypes, None] if takes_shared else dtypes)

        def global_size(launch: Launch) -> list[int]:
            # PoCL aborts the process rather than refuse such a launch.
            check_resources(launch, static_shared, self.info.shared_bytes, max_block_size)
            return [groups * items for groups, items in zip(launch.grid, launch.block, strict=True)]

        # Even hashing a launch would be a large part of what a call adds to the driver's time.
        latest: Launch | None = None
        size: list[int] = []
        shared: list[Any] = []

        def run(launch: Launch, arguments: Sequence[Any]) -> None:
            nonlocal latest, size, shared
            if launch is not latest:
                size, latest = global_size(launch), launch
                shared = [cl.LocalMemory(max(launch.shared_memory, 1))] if takes_shared else []
            try:
                arguments = arguments if is_plain else list(map(passable, parameters, arguments))
                self._note(kernel(self.queue, size, launch.block, *arguments, *shared))
            except cl.Error as error:
                raise fault_of(error, Status.LAUNCH_FAILED) from None

        return run

    def _note(self, event: Any) -> None:
        self._last_event = event
        if self._first_event is None:
            self._first_event = event

    @functools.cached_property
    def _pool(self) -> Any:
        from pyopencl import tools

        return tools.MemoryPool(tools.ImmediateAllocator(self.queue))

    def allocate(self, nbytes: int, pooled: bool = False) -> Buffer:
        with faults(Status.LAUNCH_FAILED):
            if not pooled:
                buffer = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, max(nbytes, 1))
                if self.info.kind == "cpu" and nbytes >= LEAST_FOR_HUGE_PAGES:
                    how = (cl.map_flags.WRITE_INVALIDATE_REGION, 0, (nbytes,), np.uint8)
                    mapped, _ = cl.enqueue_map_buffer(self.queue, buffer, *how)
                    with mapped.base:
                        ask_for_huge_pages(mapped.ctypes.data, nbytes)
                return buffer
            pool = self._pool
            before, buffer = pool.managed_bytes, pool.allocate(max(nbytes, 1))
            idle = pool.managed_bytes - pool.active_bytes
            if pool.managed_bytes > before and idle > idle_pool_bytes(self.info):
                pool.free_held()
            return buffer

    def borrow(self, host: Bytes, is_written: bool) -> Buffer:
        access = cl.mem_flags.READ_WRITE if is_written else cl.mem_flags.READ_ONLY
        with faults(Status.LAUNCH_FAILED):
            return cl.Buffer(self.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=host)

    def show_to_host(self, borrowed: Buffer, nbytes: int) -> None:
        """A driver may have worked on a copy, and must bring that back when it is mapped."""
        if self._platform == POCL and self.info.kind == "cpu":
            # It makes none, and would wake a thread for each of these two commands.
            return
        with faults(Status.CRASHED):
            how = (cl.map_flags.READ, 0, (nbytes,), np.uint8)
            cl.enqueue_map_buffer(self.queue, borrowed, *how, is_blocking=False)[0].base.release()

    def release_idle(self) -> None:
        for backend in self._others.values():
            backend._pool.free_held()

    def window(self, buffer: Buffer, offset: int, nbytes: int) -> Buffer:
        return buffer.get_sub_region(offset, max(nbytes, 1))

    def upload(self, buffer: Buffer, host: Bytes) -> None:
        if host.size:
            with faults(Status.LAUNCH_FAILED):
                cl.enqueue_copy(self.queue, buffer, host)

    def download(self, buffer: Buffer, host: Bytes) -> None:
        if host.size:
            with faults(Status.CRASHED):
                cl.enqueue_copy(self.queue, host, buffer)

    def copy(self, target: Buffer, source: Buffer, nbytes: int) -> None:
        if not isinstance(source, cl.MemoryObjectHolder):
            raise UsageError("An SVM array cannot be both an input and an output. Pass a copy.")
        self._note(cl.enqueue_copy(self.queue, target, source, byte_count=nbytes))

    def fill(self, buffer: Buffer, byte: int, nbytes: int) -> None:
        # PoCL writes one pattern at a time, so a long one is much faster.
        pattern = _pattern(byte, min(nbytes & -nbytes, 128))
        if nbytes:
            self._note(cl.enqueue_fill_buffer(self.queue, buffer, pattern, 0, nbytes))

    def wait_for_start(self) -> bool:
        if self._platform != POCL:
            return self._platform.startswith(COMPILE_IN_BUILD)
        self.queue.flush()
        while self._last_event.command_execution_status > cl.command_execution_status.RUNNING:
            time.sleep(0.0002)
        return True

    def finish(self) -> None:
        with faults(Status.CRASHED):
            self.queue.finish()

    @functools.cached_property
    def _cache_sweeper(self) -> tuple[Buffer, int]:
        # NVIDIA's driver reports the L1 size as the cache size, so there is a floor.
        nbytes = min(max(2 * self.info.cache_bytes, 2**27), self.info.max_allocation_bytes // 4)
        return self.allocate(nbytes), nbytes

    def _timestamp(self) -> int:
        self.fill(self.allocate(4), 0, 4)
        self.finish()
        return int(self._last_event.profile.queued)

    @functools.cached_property
    def _tick_ms(self) -> float | None:
        return tick_ms(self._timestamp)

    def time(self, work: Callable[[], object]) -> float:
        tick, sweep = self._tick_ms, None
        self.finish()
        start = time.perf_counter()
        if tick and self.info.kind == "gpu":
            # The launches queue up behind it, which keeps the gaps between them out of the time.
            self.fill(self._cache_sweeper[0], 0, self._cache_sweeper[1])
            sweep = self._last_event
        self._first_event = None
        work()
        self.finish()
        wall_ms = (time.perf_counter() - start) * 1e3
        if tick and self._first_event is not None:
            return tick * float(self._last_event.profile.end - self._first_event.profile.start)
        # A library queued the work, and its events may cover only part of it.
        return wall_ms - (tick * (sweep.profile.end - sweep.profile.queued) if sweep else 0)

    def as_array(self, buffer: Buffer, array: Array) -> Any:
        # pyopencl's constructor takes longer than a launch, and a copy of an array does not.
        made = self._like(array).with_queue(self.queue)
        made.base_data, made.events = buffer, []
        return made

    def _build_like(self, array: Array) -> Any:
        from pyopencl.array import Array as DeviceArray

        layout = {"data": self.allocate(1), "strides": array.byte_strides}
        return DeviceArray(self.queue, array.shape, array.dtype, **layout)

    def as_buffer(self, array: Any) -> Buffer:
        if array.queue != self.queue:
            array.finish()
        elif array.events:
            cl.enqueue_barrier(self.queue, wait_for=array.events)
        if not array.offset:
            return array.base_data
        if array.offset % self.info.alignment_bytes or not isinstance(array.base_data, cl.Buffer):
            raise UsageError("OpenCL cannot start a buffer at this view's offset. Pass a copy.")
        return self.window(array.base_data, array.offset, array.base_data.size - array.offset)

    def address(self, array: Any) -> tuple[int, int]:
        data, query = array.base_data, cl.mem_info
        if not isinstance(data, cl.MemoryObjectHolder):
            return 0, getattr(data, "svm_ptr", 0) + array.offset
        whole = data.get_info(query.ASSOCIATED_MEMOBJECT) or data
        return whole.int_ptr, data.get_info(query.OFFSET) + array.offset

    def owner_of(self, array: Any) -> "OpenCLBackend | None":
        queue = getattr(array, "queue", None)
        if not isinstance(queue, cl.CommandQueue):
            return None
        if queue not in self._others:
            if queue.device != self.queue.device:
                raise UsageError(
                    f"The array is on {queue.device.name}, not on {self.info}. Move it there."
                )
            if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
                raise UsageError("The array's queue is out of order. Use an in-order queue.")
            self._others[queue] = OpenCLBackend(self.info, queue)
        return self._others[queue]
