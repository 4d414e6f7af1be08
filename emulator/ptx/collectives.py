"""Barriers, and what the lanes of a warp do together."""

from collections.abc import Callable

from gputool.emulator.architectures import WARP_SIZE
from gputool.emulator.engine.abi import Flag, Flow, Layout, Shuffle, Vote
from gputool.emulator.ptx import arithmetic, formulas
from gputool.emulator.ptx.builder import Builder
from gputool.emulator.ptx.clusters import meet_in_cluster
from gputool.emulator.ptx.code import Register
from gputool.emulator.ptx.literals import whole_number
from gputool.emulator.ptx.moves import Operands
from gputool.emulator.ptx.opcodes import Opcode

_SHUFFLES = {
    "up": Shuffle.UP,
    "down": Shuffle.DOWN,
    "bfly": Shuffle.BUTTERFLY,
    "idx": Shuffle.INDEXED,
}
_VOTES = {"all": Vote.ALL, "any": Vote.ANY, "uni": Vote.UNIFORM, "ballot": Vote.BALLOT}
_TALLIES = {"and": Vote.ALL, "or": Vote.ANY, "popc": Vote.COUNT}


def _check_barrier(name: str, threads: str) -> None:
    """The assembler refuses wrong numbers. Those in registers are checked as the kernel runs."""
    if name[0].isdigit() and whole_number(name) >= Layout.CARD_BARRIERS:
        raise ValueError(f"a block has only the barriers 0 to {Layout.CARD_BARRIERS - 1}")
    if threads[0].isdigit() and whole_number(threads) % WARP_SIZE:
        raise ValueError(f"its number of threads must be a multiple of {WARP_SIZE}")


def _barrier(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    if opcode.take("warp"):
        opcode.need("sync")
        (mask,) = operands
        builder.emit("sync_warp", [builder.source(mask, "b32")], flow=Flow.COLLECTIVE)
        return
    if opcode.take("cluster"):
        meet_in_cluster(builder, opcode)
        return
    opcode.take("cta")
    flags = Flag.ALIGNED if opcode.take("aligned") or opcode.mnemonic == "bar" else 0
    action, result, vote = opcode.need("sync", "arrive", "red"), "_", "0"
    flags |= Flag.ONLY_ARRIVES if action == "arrive" else 0
    mode = Vote.NO_VOTE
    if action == "red":
        mode = _TALLIES[opcode.need(*_TALLIES)]
        result, *operands, vote = operands
    name, threads, *_ = *operands, "0"
    if opcode.take("gputool_private"):
        flags |= Flag.PRIVATE_BARRIER
    else:
        _check_barrier(name, threads)
    slots = [builder.source(name, "u32"), builder.source(threads, "u32"), builder.target(result)]
    slots.append(builder.predicate(vote))
    builder.emit("", slots, slots[2:3], Flow.BARRIER, flags, vote=mode)


def _with_mask(builder: Builder, opcode: Opcode, operands: Operands) -> tuple[Register, Operands]:
    if not opcode.take("sync"):
        raise ValueError("from sm_70 on it needs .sync and a mask")
    return builder.source(operands[-1], "b32"), operands[:-1]


def _shuffle(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    kind, mode = opcode.type("b32", "f32"), _SHUFFLES[opcode.need(*_SHUFFLES)]
    mask, (targets, value, lane, bounds) = _with_mask(builder, opcode, operands)
    sources = [
        builder.source(value, kind),
        builder.source(lane, "b32"),
        builder.source(bounds, "b32"),
    ]
    results = builder.targets(targets, 2)
    builder.emit("shuffle", [mask, *results, *sources], results, Flow.COLLECTIVE, shuffle=mode)


def _vote(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.type("pred", "b32")
    mode = _VOTES[opcode.need(*_VOTES)]
    mask, (target, vote) = _with_mask(builder, opcode, operands)
    slots = [mask, result := builder.target(target), builder.predicate(vote)]
    builder.emit("vote", slots, [result], Flow.COLLECTIVE, vote=mode)


def _match(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    kind, mode = opcode.type("b32", "b64"), _VOTES[opcode.need("all", "any")]
    mask, (targets, value) = _with_mask(builder, opcode, operands)
    slots = [mask, *(results := builder.targets(targets, 2)), builder.source(value, kind)]
    builder.emit("match", slots, results, Flow.COLLECTIVE, vote=mode)


def _reduce(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    kind = opcode.type("u32", "s32", "b32", "f32")
    if kind == "f32":
        operation = opcode.need("min", "max") + ".NaN" * bool(opcode.take("NaN"))
    else:
        operation = opcode.need("add", "min", "max", "and", "or", "xor")
    formula = arithmetic.formula_of(f"{operation}.{kind}")
    mask, (target, value) = _with_mask(builder, opcode, operands)
    slots = [mask, result := builder.target(target), builder.source(value, kind)]
    builder.emit("reduce", slots, [result], Flow.COLLECTIVE, combine=formulas.combiner(formula))


def _elect(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    mask, (targets,) = _with_mask(builder, opcode, operands)
    results = builder.targets(targets, 2)
    builder.emit("elect", [mask, *results], results, Flow.COLLECTIVE)


def _active_mask(builder: Builder, opcode: Opcode, operands: Operands) -> None:
    opcode.type("b32")
    (target,) = operands
    builder.emit("active_lanes", result := [builder.target(target)], result)


INSTRUCTIONS: dict[str, Callable[[Builder, Opcode, Operands], None]] = {
    **dict.fromkeys(("bar", "barrier"), _barrier),
    "shfl": _shuffle,
    "vote": _vote,
    "match": _match,
    "redux": _reduce,
    "elect": _elect,
    "activemask": _active_mask,
}
