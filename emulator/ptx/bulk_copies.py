"""TMA: bulk copies with and without a tensor map, st.async, and a kernel's edits to a map."""

from collections.abc import Callable
from typing import Any

from gputool.emulator.engine import abi
from gputool.emulator.engine.abi import Action, Flag, Flow, MapType, Reduction
from gputool.emulator.ptx.accesses import order_of, space_of
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.code import Register
from gputool.emulator.ptx.literals import whole_number
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import BITS, Opcode
from gputool.emulator.ptx.syntax import split_operands

_SPACES = ("global", "shared", "shared::cta", "shared::cluster")
_ON_MBARRIER = "mbarrier::complete_tx::bytes"
_REDUCTIONS = dict(
    zip(("add", "min", "max", "and", "or", "xor", "inc", "dec"), Reduction, strict=True)
)
# For each field of tensormap.replace: the engine's member, and the bytes of one entry.
_FIELDS = {
    "global_address": ("address", 8),
    "global_dim": ("extents", 8),
    "global_stride": ("strides", 8),
    "box_dim": ("box", 2),
    "element_stride": ("steps", 1),
    "rank": ("rank", 1),
    "elemtype": ("type", 1),
    "interleave_layout": ("interleave", 1),
    "swizzle_mode": ("swizzle", 1),
    "swizzle_atomicity": ("atomicity", 1),
    "fill_mode": ("fill", 1),
}


def _reduction(opcode: Opcode, has_map: bool) -> dict[str, Any]:
    """What an instruction needs in order to combine elements, in place of copying them."""
    operation = _REDUCTIONS[opcode.need(*_REDUCTIONS)]
    opcode.take("noftz")
    kinds = ("f16", "bf16", "f32", "f64", *(sign + bits for sign in "bus" for bits in ("32", "64")))
    kind = "u8" if has_map else opcode.type(*kinds)
    element = MapType[f"MAP_{kind.replace('b32', 'u32').replace('b64', 'u64').upper()}"]
    return {"combine": "reduce_element", "action": Action.UPDATES, "shape": (operation, element, 0)}


def _map_and_corner(builder: Builder, text: str, axes: int) -> list[Register]:
    address, corner = split_operands(text.strip()[1:-1])
    if len(parts := builder.parts(corner)) != axes:
        raise ValueError(f"it takes {axes} coordinates")
    return [builder.whole_address(f"[{address}]"), *(builder.source(x, "s32") for x in parts)]


def _start(builder: Builder, opcode: Opcode, operands: Operands, reduces: bool) -> None:
    axes = int(opcode.need("1d", "2d", "3d", "4d", "5d")[0]) if opcode.take("tensor") else 0
    is_store, from_global = (opcode.need(*_SPACES) == "global" for _ in range(2))
    opcode.need("bulk_group" if is_store else _ON_MBARRIER)
    opcode.take("tile")
    opcode.take("L2::cache_hint")
    target, source, *rest = operands
    if axes:
        of_map, *last = _map_and_corner(builder, target if is_store else source, axes)
        tile = builder.whole_address(source if is_store else target)
        slots = [of_map, tile] if is_store else [tile, of_map]
    else:
        slots = [builder.whole_address(target), builder.whole_address(source)]
        last = [builder.source(rest.pop(0), "u32")]
    flags, unused = 0 if from_global else Flag.FROM_SHARED.value, builder.code.constant(0)
    flags |= Flag.MULTICASTS if opcode.take("multicast::cluster") else 0
    flags |= Flag.IN_PAIRS if opcode.take("cta_group::1", "cta_group::2").endswith("2") else 0
    slots.append(unused if is_store else builder.whole_address(rest[0]))
    slots.append(builder.source(rest[1], "u16") if flags & Flag.MULTICASTS else unused)
    details = _reduction(opcode, bool(axes)) if reduces else {}
    flags |= Flag.ATOMIC if reduces else 0
    handler = "store_bulk" if is_store else "load_bulk"
    builder.emit(
        handler, [*slots, *last], flags=flags | Flag.IS_ASYNCHRONOUS, count=axes, **details
    )


def copy_in_bulk(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    if opcode.take("prefetch"):
        opcode.ignore("")
    elif opcode.take("commit_group"):
        builder.emit("commit_bulk_group")
    elif opcode.take("wait_group"):
        flags = Flag.ONLY_READS if opcode.take("read") else 0
        builder.emit("wait_for_bulk_groups", flags=flags, offset=whole_number(operands[0]) % 2**31)
    else:
        _start(builder, opcode, operands, reduces=bool(opcode.take("reduce")))


def store_asynchronously(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    """st.async and red.async."""
    opcode.need("async")
    opcode.need(_ON_MBARRIER)
    order_of(opcode)
    kind = opcode.type(*(sign + bits for sign in "busf" for bits in ("32", "64")))
    target, values, barrier = operands
    count = int((opcode.take("v2", "v4") or "v1")[1])
    if len(parts := builder.parts(values)) != count:
        raise ValueError(f"it moves {count} values")
    slots = [builder.whole_address(target), builder.whole_address(barrier)]
    slots += [builder.source(part, kind) for part in parts]
    details = _reduction(opcode, has_map=False) if opcode.mnemonic == "red" else {}
    details |= {"size": BITS[kind] // 8, "count": count, "space": space_of(opcode)}
    builder.emit("store_asynchronously", slots, flags=Flag.ATOMIC * ("shape" in details), **details)


def _edit_map(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    if opcode.need("replace", "cp_fenceproxy") == "cp_fenceproxy":
        opcode.ignore("")
        slots = [builder.code.constant(-1), *map(builder.whole_address, operands[:2])]
        builder.emit("publish_map", slots, flow=Flow.COLLECTIVE, flags=Flag.ALIGNED)
        return
    opcode.need("tile")
    opcode.need("b1024")
    member, size = _FIELDS[opcode.need(*_FIELDS)]
    address, *axis, value = operands
    # The first axis has no stride.
    index = whole_number(axis[0]) + (member == "strides") if axis else 0
    if not 0 <= index <= 4:
        raise ValueError("a tensor map has at most five axes")
    slots = [builder.whole_address(address), builder.source(value, opcode.type("b32", "b64"))]
    place = getattr(abi.TensorMap, member).offset + index * size
    builder.emit("replace_in_map", slots, space=space_of(opcode), shape=(place, size, 0))


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {"tensormap": _edit_map}
