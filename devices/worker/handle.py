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

from gputool.devices.capacity import check_plan
from gputool.devices.checking import Method
from gputool.devices.observations import Observation
from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES, Environment, Runtime
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.arena import Arena, Region
from gputool.devices.worker.canary import run_canary
from gputool.devices.worker.forks import ONE_BLAS_THREAD
from gputool.devices.worker.session import HOUSEKEEPING_S, Session, in_session, open_session
from gputool.devices.worker.supervisor import Supervisor
from gputool.messages.errors import DeviceError
from gputool.spec.plan import Plan

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
# What loading a damaged build can lead to.
_BAD_BUILDS = (Status.CRASHED, Status.BUILD_FAILED, Status.MISMATCHED, Status.LAUNCH_FAILED)


class Worker:
    def __init__(self, device: DeviceInfo, wrapper: Sequence[str] = ()) -> None:
        self.device = device
        self._prepare(RUNTIMES[device.backend], device.environment, wrapper, HOUSEKEEPING_S)

    @classmethod
    def for_any_device(cls, runtime: Runtime, environment: Environment, limit_s: float) -> Self:
        """One that is started before it is known which devices there are."""
        worker = cls.__new__(cls)
        worker._prepare(runtime, environment, (), limit_s)
        return worker

    def _prepare(
        self, runtime: Runtime, environment: Environment, wrapper: Sequence[str], limit_s: float
    ) -> None:
        self._runtime, self._limit_s = runtime, limit_s
        self.arena = Arena()
        # Idle BLAS threads spin, and would take cores from a CPU device.
        variables = {} if runtime.is_host else dict(ONE_BLAS_THREAD)
        variables |= {**runtime.environment(), **(runtime.worker_environment or {}), **environment}
        self.process = Supervisor(variables, wrapper, self.arena.inherited)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.close()
        self.arena.close()

    def _open(self) -> None:
        where = (self._runtime, self.device, self.arena.handle, self._limit_s)
        self.process.call(self._limit_s, open_session, *where)

    def start(self) -> None:
        if not self.process.running:
            try:
                self._open()
            except KernelFault as fault:
                self.process.stop()
                raise DeviceError(f"{self.device} could not be opened: {fault}") from None

    def can_start(self) -> bool:
        with contextlib.suppress(DeviceError):
            self.start()
        return self.process.running

    def try_device(self, device: DeviceInfo, salt: int) -> str | None:
        """Opens it, and returns why it cannot run a small kernel, if it cannot."""

        def run(plan: Plan, regions: Sequence[Region]) -> None:
            self._call(Session.run, plan, regions, self.arena.memory.size, self._limit_s)

        self.device = device
        try:
            self._open()
            run_canary(device, self.arena, run, salt)
        except KernelFault as fault:
            self.process.stop()
            return fault.message
        return None

    def call(
        self,
        function: Callable[Concatenate[Session, Arguments], Result],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Result:
        """Calls `function` in the worker, with its session as the first argument."""
        self.start()
        try:
            result: Result = self._call(function, *arguments)
        except KernelFault as fault:
            if _may_be_the_machine(fault):
                self._check_health()
            raise
        return result

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        start = time.monotonic()
        try:
            return self._call_once(function, *arguments)
        except KernelFault as fault:
            mend_cache = self._runtime.mend_cache
            # Other calls rely on what earlier ones left in the worker.
            can_repeat = function in (Session.build, Session.run) and fault.status in _BAD_BUILDS
            if not (can_repeat and mend_cache and mend_cache(start)):
                raise
        self.process.stop()
        self._open()
        return self._call_once(function, *arguments)

    def _call_once(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self.process.call(self._limit_s, in_session, function, *arguments)
        except KernelFault as fault:
            # A runtime's errors can be sticky, so only a fresh process is known to be sound.
            is_the_kernels = fault.status is not Status.MACHINE_FAILED
            is_contained = self.device.checking.contains_faults and is_the_kernels
            if not is_contained and fault.status.trial_status not in ("invalid", "build_failed"):
                self.process.stop()
            raise

    def _check_health(self) -> None:
        """A lost linker or a full disk fails every kernel, and must not be blamed on this one."""
        self.process.stop()
        with Worker(self.device) as fresh:
            if reason := fresh.try_device(self.device, salt=time.time_ns()):
                problem = f"{self.device} can no longer run even a small test kernel: {reason}"
                raise DeviceError(f"{problem}\n`gputool detect` may say why")

    def run(self, plan: Plan, regions: Sequence[Region], limit_s: float) -> float:
        check_plan(plan, self.device)
        return self.call(Session.run, plan, regions, self.arena.memory.size, limit_s)

    def observation(self, keeps_variables: bool) -> Observation | None:
        """What a back end that checks accesses saw of the last run."""
        if self.device.checking.method is not Method.OBSERVATION or not self.process.running:
            return None
        return self.call(Session.observation, keeps_variables)

    def upload(self, regions: Sequence[Region]) -> None:
        self.call(Session.upload, regions, self.arena.memory.size)


def _may_be_the_machine(fault: KernelFault) -> bool:
    """All but what plainly points at the kernel: a stray access, a hang, a line of its source."""
    if fault.status is Status.BUILD_FAILED:
        return not re.search(r"\.\w+[:(]\d+", fault.message)
    return fault.exit_status not in (None, -signal.SIGSEGV)


class WorkerPool:
    """Several workers on one device, for building and checking side by side."""

    def __init__(self, device: DeviceInfo, size: int, wrapper: Sequence[str] = ()) -> None:
        self.device = device
        self._stack = contextlib.ExitStack()
        self.workers = [self._stack.enter_context(Worker(device, wrapper)) for _ in range(size)]
        self._threads = ThreadPoolExecutor(size)

    def __enter__(self) -> Self:
        try:
            opened = list(self._threads.map(Worker.can_start, self.workers))
            # A GPU in exclusive mode admits one process. If none opened, the first says why.
            self.workers = list(itertools.compress(self.workers, opened)) or self.workers[:1]
            self.workers[0].start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self._threads.shutdown(cancel_futures=True)
        self._stack.close()

    def cancel(self) -> None:
        """May be called from another thread. The workers' calls raise Cancelled from then on."""
        for worker in self.workers:
            worker.process.close()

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
