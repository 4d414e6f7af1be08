"""cp.async."""

from collections.abc import Callable

from gputool.emulator.engine.abi import Action, Flag, Space
from gputool.emulator.ptx.accesses import space_of
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.bulk_copies import copy_in_bulk
from gputool.emulator.ptx.code import Register
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.literals import whole_number
from gputool.emulator.ptx.mbarriers import arrive
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import Opcode


def _copy(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.need("async")
    if opcode.take("bulk"):
        copy_in_bulk(builder, opcode, operands)
    elif action := opcode.take("commit_group", "wait_group", "wait_all"):
        if action != "wait_group":
            builder.emit("commit_copies")
        if action != "commit_group":
            pending = whole_number(operands[0]) % 2**31 if operands else 0
            builder.emit("wait_for_copies", offset=pending)
    elif opcode.take("mbarrier"):
        _attach_copies(builder, opcode, operands[0])
    else:
        _start_copy(builder, opcode, operands)


def _start_copy(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    sizes = (16,) if opcode.need("ca", "cg") == "cg" else (4, 8, 16)
    opcode.need("shared", "shared::cta")
    opcode.need("global")
    has_policy = opcode.take("L2::cache_hint")
    opcode.ignore("L2::")
    target, source, total, *rest = operands[:-1] if has_policy else operands
    if (size := whole_number(total)) not in sizes:
        raise ValueError(f"it copies {' or '.join(map(str, sizes))} bytes")
    count = builder.source(rest[0] if rest else total, "u32")
    if rest and (found := builder.scope.owner(rest[0])) and found[1].type == "pred":
        skipped, count = count, Register(False)
        builder.apply(Formula("u32 d", "pred a", f"d = a ? 0 : {size};"), [count], [skipped])
    slots = [builder.whole_address(target), builder.whole_address(source), count]
    builder.emit(
        "start_copy", slots, flags=Flag.IS_COPY, action=Action.WRITES, space=Space.SHARED, size=size
    )


def _attach_copies(builder: Builder, opcode: Opcode, address: str) -> None:
    opcode.need("arrive")
    # Otherwise it first raises the count that is due, which cancels its arrival.
    count, barrier = "1" if opcode.take("noinc") else "0", builder.whole_address(address)
    builder.emit("attach_copies", [barrier, arrive(builder, barrier, space_of(opcode), count)])


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {"cp": _copy}
