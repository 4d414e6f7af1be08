"""mbarriers. The engine keeps their state."""

from collections.abc import Callable

from gputool.emulator.engine.abi import Flag, Space
from gputool.emulator.ptx.accesses import order_of, space_of
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.code import Register
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import Opcode

_PHASE_OF_TOKEN = Formula("u32 d", "u64 a", "d = a >> 63;")
_NEGATED = Formula("u32 d", "u32 a", "d = -a;")


def arrive(
    builder: Builder,
    address: Register,
    space: Space,
    count: str,
    nbytes: Register | None = None,
    token: Register | None = None,
    flags: int = 0,
) -> Register:
    """Returns the token. The phase is to expect `nbytes` more."""
    token = token or Register(True)
    slots = [address, builder.source(count, "u32"), nbytes or builder.code.constant(0), token]
    builder.emit("arrive_at_mbarrier", slots, [token], flags=flags, space=space)
    return token


def _arrive(builder: Builder, opcode: Opcode, operands: Operands, space: Space, flags: int) -> None:
    opcode.take("noComplete")
    token, address, number, *_ = *operands, "1"
    place, result = builder.whole_address(address), builder.target(token)
    if opcode.take("expect_tx"):
        arrive(builder, place, space, "1", builder.source(number, "u32"), result, flags)
    else:
        arrive(builder, place, space, number, None, result, flags)


def _count_bytes(builder: Builder, operands: Operands, space: Space, have_come: bool) -> None:
    address, number = operands
    nbytes = builder.source(number, "u32")
    if have_come:
        builder.apply(_NEGATED, [fewer := Register(False)], [nbytes])
        nbytes = fewer
    arrive(builder, builder.whole_address(address), space, "0", nbytes)


def _test(builder: Builder, opcode: Opcode, operands: Operands, space: Space) -> None:
    """A last operand only says how long to wait."""
    result, address, awaited = operands[:3]
    if opcode.take("parity"):
        phase = builder.source(awaited, "u32")
    else:
        builder.apply(_PHASE_OF_TOKEN, [phase := Register(False)], [builder.source(awaited, "u64")])
    slots = [builder.whole_address(address), phase, builder.target(result)]
    builder.emit("test_mbarrier", slots, slots[2:], space=space)


def _mbarrier(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.type("b64")
    space = space_of(opcode)
    order_of(opcode)
    if action := opcode.take("arrive", "arrive_drop"):
        _arrive(builder, opcode, operands, space, Flag.DROPS if action == "arrive_drop" else 0)
    elif action := opcode.take("expect_tx", "complete_tx"):
        _count_bytes(builder, operands, space, action == "complete_tx")
    elif opcode.take("test_wait", "try_wait"):
        _test(builder, opcode, operands, space)
    elif opcode.need("init", "inval") == "init":
        address, count = operands
        slots = [builder.whole_address(address), builder.source(count, "u32")]
        builder.emit("initialise_mbarrier", slots, space=space)
    else:
        builder.emit("invalidate_mbarrier", [builder.whole_address(operands[0])], space=space)


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {"mbarrier": _mbarrier}
