"""The parent's handle on a worker that has one device open."""

import contextlib
import itertools
import queue
import re
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from gputool.devices.arena import Arena, Region
from gputool.devices.canary import run_canary
from gputool.devices.folders import pocl_cache_elsewhere
from gputool.devices.limits import check_plan
from gputool.devices.machine import pocl_pinning
from gputool.devices.protocol import DeviceInfo, KernelFault, MachineFault, SignatureMismatch
from gputool.devices.session import HOUSEKEEPING_S, Session, in_session, open_session
from gputool.devices.supervisor import Died, Supervisor
from gputool.spec.errors import DeviceError
from gputool.spec.plan import Plan

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def driver_environment(backend: str) -> dict[str, str]:
    """What a driver needs in any process."""
    if backend != "opencl":
        return {}
    # pyopencl's database of argument wrappers costs more than it saves, and needs a home.
    return {"PYOPENCL_NO_CACHE": "1", **pocl_pinning(), **pocl_cache_elsewhere()}


def worker_environment(backend: str) -> dict[str, str]:
    if backend == "cpu":
        return {}
    return {
        # Idle BLAS threads spin, and would take cores from a CPU device.
        "OPENBLAS_NUM_THREADS": "1",
        # CuPy's matmul is a baseline for full float32.
        "CUPY_TF32": "0",
        "NVIDIA_TF32_OVERRIDE": "0",
        **driver_environment(backend),
    }


def _may_be_the_machine(fault: KernelFault) -> bool:
    """All but what plainly points at the kernel: a stray access, a hang, a line of its source."""
    if isinstance(fault, Died):
        return fault.code != -signal.SIGSEGV
    if isinstance(fault, MachineFault | SignatureMismatch):
        return False
    return fault.status == "build_failed" and not re.search(r"\.\w+[:(]\d+", fault.message)


class Worker:
    def __init__(self, device: DeviceInfo, wrapper: Sequence[str] = ()) -> None:
        self.device = device
        self.arena = Arena()
        environment = {**worker_environment(device.backend), **device.environment}
        self.process = Supervisor(environment, wrapper, self.arena.inherited)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.close()
        self.arena.close()

    def start(self) -> None:
        if not self.process.running:
            try:
                self.process.call(HOUSEKEEPING_S, open_session, self.device, self.arena.handle)
            except KernelFault as fault:
                self.process.stop()
                raise DeviceError(f"{self.device} could not be opened: {fault}") from None

    def call(
        self,
        function: Callable[Concatenate[Session, Arguments], Result],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Result:
        """Calls `function` in the worker, with its session as the first argument."""
        try:
            result: Result = self._call(function, *arguments)
        except KernelFault as fault:
            if _may_be_the_machine(fault):
                self._check_health()
            raise
        return result

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.start()
        try:
            return self.process.call(HOUSEKEEPING_S, in_session, function, *arguments)
        except KernelFault as fault:
            # A runtime's errors can be sticky, so only a fresh process is known to be sound.
            if fault.status not in ("invalid", "build_failed"):
                self.process.stop()
            raise

    def _check_health(self) -> None:
        """A lost linker or a full disk fails every kernel, and must not be blamed on this one."""
        self.process.stop()
        with Worker(self.device) as fresh:

            def run(plan: Plan, regions: Sequence[Region]) -> None:
                fresh._call(Session.run, plan, regions, fresh.arena.memory.size, HOUSEKEEPING_S)

            try:
                run_canary(self.device, fresh.arena, run, salt=time.time_ns())
            except KernelFault as fault:
                problem = f"{self.device} can no longer run even a small test kernel: {fault}"
                raise DeviceError(f"{problem}\n`gputool detect` may say why") from None

    def run(self, plan: Plan, regions: Sequence[Region], limit_s: float) -> float:
        check_plan(plan, self.device)
        return self.call(Session.run, plan, regions, self.arena.memory.size, limit_s)

    def upload(self, regions: Sequence[Region]) -> None:
        self.call(Session.upload, regions, self.arena.memory.size)


class WorkerPool:
    """Several workers on one device, for building and checking side by side."""

    def __init__(self, device: DeviceInfo, size: int, wrapper: Sequence[str] = ()) -> None:
        self.device = device
        self._stack = contextlib.ExitStack()
        self.workers = [self._stack.enter_context(Worker(device, wrapper)) for _ in range(size)]
        self._threads = ThreadPoolExecutor(size)

    def __enter__(self) -> Self:
        try:
            opened = list(self._threads.map(_can_start, self.workers))
            # A GPU in exclusive mode admits one process. If none opened, the first says why.
            self.workers = list(itertools.compress(self.workers, opened)) or self.workers[:1]
            self.workers[0].start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.process.close()
        self._threads.shutdown(cancel_futures=True)
        self._stack.close()

    def map(
        self, function: Callable[[Worker, Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Results come in the order of `items`."""
        idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self.workers:
            idle.put(worker)

        def on_an_idle_worker(item: Item) -> Result:
            worker = idle.get()
            try:
                return function(worker, item)
            finally:
                idle.put(worker)

        return self._threads.map(on_an_idle_worker, items)


def _can_start(worker: Worker) -> bool:
    with contextlib.suppress(DeviceError):
        worker.start()
    return worker.process.running
