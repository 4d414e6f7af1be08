"""Turns an instruction's operands into registers, and writes its instructions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gputool.emulator.architectures import EMULATED_UNITS, WARP_SIZE
from gputool.emulator.engine.abi import Action, Flag, Flow, Special
from gputool.emulator.errors import Unsupported
from gputool.emulator.ptx import formulas
from gputool.emulator.ptx.addresses import SHARED_BASE, Globals, SharedMemory
from gputool.emulator.ptx.code import Code, Instruction, Label, Register
from gputool.emulator.ptx.formulas import CARRY_IN, CARRY_OUT, Formula
from gputool.emulator.ptx.frame import Frame
from gputool.emulator.ptx.literals import literal_bits, whole_number
from gputool.emulator.ptx.opcodes import BITS
from gputool.emulator.ptx.syntax import NAME, Variable, split_operands
from gputool.emulator.ptx.targets import check_target

_SPECIAL: dict[str, int] = {
    f"%{vector.lower()}.{axis}": Special[vector] + i
    for vector in ("TID", "NTID", "CTAID", "NCTAID")
    for i, axis in enumerate("xyz")
}
_SPECIAL |= {"%laneid": Special.LANEID, "%warpid": Special.WARPID}
_SPECIAL["%dynamic_smem_size"] = Special.DYNAMIC_SHARED
_CLUSTER_SHAPE = [Special.CLUSTER_NCTAID + axis for axis in range(3)]
# Each is worked out from these special registers.
_OF_CLUSTERS: dict[str, tuple[str, list[int]]] = {
    "%cluster_ctarank": ("d = a;", [Special.CLUSTER_RANK]),
    "%cluster_nctarank": ("d = a * b * c;", _CLUSTER_SHAPE),
    "%is_explicit_cluster": ("d = a * b * c > 1;", _CLUSTER_SHAPE),
    **{f"%cluster_nctaid.{axis}": ("d = a;", [_CLUSTER_SHAPE[i]]) for i, axis in enumerate("xyz")},
    **{
        f"%{name}.{axis}": (statement, [vector + i, _CLUSTER_SHAPE[i]])
        for i, axis in enumerate("xyz")
        for name, statement, vector in (
            ("cluster_ctaid", "d = a % b;", Special.CTAID),
            ("clusterid", "d = a / b;", Special.CTAID),
            ("nclusterid", "d = a / b;", Special.NCTAID),
        )
    },
}
_LANE_MASKS = {
    f"%lanemask_{name}": tuple(
        sum(test(bit, lane) << bit for bit in range(32)) for lane in range(32)
    )
    for name in ("eq", "lt", "le", "gt", "ge")
    for test in [getattr(int, f"__{name}__")]
}
_FIXED = {"%smid": 0, "%nsmid": EMULATED_UNITS, "%gridid": 1, "WARP_SZ": WARP_SIZE}
_SUM = re.compile(rf"({NAME}(?:\.[xyzw])?)\s*(?:([-+].*)|\[(.*)\])?", re.DOTALL)
_ADD = Formula("u64 d", "u64 a, u64 b", "d = a + b;")
_IN_OWN_BLOCK = Formula("u64 d", "u32 a, u32 b", "d = a | b << RANK_BIT;")
_NOT = Formula("pred d", "pred a", "d = !a;")

# A register, or a number that is known already, such as the address of a variable.
Value = Register | int


class _SharedAddress(int):
    """That of a variable, without the rank of its block."""


@dataclass
class Scope:
    """What is declared between two braces."""

    parent: "Scope | None" = None
    labels: dict[str, Label] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    # Registers that are declared as `%r<8>`, by their stem.
    families: dict[str, Variable] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)

    def owner(self, name: str) -> "tuple[Scope, Variable] | None":
        whole = name.partition(".")[0]
        stem = whole.rstrip("0123456789")
        found = self.variables.get(whole) or (self.families.get(stem) if stem != whole else None)
        return (self, found) if found else self.parent.owner(name) if self.parent else None

    def label(self, name: str) -> Label:
        if name not in self.labels and not self.parent:
            raise ValueError(f"there is no label {name}")
        return self.labels.get(name) or (self.parent or self).label(name)


class Builder:
    """Malformed operands raise ValueError."""

    def __init__(self, module_globals: Globals, shared: SharedMemory) -> None:
        self.globals, self.shared, self.frame = module_globals, shared, Frame()
        self.code, self.scope, self._carry = Code(), Scope(), Register(False)
        # Of the instruction at hand.
        self.line, self.is_negated = 0, False
        self.guard: Register | None = None
        # How often each name is written in the function at hand.
        self.writes: Mapping[str, int] = {}

    def declare(self, variable: Variable, owner: object) -> None:
        scope = self.scope
        (scope.families if variable.family_size else scope.variables)[variable.name] = variable
        if variable.space in ("local", "param"):
            scope.values[variable.name] = self.frame.push(variable.nbytes, variable.alignment)
        elif variable.space == "shared":
            scope.values[variable.name] = _SharedAddress(self.shared.address(variable, owner))
        elif variable.space != "reg":
            scope.values[variable.name] = self.globals.address(variable)

    def named(self, name: str) -> Value | None:
        value = self._named(name)
        if not isinstance(value, _SharedAddress):
            return value
        if not self.globals.module.has_ranks:
            return int(value)
        sources = [self.code.constant(int(value)), self.code.fixed(Special.CLUSTER_RANK)]
        self.apply(_IN_OWN_BLOCK, [own := Register(True)], sources)
        return own

    def _named(self, name: str) -> Value | None:
        if (value := self.scope.values.get(name)) is not None:
            return value
        if found := self.scope.owner(name):
            scope, variable = found
            if BITS[variable.type] > 64:
                raise Unsupported("128-bit registers")
            return scope.values.setdefault(name, Register(BITS[variable.type] == 64))
        if name in _SPECIAL:
            return self.code.fixed(_SPECIAL[name])
        if name in _LANE_MASKS:
            return self.code.constant(_LANE_MASKS[name])
        if in_module := self.globals.module.variables.get(name):
            is_shared = in_module.space == "shared"
            return (
                _SharedAddress(self.shared.address(in_module, None))
                if is_shared
                else self.globals.address(in_module)
            )
        if name in self.globals.module.functions:
            return self.globals.function_address(name)
        if name in _OF_CLUSTERS:
            check_target(name, self.globals.architecture.capability)
            expression, specials = _OF_CLUSTERS[name]
            formula = Formula("u32 d", formulas.typed("u32", "abc"[: len(specials)]), expression)
            self.apply(formula, [result := Register(False)], list(map(self.code.fixed, specials)))
            return result
        if re.match(r"%(envreg|pm\d|total_smem|aggr_smem)", name):
            raise Unsupported(f"the register `{name}`")
        if name == "%nwarpid":
            return self.globals.architecture.warps
        return _FIXED.get(name)

    def value(self, text: str, kind: str) -> Value:
        if (value := self.named(text)) is not None:
            return value
        if text.startswith("!"):
            operand = self.source(text[1:].strip(), "pred")
            self.apply(_NOT, [negated := Register(False)], [operand])
            return negated
        if (found := _SUM.fullmatch(text)) and (base := self.named(found[1])) is not None:
            return self.displaced(base, self._displacement(found))
        bits = literal_bits(text, kind)
        return int(bits != 0) if kind == "pred" else bits

    def displaced(self, base: Value, offset: int) -> Value:
        if isinstance(base, int) or not offset:
            return base + offset if isinstance(base, int) else base
        self.apply(
            _ADD, [total := Register(base.is_wide)], [base, self.code.constant(offset, True)]
        )
        return total

    def copy_of(self, value: Value, kind: str) -> Register:
        copy = Register(BITS[kind] == 64)
        self.apply(formulas.move("b64"), [copy], [self.register(value, kind)])
        return copy

    def _displacement(self, found: re.Match[str]) -> int:
        if found[3] is None:
            return whole_number(found[2] or "0")
        owner = self.scope.owner(found[1])
        variable = owner[1] if owner else self.globals.module.variables.get(found[1])
        return whole_number(found[3]) * (variable.element_bytes if variable else 1)

    def register(self, value: Value, kind: str) -> Register:
        return self.code.constant(value, BITS[kind] == 64) if isinstance(value, int) else value

    def source(self, text: str, kind: str) -> Register:
        return self.register(self.value(text, kind), kind)

    def predicate(self, text: str) -> Register:
        if (register := self.source(text, "pred")).is_wide:
            raise ValueError(f"`{text}` is not a predicate")
        return register

    def target(self, text: str) -> Register:
        if text == "_":
            return Register(False)
        value, found = self.named(text), self.scope.owner(text)
        if not (isinstance(value, Register) and found):
            raise ValueError(f"`{text}` is not a register")
        return value

    def targets(self, text: str, count: int) -> list[Register]:
        """Of an operand such as `%r1|%p1`, whose later parts may be left out."""
        parts = [part.strip() for part in text.split("|")]
        if len(parts) > count:
            raise ValueError("it has too many results")
        return [self.target(part) for part in parts + ["_"] * (count - len(parts))]

    def parts(self, text: str) -> Sequence[str]:
        """The elements of a vector operand. Any other has one."""
        if text.startswith("{"):
            return split_operands(text[1:-1])
        found = None if "." in text else self.scope.owner(text)
        if found and found[1].space == "reg" and found[1].lanes > 1:
            return [f"{text}.{axis}" for axis in "xyzwpqrs"[: found[1].lanes]]
        return [text]

    def address(self, text: str) -> tuple[Value, int]:
        """The base and the offset of an operand in brackets."""
        if not (text.startswith("[") and text.endswith("]")):
            raise ValueError(f"`{text}` is not an address")
        found = _SUM.fullmatch(inner := text[1:-1].strip())
        if not found or (base := self.named(found[1])) is None:
            return whole_number(inner), 0
        if abs(offset := self._displacement(found)) >= 2**63:
            raise ValueError("its offset is too large")
        # Naming a shared variable gives a generic address, whose low half is its shared one.
        is_shared = isinstance(self._named(found[1]), _SharedAddress)
        return self.displaced(base, SHARED_BASE if is_shared else 0), offset

    def whole_address(self, text: str) -> Register:
        return self.register(self.displaced(*self.address(text)), "u64")

    def fold(self, name: str, value: Value) -> bool:
        """Makes a register a constant, if this is all that ever writes it."""
        if not isinstance(value, int) or self.guard or self.writes.get(name) != 1:
            return False
        found = self.scope.owner(name)
        if not found or found[1].space != "reg" or name in found[0].values:
            return False
        found[0].values[name] = value % 2 ** BITS[found[1].type]
        return True

    def emit(
        self,
        handler: str,
        slots: Sequence[Register] = (),
        written: Sequence[Register] = (),
        flow: Flow = Flow.NEXT,
        flags: int = 0,
        target: Label | None = None,
        combine: str = "",
        action: Action | None = None,
        **details: int | tuple[int, ...],
    ) -> None:
        """One that reaches memory gives its `action`, and the `space`, `size` and `count`."""
        flags |= Flag.NEGATED.value if self.is_negated else 0
        instruction = Instruction(
            handler, slots, self.line, self.guard, flags, flow, target, combine, details, action
        )
        self.code.add(instruction, written)

    def apply(
        self, formula: Formula, results: Sequence[Register], sources: Sequence[Register]
    ) -> None:
        slots = (*results, *sources)
        self.emit(formulas.handler(formula, tuple(slot.is_wide for slot in slots)), slots, results)

    def compute(self, formula: Formula, operands: Sequence[str]) -> None:
        """Applies it to an instruction's operands."""
        gives, takes = CARRY_OUT in formula.result_types, CARRY_IN in formula.source_types
        kinds = list(formula.source_types.values())[: -1 if takes else None]
        if len(operands) != 1 + len(kinds):
            raise ValueError(f"it takes {1 + len(kinds)} operands")
        sources = [self.source(*pair) for pair in zip(operands[1:], kinds, strict=True)]
        results = self.targets(operands[0], len(formula.result_types) - gives)
        self.apply(formula, results + [self._carry] * gives, sources + [self._carry] * takes)
