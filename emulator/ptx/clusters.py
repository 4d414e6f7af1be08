"""Clusters of blocks, and the wait for an earlier launch."""

from collections.abc import Callable

from gputool.emulator.engine.abi import Flag, Flow
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.code import Label
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import Opcode


def meet_in_cluster(builder: Builder, opcode: Opcode) -> None:
    """barrier.cluster. Its wait is a loop that polls, as an mbarrier's is."""
    opcode.take("aligned")
    if opcode.need("arrive", "wait") == "arrive":
        is_relaxed = opcode.take("release", "relaxed") == "relaxed"
        builder.emit("arrive_in_cluster", flags=0 if is_relaxed else Flag.RELEASES)
        return
    opcode.take("acquire")
    guard, builder.guard, builder.is_negated = (builder.guard, builder.is_negated), None, False
    has_opened = builder.copy_of(1, "b32")
    builder.code.place(again := Label())
    builder.guard, builder.is_negated = guard
    builder.emit("test_cluster_barrier", [has_opened])
    builder.guard, builder.is_negated = has_opened, True
    builder.emit("", flow=Flow.BRANCH, target=again)


def _map_address(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    kind = opcode.type("u32", "u64")
    opcode.take("shared::cluster")
    statement = "d = (a & ~((u64)0xff << RANK_BIT)) | MIN(b, 0xff) << RANK_BIT;"
    builder.compute(Formula(f"{kind} d", f"{kind} a, u32 b", statement), operands)


def _rank_of_address(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.type("u32", "u64")
    opcode.take("shared::cluster")
    builder.compute(Formula("u32 d", "u32 a", "d = a >> RANK_BIT;"), operands)


def _control_dependents(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    """A dependent launch is taken to start at once, whenever it is let."""
    action = opcode.need("wait", "launch_dependents")
    builder.emit("wait_for_dependencies" if action == "wait" else action)


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {
    "mapa": _map_address,
    "getctarank": _rank_of_address,
    "griddepcontrol": _control_dependents,
}
