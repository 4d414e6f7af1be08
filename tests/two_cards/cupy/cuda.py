"""The cards. In the folder $TWO_CARDS, `opened` lists each context that any process made,
`cooperative` each such launch, and a file `exclusive-N` puts card N in exclusive mode.
"""

import contextlib
import dataclasses
import fcntl
import functools
import os
import pickle
import sys
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from gputool.devices.compilers import nvidia
from gputool.devices.compilers.signatures import SIZE_OF, name_expressions
from gputool.devices.emulated.builds import Build, build_cuda, new_context, toolchain
from gputool.devices.emulated.findings import first_faults
from gputool.devices.numba import compiler as numba_compiler
from gputool.devices.numba import kernels as numba_kernels
from gputool.devices.resources import Binary, Resources
from gputool.devices.status import Status
from gputool.devices.triton import resources as triton_resources
from gputool.devices.triton.compiler import Compiler, Target
from gputool.devices.worker.child import last_deadline
from gputool.emulator.architectures import DEFAULT_ARCHITECTURE as ARCHITECTURE
from gputool.emulator.cuda import clang
from gputool.emulator.report import Report
from gputool.hosting.python.cupy.memory import OutOfMemoryError
from gputool.hosting.python.cupy.streams import CUDARuntimeError
from gputool.spec.plan import Launch, Program

FOLDER, REGISTERS = Path(os.environ["TWO_CARDS"]), 40
UNITS, RESIDENT_BLOCKS = 4, 2


class Stream:
    """Nothing runs until it is waited for, and no stream waits for another."""

    def __init__(self, card=None, non_blocking=True):
        self.card, self.queue = card or current_card(), []

    def synchronize(self):
        while self.queue:
            self.queue.pop(0)()

    def __enter__(self):
        self._before, self.card.stream = self.card.stream, self
        return self

    def __exit__(self, *_):
        self.card.stream = self._before


class Card:
    def __init__(self, index):
        if (mode := FOLDER / f"exclusive-{index}").exists():
            try:
                fcntl.flock(held := mode.open(), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                problem = "CUDA-capable device(s) is/are busy or unavailable"
                raise CUDARuntimeError(f"cudaErrorDevicesUnavailable: {problem}") from None
            self._held = held
        with (FOLDER / "opened").open("a") as log:
            log.write(f"{index}\n")
        self.index, self.context = index, new_context()
        self.stream = self.null = Stream(self)
        self.allocated = weakref.WeakSet()


_cards, _thread = {}, threading.local()


def _set_device(index):
    """As from CUDA 12, it opens the card's context."""
    _thread.card = _cards[index] = _cards.get(index) or Card(index)


def current_card():
    if not hasattr(_thread, "card"):
        _set_device(0)
    return _thread.card


def card_of(*things):
    for index in {getattr(thing, "mem", thing).device_id for thing in things}:
        if index != current_card().index:
            raise CUDARuntimeError(f"card {index} was used while {_thread.card.index} was current")
    return current_card()


def enqueue(work, *things):
    card_of(*things).stream.queue.append(work)


def get_current_stream():
    return current_card().stream


Stream.null = SimpleNamespace(synchronize=lambda: current_card().null.synchronize())


class Event:
    def record(self):
        self._stream = get_current_stream()
        enqueue(lambda: setattr(self, "time", time.perf_counter()))

    def synchronize(self):
        self._stream.synchronize()


def get_elapsed_time(start, end):
    return (end.time - start.time) * 1e3


class Memory:
    def __init__(self, nbytes):
        self.device_id, self.context = current_card().index, current_card().context
        self.ptr = self.context.allocate(nbytes)
        # A card's new memory holds something, and no card minds if that is read.
        self.context.fill(self.ptr, 0, nbytes)
        current_card().allocated.add(self)

    def __del__(self):
        self.context.free(self.ptr)


def UnownedMemory(address, nbytes, owner, device_id):
    return SimpleNamespace(ptr=address, device_id=device_id, context=_cards[device_id].context)


def _host_bytes(address, count):
    return np.ctypeslib.as_array((np.ctypeslib.ctypes.c_uint8 * count).from_address(address))


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.offset, self.ptr = mem, offset, mem.ptr + offset
        allocation, start = mem.context.memory.find(self.ptr, 0)
        self.bytes = allocation.data[start:]

    def copy_from_host(self, address, count):
        card_of(self).null.synchronize()
        self.mem.context.copy_to_device(self.ptr, _host_bytes(address, count))

    def copy_to_host(self, address, count):
        card_of(self).null.synchronize()
        _host_bytes(address, count)[:] = self.mem.context.copy_to_host(self.ptr, count)

    def copy_from_device_async(self, source, count):
        enqueue(lambda: self.mem.context.copy(self.ptr, source.ptr, count), self, source)

    def memset_async(self, byte, count):
        enqueue(lambda: self.mem.context.fill(self.ptr, byte, count), self)


class MemoryPool:
    total_bytes = free_bytes = free_all_blocks = int

    def malloc(self, nbytes):
        return MemoryPointer(Memory(nbytes), 0)


def _build(program, architecture):
    """Stands in for NVRTC, whose output the emulator does not take."""
    syncing = build_cuda(new_context(), program).syncing
    names = {name: name for name in name_expressions(program)}
    taken = dict.fromkeys(names, Resources(REGISTERS, 0, 0))
    return Binary(pickle.dumps(program), names, taken, syncing=syncing)


def _compile_triton(compiler, specialisation, options, original=Compiler.compile):
    """Its PTX stands in for the cubin."""
    compiler._target = Target(80, is_emulated=True)
    compiled = original(compiler, specialisation, options)
    return dataclasses.replace(compiled, cubin=pickle.dumps((compiled.name, compiled.ptx)))


def _import_numba(original=numba_kernels.import_numba):
    """Its compiler gets no NVVM here either."""
    numba = original()
    _numba_patches.enter_context(numba_compiler.without_a_driver(ARCHITECTURE))
    return numba


def _numba_cubin(compiled):
    ir = numba_compiler.ir_of(toolchain(), ARCHITECTURE, compiled)
    ptx = clang.ptx_of(toolchain(), ARCHITECTURE, ir, True, True)
    ptx = ptx.replace(numba_compiler.symbol_of(compiled), compiled.entry_name)
    return pickle.dumps((compiled.entry_name, ptx))


_numba_patches = contextlib.ExitStack()
numba_kernels.import_numba, numba_kernels.cubin_of = functools.cache(_import_numba), _numba_cubin
nvidia.build_cubin, Compiler.compile = _build, _compile_triton
triton_resources.resources_of = lambda compiled, *_: Resources(REGISTERS, 0, compiled.shared_bytes)


def _passed(argument):
    return argument.data.ptr if type(argument).__module__ == "cupy" else argument.tobytes()


class Module:
    def load(self, code):
        self.device_id, self._context = current_card().index, current_card().context
        if isinstance(loaded := pickle.loads(code), Program):
            self._build = build_cuda(self._context, loaded)
        else:
            name, ptx = loaded
            module = self._context.load(ptx, True)
            kernels = {name: module.kernel(name)}
            self._build = Build(Program("triton", "", ()), module, kernels, runs_tiles=True)

    def get_global_var(self, name):
        symbol = self._build.symbols[name.removeprefix("&").removeprefix(SIZE_OF)]
        if SIZE_OF not in name:
            return self._build.module.address_of(symbol)
        address, size = self._context.allocate(8), self._build.module.variable(symbol).data.size
        self._context.copy_to_device(address, np.array([size], np.uint64).view(np.uint8))
        return address

    def _run(self, launch, arguments):
        order, report = self._build.order_for(launch, list(map(_passed, arguments))), Report()
        self._context.launch(order, report, last_deadline())
        sys.stdout.write(report.printed)
        if fault := first_faults(report.findings):
            name = "LaunchTimeout" if fault.status is Status.HUNG else "IllegalAddress"
            raise CUDARuntimeError(f"cudaError{name}: {fault}")

    def get_function(self, name):
        def function(grid, block, passed, shared_mem, enable_cooperative_groups):
            arrays = [one.data for one in passed if type(one).__module__ == "cupy"]
            if self._build.program.language != "triton" and any(one.ptr % 16 for one in arrays):
                raise CUDARuntimeError("cudaErrorMisalignedAddress, were it to load a float4")
            if enable_cooperative_groups:
                with (FOLDER / "cooperative").open("a") as log:
                    log.write(f"{name}\n")
                # As CuPy does.
                grid = (min(grid[0], UNITS * RESIDENT_BLOCKS), *grid[1:])
            launch = Launch(
                name, (), block, grid, shared_mem, cooperative=enable_cooperative_groups
            )
            # CuPy passes a Python int as 8 bytes.
            arguments = [np.int64(one) if isinstance(one, int) else one for one in passed]
            # Memory is freed only after the work before it, which may reach it through a struct.
            held = list(current_card().allocated)
            enqueue(lambda held=held: self._run(launch, arguments), self, *arrays)

        function.ptr = self._build.kernels[name]
        return function


def _properties(index):
    return {
        "name": b"Double of a card",
        **{"major": 8, "minor": 0, "multiProcessorCount": UNITS, "integrated": 0},
        **{"totalGlobalMem": 2**28, "l2CacheSize": 2**20, "maxThreadsPerBlock": 1024},
        **{"sharedMemPerBlockOptin": ARCHITECTURE.block_shared_bytes},
        **{"maxThreadsDim": ARCHITECTURE.max_block, "maxGridSize": ARCHITECTURE.max_grid},
        **{"pciDomainID": 0, "pciBusID": 16 + index, "pciDeviceID": 0},
    }


runtime = SimpleNamespace(
    is_hip=False,
    CUDARuntimeError=CUDARuntimeError,
    getDeviceCount=lambda: 2,
    getDeviceProperties=_properties,
    driverGetVersion=lambda: 13000,
    runtimeGetVersion=lambda: 13000,
    getDevice=lambda: _thread.card.index if hasattr(_thread, "card") else 0,
    setDevice=_set_device,
    memGetInfo=current_card,
)
driver = SimpleNamespace(
    CUDADriverError=CUDARuntimeError,
    ctxGetCurrent=lambda: hasattr(_thread, "card"),
    funcGetAttribute=lambda key, kernel: kernel.shared.static_bytes if key else kernel.max_block,
    occupancyMaxActiveBlocksPerMultiprocessor=lambda *_: RESIDENT_BLOCKS,
    funcSetAttribute=lambda *_: None,
)
memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)
