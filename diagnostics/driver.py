"""Finds out whether CUDA starts and, if not, whether another copy of libcuda would."""

from dataclasses import dataclass

from gputool.devices.cuda.libcuda import LIBCUDA, Libcuda, start_libcuda
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.supervisor import Supervisor
from gputool.diagnostics.linker import Shadowing, copies_of, same_file, trace_shadowing

# cuInit's results for a libcuda that does not fit the kernel module, or the card.
MISFITS = (803, 804)
# And for the toolkit's stub.
STUB = 34
# Only a kernel module that has a card gives these.
_FROM_A_CARD = (46, 102, *range(802, 811))
# Where WSL and some container runtimes put the host's driver.
_HOST_FOLDERS = ("/usr/lib/wsl/lib", "/usr/local/nvidia/lib64", "/usr/lib64")


@dataclass(frozen=True)
class Driver:
    libcuda: Libcuda
    # How its process ended, if it crashed or hung.
    fault: Status | None = None
    # The other copies of libcuda. They are looked for only if this one fails.
    others: tuple[str, ...] = ()
    # Set if one of those does better.
    shadowing: Shadowing | None = None

    @property
    def has_card(self) -> bool:
        return bool(self.libcuda.cards or self.libcuda.result in _FROM_A_CARD or self.shadowing)

    @property
    def is_compat(self) -> bool:
        """Whether it is from a forward-compatibility package, and not from the driver."""
        return "compat" in "/".join((self.libcuda.path or "").split("/")[-3:])


def examine_driver(child: Supervisor, limit_s: float) -> Driver:
    try:
        loaded = child.call(limit_s, start_libcuda)
    except KernelFault as fault:
        return Driver(Libcuda(problem=fault.message), fault.status)
    if loaded.starts:
        return Driver(loaded)
    copies = copies_of(LIBCUDA, _HOST_FOLDERS)
    others = tuple(file for file in copies if not (loaded.path and same_file(file, loaded.path)))
    for file in others:
        if loaded.path and _does_better(file, loaded, child, limit_s):
            return Driver(loaded, None, others, trace_shadowing({loaded.path: file}))
    return Driver(loaded, None, others)


def _does_better(file: str, loaded: Libcuda, child: Supervisor, limit_s: float) -> bool:
    # One process must not hold two drivers.
    child.stop()
    try:
        other = child.call(limit_s, start_libcuda, file)
    except KernelFault:
        return False
    # One that fits the kernel module is the right one, even if it then meets another fault.
    fits = other.result not in (None, STUB, *MISFITS)
    return other.starts or (loaded.result in MISFITS and fits)
