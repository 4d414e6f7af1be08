"""Adds the host's side to what the engine finds in a launch, and gives each finding a severity."""

import copy
import functools
import sys
from dataclasses import dataclass, replace

from gputool.devices.emulated.allowances import ALLOWABLE
from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Kind, Layout, Origin
from gputool.emulator.findings import Narrator
from gputool.emulator.launching import Launcher
from gputool.emulator.memory import WINDOW_BITS
from gputool.hosting.report import Severity
from gputool.hosting.server.heap import FIRST_DEVICE_ADDRESS, Heap
from gputool.hosting.server.kernels import Launch
from gputool.hosting.server.reporter import Account, Reporter
from gputool.hosting.server.rivals import Rivals
from gputool.hosting.server.timeline import Stream
from gputool.hosting.server.traces import Traces

_NAMES = {kind: name for name, kinds in ALLOWABLE.items() for kind in kinds}
_NAMES |= dict.fromkeys((Kind.DEADLOCK, Kind.ENDLESS_LOOP, Kind.STUCK_MBARRIER), "hang")
_NAMES |= {Kind.BARRIER_AFTER_EXIT: "divergent_barrier"}
# The address of these is one in memory.
_OF_MEMORY = (
    *(Kind.OUT_OF_BOUNDS, Kind.MISALIGNED, Kind.UNINITIALISED, Kind.RACE, Kind.STALE_READ),
    *(Kind.STREAM_RACE, Kind.NO_ACQUIRE, Kind.UNFENCED_VOLATILE, Kind.PARTLY_WRITTEN),
    *(
        Kind.HIDDEN_RACE,
        Kind.MISSING_WAIT,
        Kind.MISSING_FENCE,
        Kind.BAD_BULK_COPY,
        Kind.FRAGILE_WORK,
    ),
)
# An address below this comes from a null pointer.
NEAR_NULL = 2**20


def _is_on_chip(address: int) -> bool:
    return address >> WINDOW_BITS in (Layout.SHARED_WINDOW, Layout.LOCAL_WINDOW)


def _is_global(found: abi.Finding) -> bool:
    return bool(found.address) and not _is_on_chip(found.address)


@dataclass(frozen=True)
class KernelFindings:
    heap: Heap
    rivals: Rivals
    traces: Traces
    reporter: Reporter

    def account(self, found: abi.Finding, launch: Launch, narrator: Narrator) -> Account:
        kind, kernel = Kind(found.kind), launch.kernel
        buffer = self.heap.near(found.address) if kind in _OF_MEMORY else None
        name = ""
        if buffer:
            name = launch.parameter_at(buffer.address) or self.heap.name_of(buffer)
            narrator = replace(narrator, names={buffer.index: name})
        told = narrator.tell(found)
        account = Account(
            _NAMES.get(kind, kind.name.lower()),
            kernel.in_its_words(
                told.message.replace("by `shared_memory`", "by its launch's third parameter")
            ),
            (told.line, *told.other_lines),
            kernel.name,
        )
        if kind is Kind.OUT_OF_BOUNDS and buffer and not buffer.allocation:
            message = account.message.replace("out of bounds", "use after free", 1)
            account = replace(account, kind="use_after_free", message=message)
        elif kind is Kind.OUT_OF_BOUNDS and not buffer and not _is_on_chip(found.address):
            account = _with_cause_of_stray(account, found.address, launch)
        account = launch.in_account(account, self.reporter.stacks)
        return self.heap.with_history(account, buffer, name)

    def name_store(self, found: abi.Finding, launch: Launch, launcher: Launcher) -> int:
        """The origin that a finding's poison keeps in global memory."""
        if found.loaded_origin:
            return int(found.loaded_origin)
        store = launcher.kernel.sites[found.line_of_store].line
        if f"{store.file}:{store.number}" in launch.kernel.struct_copies:
            return Origin.UNWRITTEN
        if not (launch.kernel.is_the_users or _is_global(found)):
            return Origin.UNWRITTEN
        key = (launcher.kernel.sites[found.line].line, found.kind)
        if number := self.traces.number_of(key):
            return number
        used = copy.copy(found)
        used.is_harmful, used.line_of_use = True, found.line_of_store
        account = functools.partial(self.account, used, launch, launcher.narrator())
        if not _is_global(found):
            return self.traces.add(key, account, is_suspect=False)
        # Told now, as the allocation may have been freed by the time that the value is used.
        told, is_unwritten = account(), found.kind == Kind.UNINITIALISED
        return self.traces.add(key, lambda: told, is_suspect=is_unwritten and bool(key[0].number))

    def report(
        self, found: abi.Finding, launch: Launch, launcher: Launcher, stream: Stream
    ) -> None:
        kind = Kind(found.kind)
        severity = _severity(found, launcher.kernel.is_optimised)
        if found.is_harmful:
            self.traces.mark_told(found.stored_origin)
        # Thrust and CUB compute with the unwritten ends of their last tiles, and drop the results.
        is_of_padding = kind is Kind.UNINITIALISED and not _is_global(found)
        if is_of_padding and not launch.kernel.is_the_users:
            return
        if not severity or not self.reporter.is_new(
            severity, kind, launcher.kernel.sites[found.line].line, found.line or launch.kernel
        ):
            return
        account = self.account(found, launch, launcher.narrator())
        if kind is Kind.STREAM_RACE:
            other = (found.other_block, found.other_line, found.other_action)
            account = self.rivals.account("stream_race", account, stream, *other)
        if kind is Kind.UNINITIALISED and found.loaded_origin:
            self.traces.report_use(found.loaded_origin, account)
        else:
            self.reporter.report(severity, account)


def _severity(found: abi.Finding, is_optimised: bool) -> Severity | None:
    kind = Kind(found.kind)
    if found.is_harmful:
        return Severity.FAULT
    if kind.is_fragile or (kind is Kind.BARRIER_AFTER_EXIT and found.address):
        return Severity.WARNING
    # An optimiser reads ahead, and every warp reduction has lanes whose values are not used.
    is_usual = is_optimised or kind is Kind.ABSENT_LANE
    is_of_a_variable = kind is Kind.UNINITIALISED and found.address >> WINDOW_BITS in (
        0,
        Layout.LOCAL_WINDOW,
    )
    is_traced = found.line_of_store or found.loaded_origin
    return None if is_usual or is_of_a_variable or is_traced else Severity.NOTE


def _with_cause_of_stray(account: Account, address: int, launch: Launch) -> Account:
    if address < NEAR_NULL:
        return replace(account, message=f"{account.message}. The pointer is null")
    if address >= FIRST_DEVICE_ADDRESS:
        return account
    pointer = launch.parameter_near(address) or "The pointer"
    if "torch" in sys.modules:
        message = (
            f"{account.message}. {pointer} points into no tensor. It may be that of a temporary, "
            "such as x.contiguous(), which has been freed"
        )
        return replace(account, kind="wrong_pointer", message=message)
    message = (
        f"{account.message}. {pointer} points to the host's memory, which a kernel reaches only if "
        "it is pinned or managed. Copy it to memory from cudaMalloc"
    )
    return replace(account, kind="wrong_pointer", message=message)
