"""Asynchronous copies, and the mbarriers that they complete on."""

from collections.abc import Callable

from gputool.emulator.engine.abi import Action, Flag, Space
from gputool.emulator.ptx.accesses import order_of, space_of, update
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.code import Register
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.literals import whole_number
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import Opcode


def _whole_address(builder: Builder, text: str) -> Register:
    return builder.register(builder.displaced(*builder.address(text)), "u64")


def _copy(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.need("async")
    if action := opcode.take("commit_group", "wait_group", "wait_all"):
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
    slots = [_whole_address(builder, target), _whole_address(builder, source), count]
    builder.emit("start_copy", slots, action=Action.WRITES, space=Space.SHARED, size=size)


def _attach_copies(builder: Builder, opcode: Opcode, address: str) -> None:
    opcode.need("arrive")
    # Otherwise it first raises the count that is due, which cancels its arrival.
    count = "1" if opcode.take("noinc") else "0"
    state = Register(True)
    _arrive(builder, state, address, count, space_of(opcode), drops=False)
    builder.emit("attach_copies", [_whole_address(builder, address), state])


def _arrive(
    builder: Builder, state: Register, address: str, count: str, space: Space, drops: bool
) -> None:
    formula = Formula("u64 d", "u64 a, u32 b", f"d = arrived(a, b, {int(drops)});")
    update(builder, formula, address, state, [builder.source(count, "u32")], space, Flag.RELEASES)


def _initialise(builder: Builder, operands: Operands, space: Space) -> None:
    (base, offset), state = builder.address(operands[0]), Register(True)
    start = Formula("u64 d", "u32 a", "d = a | (u64)a << 20;")
    builder.apply(start, [state], [builder.source(operands[1], "u32")])
    slots = [builder.register(base, "u64"), state]
    builder.emit("store", slots, action=Action.WRITES, offset=offset, space=space, size=8, count=1)


def _test_wait(builder: Builder, opcode: Opcode, operands: Operands, space: Space) -> None:
    address, state = _whole_address(builder, operands[1]), Register(True)
    flags, is_over = Flag.ATOMIC | Flag.ACQUIRES, builder.target(operands[0])
    builder.emit(
        "load",
        [address, state],
        [state],
        flags=flags,
        action=Action.READS,
        space=space,
        size=8,
        count=1,
    )
    phase = "b & 1" if opcode.take("parity") else "b >> 63"
    test = Formula("pred d", "u64 a, u64 b", f"d = a >> 63 != ({phase});")
    builder.apply(test, [is_over], [state, builder.source(operands[2], "u64")])
    builder.emit("complete_copies", [address, state, is_over])


def _mbarrier(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    """It is a word of shared memory, which atomics keep. handlers.h has its layout."""
    opcode.type("b64")
    space = space_of(opcode)
    order_of(opcode)
    action = opcode.need("init", "inval", "arrive", "arrive_drop", "test_wait")
    if action.startswith("arrive"):
        opcode.take("noComplete")
        state, address, count, *_ = *operands, "1"
        _arrive(builder, builder.target(state), address, count, space, action == "arrive_drop")
    elif action == "init":
        _initialise(builder, operands, space)
    elif action == "test_wait":
        _test_wait(builder, opcode, operands, space)


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {
    "cp": _copy,
    "mbarrier": _mbarrier,
}
