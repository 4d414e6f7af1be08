"""Puts the emulator in the place of Numba's driver. Its compiler and its arrays stay its own."""

import contextlib
import ctypes
import importlib
from types import ModuleType
from typing import Any

from gputool.devices.numba.compiler import without_a_driver
from gputool.hosting.python.arrays import card
from gputool.hosting.python.arrays.lacking import refuse
from gputool.hosting.python.numba import device

VERSION = (12, 4)
# These last as long as the process.
_PATCHES = contextlib.ExitStack()


def _function_of(compiled: Any) -> Any:
    from gputool.hosting.python.numba.launching import function_of

    return function_of(compiled)


def _launch(
    compiled: Any, args: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
) -> None:
    _function_of(compiled).launch(args, griddim, blockdim, stream, sharedmem)


def _bind(compiled: Any) -> None:
    """It is built for the emulator only once something asks for it."""
    compiled.library.get_cufunc = lambda: _function_of(compiled)


class _NoDriver:
    is_available, initialization_error = True, None

    def get_version(self) -> tuple[int, int]:
        return VERSION

    def get_device_count(self) -> int:
        return 1

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *_: refuse(f"{name}, of CUDA's driver")


def _replace_the_driver(cuda: Any) -> None:
    driver, devices, runtime = device.driver_module(), cuda.cudadrv.devices, device.Runtime()
    devices._runtime, driver.driver = runtime, _NoDriver()
    devices.gpus = cuda.api.gpus = cuda.gpus = runtime.gpus
    for name in ("host_to_device", "device_to_host", "device_to_device", "device_memset"):
        setattr(driver, name, getattr(device, name))
    driver.get_devptr_for_active_ctx = ctypes.c_void_p
    driver._to_core_stream = lambda stream: stream
    driver.MemoryPointer.memset = lambda self, byte, count=None, stream=0: device.device_memset(
        self, byte, self.size if count is None else count
    )
    cuda.event = cuda.api.event = lambda timing=True: device.Event()
    cuda.event_elapsed_time = device.Event.milliseconds_until
    cuda.profile_start = cuda.profile_stop = lambda: None
    cuda.profiling = contextlib.nullcontext
    cuda.detect = cuda.is_supported_version = cuda.nvvm.is_available = lambda: True
    cuda.runtime.get_version = lambda: VERSION


def prepare(module: ModuleType) -> None:
    cuda: Any = module
    if cuda.config.ENABLE_CUDASIM:
        refuse("a way to check Numba's simulator, which this program turned on")
    _PATCHES.enter_context(without_a_driver(card.architecture()))
    _replace_the_driver(cuda)
    compiled = importlib.import_module("numba.cuda.dispatcher")._Kernel
    compiled.launch, compiled.bind = _launch, _bind
    compiled.inspect_asm = lambda self, cc=None: _function_of(self).ptx()
    for name in ("inspect_sass", "inspect_sass_cfg"):
        setattr(compiled, name, lambda self: refuse("SASS"))
    for name in ("compile", "compile_ptx", "compile_all"):
        for form in (name, f"{name}_for_current_device"):
            setattr(cuda, form, lambda *_, form=form, **__: refuse(f"numba.cuda.{form}"))
