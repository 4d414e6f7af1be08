"""tcgen05: tensor memory, and the products that add to it."""

from collections.abc import Callable

from gputool.emulator.engine.abi import Element, Flag
from gputool.emulator.ptx.accesses import space_of
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.code import Register
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.matrices import registers_in, together
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import Opcode

# In the engine's order, each with the registers that one repeat of it takes.
_SHAPES = {"32x32b": 1, "16x32bx2": 1, "16x64b": 1, "16x128b": 2, "16x256b": 4}
_KINDS = {"kind::f16": Element.F16, "kind::tf32": Element.TF32}
_KINDS |= {"kind::f8f6f4": Element.E4M3, "kind::i8": Element.S8}
# This sets the bit of a sparse product, which the engine refuses as it would disabled lanes.
_WITH_DISABLED_LANES = Formula("u32 d", "u32 a, u32 b", "d = b ? a | 4 : a;")


def _in_pairs(opcode: Opcode) -> int:
    return Flag.IN_PAIRS if opcode.need("cta_group::1", "cta_group::2").endswith("2") else 0


def _allocate(builder: Builder, opcode: Opcode, operands: Operands, is_freeing: bool) -> None:
    opcode.type("b32")
    _in_pairs(opcode)
    place, columns = operands
    first = builder.source(place, "u32") if is_freeing else builder.whole_address(place)
    handler = "free_tensor_memory" if is_freeing else "allocate_tensor_memory"
    slots = [first, builder.source(columns, "u32")]
    together(builder, opcode, handler, slots, [], 0, {"space": space_of(opcode)})


def _move(builder: Builder, opcode: Opcode, operands: Operands, is_load: bool) -> None:
    opcode.type("b32")
    shape = opcode.need(*_SHAPES)
    count = _SHAPES[shape] * int(opcode.need(*(f"x{2**power}" for power in range(8)))[1:])
    if count > 128:
        raise ValueError("it moves over 128 registers")
    is_packed = bool(opcode.take("pack::16b", "unpack::16b"))
    values, address, *split = operands if is_load else (operands[-1], *operands[:-1])
    registers = registers_in(builder, values, count, "b32", is_load)
    base, offset = builder.address(address)
    slots = [builder.register(base, "u32"), builder.source(split[0] if split else "0", "u32")]
    details: dict[str, int | tuple[int, ...]] = {"count": count, "offset": offset}
    details["shape"] = (list(_SHAPES).index(shape), is_packed, 0)
    flags, results = (0, registers) if is_load else (Flag.TO_TENSOR_MEMORY, [])
    together(builder, opcode, "move_tensor_memory", [*slots, *registers], results, flags, details)


def _multiply(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    flags, kind = _in_pairs(opcode) | Flag.IS_ASYNCHRONOUS, _KINDS[opcode.need(*_KINDS)]
    opcode.ignore("collector::")
    sums, a, b, described, *rest = operands
    how = builder.source(described, "u32")
    for mask in builder.parts(rest.pop(0)) if rest[0].startswith("{") else ():
        sources = [how, builder.source(mask, "u32")]
        builder.apply(_WITH_DISABLED_LANES, [how := Register(False)], sources)
    if len(rest) != 1:
        raise opcode.unknown()
    is_a_there = a.startswith("[")
    slots = [builder.whole_address(sums)]
    slots += [builder.whole_address(a) if is_a_there else builder.source(a, "u64")]
    slots += [builder.source(b, "u64"), how, builder.predicate(rest[0])]
    types, registers = (0, kind, 0, 0), (0, is_a_there, 0, 0)
    builder.emit("multiply_in_tensor_memory", slots, flags=flags, type=types, registers=registers)


def _commit(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    _in_pairs(opcode)
    opcode.need("mbarrier::arrive::one")
    flags = Flag.MULTICASTS if opcode.take("multicast::cluster") else 0
    slots = [builder.whole_address(operands[0])]
    slots.append(builder.source(operands[1] if flags else "0", "u16"))
    builder.emit("commit_tensor_products", slots, flags=flags, space=space_of(opcode))


def _tcgen05(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    builder.shared.add_tensor_memory()
    if action := opcode.take("alloc", "dealloc"):
        _allocate(builder, opcode, operands, is_freeing=action == "dealloc")
    elif action := opcode.take("ld", "st"):
        _move(builder, opcode, operands, is_load=action == "ld")
    elif opcode.take("mma"):
        _multiply(builder, opcode, operands)
    elif opcode.take("commit"):
        _commit(builder, opcode, operands)
    elif opcode.take("relinquish_alloc_permit"):
        _in_pairs(opcode)
        together(builder, opcode, "relinquish_allocation", [], [], 0, {})
    elif opcode.take("wait::ld", "wait::st"):
        together(builder, opcode, "sync_warp", [], [], 0, {})
    else:
        # Loads and stores of tensor memory end at once here, so these have nothing to order.
        opcode.need("fence::before_thread_sync", "fence::after_thread_sync")


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {"tcgen05": _tcgen05}
