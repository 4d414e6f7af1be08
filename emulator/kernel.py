"""A kernel in the form in which the engine runs it."""

import ctypes
import math
import re
from collections.abc import Callable

import numpy as np

from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Flag, Layout, Space, Special
from gputool.emulator.engine.native import Native
from gputool.emulator.ptx.addresses import Globals
from gputool.emulator.ptx.code import Row, slot_of
from gputool.emulator.ptx.lowering import Lowering
from gputool.emulator.ptx.syntax import Function

MAX_BLOCK = 1024
_ALL_LANES = 2**32 - 1


class Kernel:
    def __init__(
        self,
        native: Native,
        shared_by_kernels: Globals,
        entry: Function,
        is_users: Callable[[str], bool],
        is_optimised: bool,
    ) -> None:
        lowering = Lowering(shared_by_kernels, is_users)
        starts, builder = lowering.kernel(entry), lowering.builder
        self.native, self.globals, self.is_optimised = native, shared_by_kernels, is_optimised
        # The start and the bytes of each parameter.
        self.parameters = [
            (at, one.nbytes) for at, one in zip(starts, entry.parameters, strict=True)
        ]
        self.lines, self.shared, self.frame = list(lowering.lines), builder.shared, builder.frame
        limit = re.search(r"\.(?:max|req)ntid([\d\s,]+)", entry.directives)
        self.max_block = (
            math.prod(map(int, re.findall(r"\d{1,9}", limit[1]))) if limit else MAX_BLOCK
        )
        rows = builder.code.rows
        constants, constants_end, self.slots = builder.code.allocate(self.frame.nbytes)
        self.constants = np.zeros((constants_end, 32), np.uint32)
        for one in constants:
            lanes = self.constants[one.index : one.index + 1 + one.is_wide].reshape(-1)
            lanes.view(np.uint64 if one.is_wide else np.uint32)[:] = one.value or 0
        # Each slot's poisoned lanes, and their origin. An optimiser may read undefined registers.
        self.poison = np.zeros((self.slots, 2), np.uint32)
        passed = max((start + nbytes + 3 for start, nbytes in self.parameters), default=0)
        self.poison[Special.FRAME + passed // 4 : Special.FRAME + self.frame.nbytes // 4, 0] = (
            _ALL_LANES
        )
        self.poison[constants_end:, 0] = 0 if is_optimised else _ALL_LANES
        for row in rows:
            row.flags |= (
                Flag.RESULT_IS_USED if row.handler == "atomic" and row.slots[1].is_read else 0
            )
        self.has_fences = any(row.handler == "fence" or row.flags & Flag.RELEASES for row in rows)
        self.polls = any(map(_may_poll, rows))
        # The lines that do more than jump, which an unoptimised build has for closing braces.
        self.working_lines = {row.line for row in rows if row.handler or row.slots}
        writes = (row for row in rows if row.handler in ("store", "atomic"))
        sizes = [_bytes(row) for row in writes if row.details["space"] != Space.GLOBAL]
        sizes += [
            2 for row in rows if row.handler == "move_fragment" and not row.details["variant"]
        ]
        # No write to shared memory is narrower than this.
        self.granule_bits = min([4, *sizes]).bit_length() - 1
        self._assemble(rows)

    def _assemble(self, rows: list[Row]) -> None:
        handlers = (name for row in rows for name in (row.handler, row.combine) if name)
        address = {"": 0} | self.native.addresses(handlers)
        self._slots = np.array([slot_of(one) for row in rows for one in row.slots] + [0], np.uint32)
        self.rows, at = (abi.Row * len(rows))(), self._slots.ctypes.data
        for row, target in zip(rows, self.rows, strict=True):
            target.run, target.slot, target.line = address[row.handler], at, row.line
            target.guard = row.guard.index if row.guard else Layout.ALWAYS
            at += ctypes.sizeof(ctypes.c_uint32) * len(row.slots)
            if row.flags or row.flow or row.details or row.combine:
                target.combine, target.flags, target.flow = (
                    address[row.combine],
                    row.flags,
                    row.flow,
                )
                target.offset = row.target.row if row.target else 0
                for name, value in row.details.items():
                    setattr(target, name, value)


def _bytes(row: Row) -> int:
    size, count = row.details["size"], row.details.get("count", 1)
    assert isinstance(size, int) and isinstance(count, int)
    return size * count


def _may_poll(row: Row) -> bool:
    """Whether it could be how one block waits for another."""
    is_load = row.handler == "load" and row.flags & (Flag.VOLATILE | Flag.ATOMIC)
    return bool(is_load or row.flags & Flag.RESULT_IS_USED) and row.details["space"] != Space.SHARED
