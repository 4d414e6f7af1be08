"""What checking a case takes in time and memory, and whether it is within reach."""

from gputool.devices.capacity import format_bytes, storage_obstacle
from gputool.devices.checking import Method
from gputool.devices.machine import available_memory
from gputool.devices.protocol import DeviceInfo
from gputool.fleet.handles import DeviceHandle
from gputool.messages.errors import UsageError
from gputool.spec.problem import Problem

# With no timeout given, a launch gets this long plus the time its work takes on a very slow device.
BASE_LIMIT_S = 5.0
SLOWEST_WORK_PER_S = 2e7
# For sizes that the user chose, whose work may be far more than their product.
CHOSEN_SIZE_LIMIT_S = 30.0


def time_limit(problem: Problem, timeout: float | None = None, chosen: bool = False) -> float:
    automatic = BASE_LIMIT_S + problem.work / SLOWEST_WORK_PER_S
    return timeout or max(automatic, CHOSEN_SIZE_LIMIT_S * chosen)


def host_bytes(problem: Problem, device: DeviceInfo, workers: int = 1) -> int:
    """About the most that checking this problem takes of the host's memory."""
    stored = sum(array.nbytes for array in problem.arrays)
    # The reference's float64 arrays, with as much again for its temporaries and the bound.
    widened = 2 * 8 * sum(array.size for array in problem.arrays)
    shadow = device.checking.shadow_bytes * sum(array.size for array in problem.outputs)
    # A CPU device keeps its copy of each worker's arrays in the host's memory too.
    copies = 1 + workers * (2 if device.hardware == "cpu" else 1)
    return stored * copies + widened + shadow


def host_obstacle(problem: Problem, device: DeviceInfo) -> str | None:
    needed = host_bytes(problem, device)
    if needed < 2**26 or needed <= (free := available_memory()):
        return None
    return f"checking it needs {format_bytes(needed)} of memory, and {format_bytes(free)} is free"


def check_fits(problem: Problem, handle: DeviceHandle) -> None:
    has_limits = any(rule.max for rule in problem.spec.sizes.values())
    if has_limits and handle.device.checking.method is Method.OBSERVATION:
        # Its outermost blocks can still be run.
        return
    obstacle = storage_obstacle(problem.arrays, handle.device)
    if obstacle := obstacle or (host_obstacle(problem, handle.device) if handle.is_local else None):
        raise UsageError(f"{problem} will not fit in memory: {obstacle}. Choose smaller `sizes=`.")
