"""The worker's side: it keeps a device open, builds, launches and times. It judges nothing."""

import functools
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gputool.devices.abilities import Observer
from gputool.devices.executable import Binding, Executable, Step, run_steps
from gputool.devices.observations import Observation
from gputool.devices.protocol import Buffer, DeviceInfo, open_backend
from gputool.devices.resources import Resources
from gputool.devices.runtimes import RUNTIMES, Runtime
from gputool.devices.sparse import sparse_zeros
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.arena import Region, attach
from gputool.devices.worker.child import announce, clear_log, flush_log
from gputool.messages.errors import GputoolError, InternalError
from gputool.spec.plan import Bytes, Plan, Program

# For building and for transfers. Only launches come under the user's time limit.
HOUSEKEEPING_S = 120.0
# Added to the limit of a first launch, where a driver may compile in it without saying so.
HIDDEN_COMPILE_S = 60.0
PROGRAMS_KEPT = 64


class Session:
    def __init__(self, device: DeviceInfo, arena_handle: int | str, housekeeping_s: float) -> None:
        self.backend = open_backend(device)
        self._housekeeping_s = housekeeping_s
        # Each kernel and block that has had a first launch in which a driver may have compiled.
        self._compiled: set[object] = set()
        self._arena_handle = arena_handle
        self._memory: Bytes = np.empty(0, np.uint8)
        # Each array with its guards, and the part of that which the kernel is given.
        self._allocations: dict[str, tuple[tuple[int, int], Buffer]] = {}
        self._windows: dict[str, Buffer] = {}
        self._originals: dict[str, Buffer] = {}
        # Buffers that a caller holds on to between calls.
        self.kept: dict[object, Buffer] = {}
        self.executable = functools.lru_cache(PROGRAMS_KEPT)(self._build)

    def _build(self, program: Program) -> Executable:
        announce(self._housekeeping_s, "build")
        return Executable(self.backend, program)

    def build(self, program: Program) -> None:
        self.executable(program)

    def resources(self, plan: Plan) -> Resources | None:
        announce(self._housekeeping_s, "build")
        return self.executable(plan.program).resources(plan)

    def _reserve(self, name: str, nbytes: int, guard: int) -> Buffer:
        if name not in self._allocations or self._allocations[name][0] != (nbytes, guard):
            self._windows.pop(name, None)
            self._allocations.pop(name, None)
            whole = self.backend.allocate(nbytes + 2 * guard)
            self._allocations[name] = ((nbytes, guard), whole)
            self._windows[name] = self.backend.window(whole, guard, nbytes) if guard else whole
        return self._allocations[name][1]

    def shared_memory(self, arena_bytes: int) -> Bytes:
        if arena_bytes != self._memory.size:
            self._memory = attach(self._arena_handle, arena_bytes)
        return self._memory

    def upload(self, regions: Sequence[Region], arena_bytes: int) -> None:
        self.shared_memory(arena_bytes)
        self._originals.clear()
        for name in set(self._allocations) - {region.array.name for region in regions}:
            del self._windows[name], self._allocations[name]
        for region in regions:
            whole = self._reserve(region.array.name, region.array.nbytes, region.guard)
            self.backend.upload(whole, region.whole(self._memory))

    def run(self, plan: Plan, regions: Sequence[Region], arena_bytes: int, limit_s: float) -> float:
        """Runs the plan on what is in the arena, and puts all of it back. Returns milliseconds."""
        executable = self.executable(plan.program)
        compiled = -1
        # A run in which the driver may have compiled says nothing about the kernel's time.
        while compiled < len(self._compiled):
            compiled = len(self._compiled)
            self.upload(regions, arena_bytes)
            steps, drains = self._bind(executable, plan, self._windows)
            clear_log()
            elapsed, returned = self._launch_with_care(executable, plan, steps, limit_s)
            announce(self._housekeeping_s, "transfer")
        flush_log()
        executable.deliver(plan, self._windows, returned, drains)
        for region in regions:
            whole = self._allocations[region.array.name][1]
            self.backend.download(whole, region.whole(self._memory))
        return elapsed

    def run_sparsely(self, plan: Plan, fills: Mapping[str, int], limit_s: float) -> None:
        """For an observer, whose memory is the host's. Arrays hold zeros, or else their fill."""
        executable, buffers = self.executable(plan.program), {}
        for array in plan.arrays:
            buffers[array.name] = memory = sparse_zeros(array.nbytes)
            if array.name in fills:
                memory.view(array.dtype).fill(fills[array.name])
            elif array.initial and any(array.initial):
                memory[:] = array.initial_bytes
        steps = self._bind(executable, plan, buffers).steps
        self._launch_with_care(executable, plan, steps, limit_s)

    def _bind(self, executable: Executable, plan: Plan, buffers: Mapping[str, Buffer]) -> Binding:
        # Triton builds once it has seen the arguments.
        announce(self._housekeeping_s, "build")
        return executable.bind(plan, buffers)

    def _launch_with_care(
        self, executable: Executable, plan: Plan, steps: list[Step], limit_s: float
    ) -> tuple[float, Any]:
        """One launch at a time, with the clock stopped while a driver compiles."""
        elapsed, returned, is_function = 0.0, None, plan.program.is_function
        for launch, step in zip(plan.launches, steps, strict=True):
            if is_function:
                announce(limit_s, "launch")
            elif step is not steps[0]:
                # For the first, `_bind` has done this.
                announce(self._housekeeping_s, "build")
            start = time.perf_counter()
            returned = step()
            if not is_function:
                kernel, allowance = (executable, launch.build, launch.entry, launch.block), 0.0
                if not self.backend.wait_for_start() and kernel not in self._compiled:
                    self._compiled.add(kernel)
                    allowance = min(HIDDEN_COMPILE_S, self._housekeeping_s)
                announce(limit_s + allowance, "launch")
                start = time.perf_counter()
            self.backend.finish()
            elapsed += time.perf_counter() - start
        return elapsed * 1e3, returned

    def observation(self, keeps_variables: bool) -> Observation | None:
        """It ends the run that was observed."""
        if not isinstance(self.backend, Observer):
            return None
        self.backend.unwatch()
        return self.backend.observation(keeps_variables)

    def stopwatch(self, plan: Plan, limit_s: float, warm: bool) -> Callable[[], float]:
        """A function that times one run on the uploaded arrays, in milliseconds."""
        executable = self.executable(plan.program)
        changed = [array for array in plan.arrays if array.role == "inout"]
        for array in plan.arrays:
            if array.role == "scratch":
                self.backend.upload(self._reserve(array.name, array.nbytes, 0), array.initial_bytes)
            elif array in changed and array.name not in self._originals:
                original = self._originals[array.name] = self.backend.allocate(array.nbytes)
                self.backend.copy(original, self._windows[array.name], array.nbytes)
        steps = self._bind(executable, plan, self._windows).steps
        if warm:
            self._launch_with_care(executable, plan, steps, limit_s)
        work = functools.partial(run_steps, steps)

        def time_once() -> float:
            announce(limit_s * len(plan.launches) + 1, "launch")
            for array in changed:
                self.backend.copy(
                    self._windows[array.name], self._originals[array.name], array.nbytes
                )
            return self.backend.time(work)

        return time_once


_session: Session | None = None


def open_session(
    runtime: Runtime, device: DeviceInfo, arena_handle: int | str, housekeeping_s: float
) -> None:
    global _session
    # The parent may have added it to its own table while running.
    RUNTIMES[runtime.name] = runtime
    _session = Session(device, arena_handle, housekeeping_s)


def in_session(function: Callable[..., Any], *arguments: Any) -> Any:
    """Tells the runtime's errors and the machine's from gputool's own."""
    assert _session is not None
    try:
        return function(_session, *arguments)
    except GputoolError:
        raise
    except _session.backend.errors as error:
        raise KernelFault(Status.LAUNCH_FAILED, str(error)) from None
    except (MemoryError, OSError) as error:
        raise KernelFault(Status.MACHINE_FAILED, f"{type(error).__name__}: {error}") from None
    except Exception:
        raise InternalError(traceback.format_exc()) from None
