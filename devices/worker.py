"""The parent's handle on a worker that has one device open."""

import contextlib
import itertools
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Concatenate, ParamSpec, Self, TypeVar

from gputool.devices.arena import Arena, Region
from gputool.devices.limits import check_plan
from gputool.devices.machine import pocl_pinning
from gputool.devices.protocol import DeviceInfo, KernelFault
from gputool.devices.session import HOUSEKEEPING_S, Session, in_session, open_session
from gputool.devices.supervisor import Supervisor
from gputool.spec.errors import DeviceError
from gputool.spec.plan import Plan

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def worker_environment(backend: str) -> dict[str, str]:
    if backend == "cpu":
        return {}
    return {
        # Idle BLAS threads spin, and would take cores from a CPU device.
        "OPENBLAS_NUM_THREADS": "1",
        # pyopencl's database of argument wrappers costs more than it saves, and needs a home.
        "PYOPENCL_NO_CACHE": "1",
        # CuPy's matmul is a baseline for full float32.
        "CUPY_TF32": "0",
        "NVIDIA_TF32_OVERRIDE": "0",
        **pocl_pinning(),
    }


class Worker:
    def __init__(self, device: DeviceInfo, wrapper: Sequence[str] = ()) -> None:
        self.device = device
        self.arena = Arena()
        inherited = [self.arena.handle] if isinstance(self.arena.handle, int) else []
        environment = {**worker_environment(device.backend), **device.environment}
        self.process = Supervisor(environment, wrapper, inherited)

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
        self.start()
        try:
            result: Result = self.process.call(HOUSEKEEPING_S, in_session, function, *arguments)
        except KernelFault as fault:
            # A runtime's errors can be sticky, so only a fresh process is known to be sound.
            if fault.status not in ("invalid", "build_failed"):
                self.process.stop()
            raise
        return result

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
