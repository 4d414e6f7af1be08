"""The cards. In the folder $TWO_CARDS, `opened` lists each context that any process made,
`cooperative` each such launch, and a file `exclusive-N` puts card N in exclusive mode.
"""

import dataclasses
import fcntl
import os
import pickle
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from gputool.devices import emulated
from gputool.devices.compilers import nvidia, triton_resources
from gputool.devices.compilers.resources import Binary, Resources
from gputool.devices.cuda_signatures import SIZE_OF, name_expressions
from gputool.devices.emulated_builds import Build, build_for, native
from gputool.devices.status import KernelFault, Status
from gputool.devices.triton_compiler import Compiler, Target
from gputool.emulator.memory import Array as Tracked
from gputool.emulator.module import Module as EmulatedModule
from gputool.spec.plan import Launch, Program

FOLDER, REGISTERS = Path(os.environ["TWO_CARDS"]), 40
UNITS, RESIDENT_BLOCKS = 4, 2
(EMULATED,) = emulated.list_devices("emu")


class CUDARuntimeError(RuntimeError):
    pass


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
        self.index = index
        self.stream = self.null = Stream(self)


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
        self.device_id, room = current_card().index, np.zeros(nbytes + 256, np.uint8)
        self.bytes = room[-room.ctypes.data % 256 :][:nbytes]


def UnownedMemory(address, nbytes, owner, device_id):
    return SimpleNamespace(bytes=address, device_id=device_id)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.offset, self.bytes = mem, offset, mem.bytes[offset:]
        self.ptr = self.bytes.ctypes.data

    def _with_host(self, address, count):
        card_of(self).null.synchronize()
        return np.ctypeslib.as_array((np.ctypeslib.ctypes.c_uint8 * count).from_address(address))

    def copy_from_host(self, address, count):
        self.bytes[:count] = self._with_host(address, count)

    def copy_to_host(self, address, count):
        self._with_host(address, count)[:] = self.bytes[:count]

    def copy_from_device_async(self, source, count):
        enqueue(lambda: np.copyto(self.bytes[:count], source.bytes[:count]), self, source)

    def memset_async(self, byte, count):
        enqueue(lambda: self.bytes[:count].fill(byte), self)


class MemoryPool:
    total_bytes = free_bytes = free_all_blocks = int

    def malloc(self, nbytes):
        return MemoryPointer(Memory(nbytes), 0)


def _build(program, architecture):
    """Stands in for NVRTC, whose output the emulator does not take."""
    syncing = build_for(program).syncing
    names = {name: name for name in name_expressions(program)}
    taken = dict.fromkeys(names, Resources(REGISTERS, 0, 0))
    return Binary(pickle.dumps(program), names, taken, syncing=syncing)


def _compile_triton(compiler, specialisation, options, original=Compiler.compile):
    """Its PTX stands in for the cubin."""
    compiler._target = Target(80, is_emulated=True)
    compiled = original(compiler, specialisation, options)
    return dataclasses.replace(compiled, cubin=pickle.dumps((compiled.name, compiled.ptx)))


nvidia.build_cubin, Compiler.compile = _build, _compile_triton
triton_resources.resources_of = lambda compiled, *_: Resources(REGISTERS, 0, compiled.shared_bytes)


class Module:
    def load(self, code):
        self.device_id, self._backend = current_card().index, emulated.open_device(EMULATED)
        if isinstance(loaded := pickle.loads(code), Program):
            self._program, self._build = loaded, build_for(loaded)
        else:
            name, ptx = loaded
            module = EmulatedModule(native(), ptx, True)
            self._program = Program("triton", "", ())
            self._build = Build(module, {name: module.kernel(name)})

    def get_global_var(self, name):
        own = self._build.symbols[name.removeprefix("&").removeprefix(SIZE_OF)]
        data = self._build.module.variable(own).data
        return np.array([data.size], np.uint64).view(np.uint8) if SIZE_OF in name else data

    def get_function(self, name):
        def run(launch, arguments):
            try:
                self._backend._enqueue(self._program, self._build, launch, arguments)
                self._backend.finish()
            except KernelFault as fault:
                name = "LaunchTimeout" if fault.status is Status.HUNG else "IllegalAddress"
                raise CUDARuntimeError(f"cudaError{name}: {fault}") from None

        def function(grid, block, passed, shared_mem, enable_cooperative_groups):
            arrays = [one.data for one in passed if type(one).__module__ == "cupy"]
            if self._program.language != "triton" and any(one.ptr % 16 for one in arrays):
                raise CUDARuntimeError("cudaErrorMisalignedAddress, were it to load a float4")
            if enable_cooperative_groups:
                with (FOLDER / "cooperative").open("a") as log:
                    log.write(f"{name}\n")
                # As CuPy does.
                grid = (min(grid[0], UNITS * RESIDENT_BLOCKS), *grid[1:])
            launch = Launch(
                name, (), block, grid, shared_mem, cooperative=enable_cooperative_groups
            )
            arguments = [
                Tracked("array", one.data.bytes)
                if type(one).__module__ == "cupy"
                else one[0]
                if isinstance(one, np.ndarray)
                else one
                for one in passed
            ]
            enqueue(lambda: run(launch, arguments), self, *arrays)

        function.ptr = self._build.kernels[name]
        return function


def _properties(index):
    return {
        "name": b"Double of a card",
        **{"major": 8, "minor": 0, "multiProcessorCount": UNITS, "integrated": 0},
        **{"totalGlobalMem": 2**28, "l2CacheSize": 2**20, "maxThreadsPerBlock": 1024},
        **{"sharedMemPerBlockOptin": EMULATED.shared_bytes},
        **{"maxThreadsDim": EMULATED.max_block, "maxGridSize": EMULATED.max_grid},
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
memory = SimpleNamespace(OutOfMemoryError=MemoryError)
