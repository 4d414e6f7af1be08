"""A Triton driver over the emulator. Triton's own specialising, hooks and cache stay in use."""

import functools
import importlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from gputool.devices.triton.compiler import emulated_ptx_version
from gputool.devices.triton.kernels import NEEDS_ANOTHER_CARD
from gputool.emulator.architectures import DEFAULT_ARCHITECTURE, WARP_SIZE, Architecture
from gputool.emulator.toolchain import digest
from gputool.hosting.python.outbox import OUTBOX, settings
from gputool.hosting.python.triton import autotuning
from gputool.hosting.python.triton.launcher import Binary, Launcher
from gputool.hosting.server.calls.devices import properties_of
from gputool.hosting.server.calls.launches import REGISTERS
from gputool.spec.languages.triton.versions import OLDEST, TESTED, release_of


class _Utilities:
    def __init__(self, architecture: Architecture) -> None:
        self._card = properties_of(architecture)

    def get_device_properties(self, device: Any) -> dict[str, int]:
        card = self._card
        return {
            "max_shared_mem": card["sharedMemPerBlockOptin"],
            "max_num_regs": card["regsPerBlock"],
            "multiprocessor_count": card["multiProcessorCount"],
            "warpSize": WARP_SIZE,
            "sm_clock_rate": card["clockRate"],
            "mem_clock_rate": card["memoryClockRate"],
            "mem_bus_width": card["memoryBusWidth"],
        }

    def load_binary(self, name: str, ptx: bytes, shared: int, device: Any) -> tuple[Any, ...]:
        binary = Binary(name, ptx.decode(), shared)
        return binary, binary, REGISTERS, 0, self._card["maxThreadsPerBlock"]

    def unload_module(self, module: Any) -> None:
        pass

    def set_printf_fifo_size(self, size: int) -> None:
        pass


def _time_once(
    fn: Callable[[], Any], *arguments: Any, quantiles: Sequence[float] | None = None, **keys: Any
) -> Any:
    """In place of `do_bench`. A hundred more runs would check nothing more."""
    started = time.perf_counter()
    fn()
    milliseconds = 1000 * (time.perf_counter() - started)
    if quantiles is not None and len(quantiles) > 1:
        return [milliseconds] * len(quantiles)
    return [milliseconds] if keys.get("return_mode") == "all" else milliseconds


def _install_driver(triton: Any, architecture: Architecture) -> None:
    """The class itself is changed, as `torch.compile` makes drivers of its own."""
    driver = importlib.import_module("triton.backends.nvidia.driver").CudaDriver

    def start(self: Any) -> None:
        self.utils, self.launcher_cls = _Utilities(architecture), Launcher
        self.get_device_capability = lambda device=None: divmod(architecture.capability, 10)
        self.get_current_device = lambda: 0
        self.get_current_stream = self.set_current_device = lambda device=None: 0

    driver.__init__, driver.is_active = start, staticmethod(lambda: True)
    triton.runtime.driver.set_active(driver())


def _stop_at_ptx(backend: Any) -> None:
    parse_options = backend.parse_options

    def for_the_emulator(self: Any, given: dict[str, Any]) -> Any:
        version = emulated_ptx_version(self.target.arch)
        options = parse_options(self, given | {"ptx_version": version})
        # libdevice is NVIDIA's. Without it, its functions stay calls, which the emulator has.
        object.__setattr__(options, "extern_libs", ())
        return options

    backend.parse_options = for_the_emulator
    backend.make_cubin = lambda self, ptx, *others: ptx.encode()
    # No real run can come upon these entries, even in the same folder.
    backend.hash = lambda self: f"gputool-emulator-{self.target.arch}"


def _key_builds_by_file(jit: Any) -> None:
    """PTX names its source files, so a project that has moved must not get its old builds."""
    owner = next(base for base in jit.__mro__ if "cache_key" in vars(base))
    without_file, keyed = owner.cache_key.fget, functools.cache(digest)
    owner.cache_key = property(lambda self: keyed(without_file(self), self.fn.__code__.co_filename))


def _leave_later_cards_unchecked(owner: Any, name: str, architecture: Architecture) -> None:
    step = getattr(owner, name)

    @functools.wraps(step)
    def refusing(*arguments: Any, **keywords: Any) -> Any:
        try:
            return step(*arguments, **keywords)
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            reason = getattr(cause, "error_message", None) or str(cause)
            if NEEDS_ANOTHER_CARD.search(reason):
                OUTBOX.stop(
                    f"a Triton kernel needs a later card than {architecture.name}: {reason}"
                )
            raise

    setattr(owner, name, refusing)


def prepare(triton: Any) -> None:
    # A mere folder of that name imports too.
    if not hasattr(triton, "jit"):
        return
    if release_of(triton.__version__) < OLDEST:
        OUTBOX.stop(f"Triton is {triton.__version__}. Install Triton {TESTED}")
    architecture = settings().architecture or DEFAULT_ARCHITECTURE
    backend = importlib.import_module("triton.backends.nvidia.compiler").CUDABackend
    _stop_at_ptx(backend)
    _key_builds_by_file(triton.JITFunction)
    _leave_later_cards_unchecked(backend, "parse_options", architecture)
    _leave_later_cards_unchecked(triton.compiler.ASTSource, "make_ir", architecture)
    _install_driver(triton, architecture)
    testing: Any = importlib.import_module("triton.testing")
    testing.do_bench = testing.do_bench_cudagraph = _time_once
    autotuning.install(triton.runtime.Autotuner)
