"""Writes the instructions of one kernel, with every call inlined."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gputool.emulator.engine.abi import Flow, Kind
from gputool.emulator.errors import BadSource, NotOnThisArchitecture, Unsupported
from gputool.emulator.ptx import (
    accesses,
    arithmetic,
    bulk_copies,
    clusters,
    collectives,
    copies,
    externals,
    local_memory,
    matrices,
    mbarriers,
    moves,
    tensor_memory,
    warpgroups,
)
from gputool.emulator.ptx.addresses import FIRST_FLAT_ADDRESS, Globals, SharedMemory
from gputool.emulator.ptx.builder import Builder, Scope
from gputool.emulator.ptx.code import Label, Register
from gputool.emulator.ptx.formulas import Formula
from gputool.emulator.ptx.opcodes import Opcode
from gputool.emulator.ptx.syntax import NAME, Function, Statement, split_operands
from gputool.emulator.ptx.targets import IN_SOFTWARE, check_target
from gputool.source.line_marks import Line

_INSTRUCTIONS = {
    **moves.INSTRUCTIONS,
    **accesses.INSTRUCTIONS,
    **collectives.INSTRUCTIONS,
    **copies.INSTRUCTIONS,
    **local_memory.INSTRUCTIONS,
    **matrices.INSTRUCTIONS,
    **mbarriers.INSTRUCTIONS,
    **bulk_copies.INSTRUCTIONS,
    **clusters.INSTRUCTIONS,
    **warpgroups.INSTRUCTIONS,
    **tensor_memory.INSTRUCTIONS,
}
# A function that calls itself is unrolled to the first of these depths at which it takes no more
# than so many instructions.
RECURSION_DEPTHS, RECURSION_INSTRUCTIONS = (24, 12, 8, 5, 3, 2), 2**15
MAX_CALL_DEPTH = 100
# As many as the engine's records have room for. Past half of that, new ones have no callers.
MAX_SITES = 2**15
_EQUAL = Formula("pred d", "u64 a, u64 b", "d = a == b;")


@functools.lru_cache(1024)
def _writes(function: Function) -> Counter[str]:
    firsts = (
        statement.operands[0]
        for statement in function.body
        if statement.operands and statement.opcode != ":"
    )
    return Counter(re.findall(NAME, " ".join(first for first in firsts if first[0] != "[")))


class Site(NamedTuple):
    """Where an instruction comes from. Only the user's own files count."""

    line: Line
    # Innermost first.
    callers: tuple[Line, ...] = ()

    @property
    def lines(self) -> tuple[Line, ...]:
        return (self.line, *self.callers)

    def __str__(self) -> str:
        called = "".join(f", called from {caller}" for caller in self.callers)
        return f"{self.line} ({called.removeprefix(', ')})" if called else str(self.line)


class _RecursionTooLong(Exception):
    pass


def lower(
    module_globals: Globals, entry: Function, is_users: Callable[[str], bool], sites: Sequence[Site]
) -> "Lowering":
    """The `sites` of another build of the kernel keep their indices."""

    def with_dynamic_memory_at(address: int) -> Lowering:
        def to_depth(depth: int) -> Lowering:
            builder = Builder(module_globals, SharedMemory(module_globals.module.is_flat, address))
            return Lowering(builder, entry, is_users, sites, depth)

        for depth in RECURSION_DEPTHS[:-1]:
            with contextlib.suppress(_RecursionTooLong):
                return to_depth(depth)
        return to_depth(RECURSION_DEPTHS[-1])

    lowering = with_dynamic_memory_at(FIRST_FLAT_ADDRESS)
    # That depends on the static variables, which are only known now.
    address = lowering.builder.shared.dynamic_address_on_a_card()
    return lowering if address == FIRST_FLAT_ADDRESS else with_dynamic_memory_at(address)


class Lowering:
    def __init__(
        self,
        builder: Builder,
        entry: Function,
        is_users: Callable[[str], bool],
        sites: Sequence[Site],
        recursion_depth: int,
    ) -> None:
        self.builder, self._is_users = builder, functools.cache(is_users)
        # The engine knows a site by its index, which it calls a line.
        self.sites = list(sites) or [Site(Line("", 0))]
        self._site_indices = {site: index for index, site in enumerate(self.sites)}
        self._recursion_depth = recursion_depth
        # The functions that are being inlined, and the first instruction of each.
        self._calls: list[Function] = []
        self._call_starts: list[int] = []
        self.parameter_starts = self._kernel(entry)

    def _kernel(self, entry: Function) -> list[int]:
        """Returns where in the frame each parameter is."""
        builder, starts = self.builder, []
        for parameter in entry.parameters:
            builder.declare(parameter._replace(space="param"), entry)
            starts.append(builder.frame.variables[-1].start)
        self._inline(entry, None)
        builder.emit("", flow=Flow.EXIT)
        # Code that the compiler gave no line belongs with what follows it.
        following = builder.line
        for instruction in reversed(builder.code.instructions):
            following = instruction.line = instruction.line or following
        return starts

    def _inline(self, function: Function, end: Label | None) -> None:
        builder = self.builder
        callers_writes, call_site = builder.writes, builder.line
        builder.writes, tops = _writes(function), [builder.frame.top]
        self._calls.append(function)
        self._call_starts.append(len(builder.code.instructions))
        scopes = self._scopes(function.body)
        builder.scope, targets = next(scopes), list[str]()
        tables: dict[str, Sequence[str]] = {}
        for statement in function.body:
            try:
                match statement.opcode:
                    case "{":
                        builder.scope, tops = next(scopes), [*tops, builder.frame.top]
                    case "}":
                        builder.scope = builder.scope.parent or Scope()
                        builder.frame.top = tops.pop()
                    case ":":
                        targets[:] = statement.operands
                        builder.code.place(builder.scope.label(targets[0]))
                    case ".":
                        self._declare(statement, function)
                    case ".branchtargets":
                        tables[targets[0]] = statement.operands
                    case _:
                        builder.line = self._site_of(statement.lines, call_site)
                        self._instruction(statement, end, tables)
            except (ValueError, IndexError, OverflowError) as error:
                reason = (
                    "its operands do not fit"
                    if re.search("unpack|zip|range", str(error))
                    else error
                )
                raise BadSource(f"{self._where()}bad PTX `{statement}`: {reason}") from None
            except NotOnThisArchitecture as error:
                error.where = error.where or self._where()
                raise
            except Unsupported as error:
                is_placed = len(error.args) > 1
                raise error if is_placed else type(error)(error.args[0], self._where()) from None
        self._calls.pop()
        self._call_starts.pop()
        builder.writes, builder.frame.top = callers_writes, tops[0]
        builder.line = call_site or builder.line

    def _scopes(self, body: Sequence[Statement]) -> Iterator[Scope]:
        """In the order in which they open, each with its labels."""
        scopes = [current := Scope(self.builder.scope)]
        for statement in body:
            if statement.opcode == "{":
                scopes.append(current := Scope(current))
            elif statement.opcode == "}":
                current = current.parent or current
            elif statement.opcode == ":":
                current.labels[statement.operands[0]] = Label()
        return iter(scopes)

    def _where(self) -> str:
        line = self.sites[self.builder.line].line
        return f"{line}: " if line.number else ""

    def _site_of(self, lines: Sequence[Line], call_site: int) -> int:
        users = [line for line in lines if self._is_users(line.file)]
        if not users:
            return call_site
        if not users[0].number:
            return 0
        call = self.sites[call_site]
        callers = (line for line in (*users[1:], call.line, *call.callers) if line.number)
        site = Site(users[0], tuple(dict.fromkeys(line for line in callers if line != users[0])))
        if site not in self._site_indices and len(self.sites) > MAX_SITES // 2:
            site = Site(users[0])
        if site not in self._site_indices:
            if len(self.sites) == MAX_SITES:
                raise Unsupported(f"a kernel of over {MAX_SITES // 2:,} lines")
            self._site_indices[site] = len(self.sites)
            self.sites.append(site)
        return self._site_indices[site]

    def _declare(self, statement: Statement, function: Function) -> None:
        for variable in statement.declared:
            self.builder.declare(variable, function)
            if variable.space == "local" and len(self._calls) > 1:
                local_memory.forget_newest(self.builder)

    def _instruction(
        self, statement: Statement, end: Label | None, tables: dict[str, Sequence[str]]
    ) -> None:
        builder, (text, operands, guard, *_) = self.builder, statement
        if guard:
            condition, is_negated = builder.value(guard.lstrip("!"), "pred"), guard[0] == "!"
            if isinstance(condition, Register):
                builder.guard, builder.is_negated = builder.predicate(guard.lstrip("!")), is_negated
            elif bool(condition) == is_negated:
                return
        check_target(text, builder.globals.architecture.capability)
        mnemonic, text = text.partition(".")[0], text.removesuffix(IN_SOFTWARE)
        if text.startswith(("st.async", "red.async")):
            bulk_copies.store_asynchronously(builder, opcode := Opcode(text), operands)
            opcode.finish()
        elif mnemonic in ("min", "max") and len(operands) == 4:
            self._of_three(text, operands)
        elif mnemonic in _INSTRUCTIONS:
            _INSTRUCTIONS[mnemonic](builder, opcode := Opcode(text), operands)
            opcode.finish()
        elif mnemonic in ("bra", "brx", "call", "ret", "exit", "trap", "brkpt"):
            (opcode := Opcode(text)).ignore("uni", "idx")
            opcode.finish()
            self._control(mnemonic, operands, end, tables)
        elif not self._folds(text, operands):
            builder.compute(
                arithmetic.formula_of(text, bool(operands) and "|" in operands[0]), operands
            )
        builder.guard, builder.is_negated = None, False

    def _of_three(self, text: str, operands: Sequence[str]) -> None:
        """sm_100's min and max of three floats."""
        builder, formula = self.builder, arithmetic.formula_of(text)
        a, b, c = (builder.source(operand, "f32") for operand in operands[1:])
        builder.apply(formula, [of_two := Register(False)], [a, b])
        builder.apply(formula, [builder.target(operands[0])], [of_two, c])

    def _folds(self, text: str, operands: Sequence[str]) -> bool:
        """So that the address of a local variable stays known."""
        if text not in ("add.u64", "add.s64") or len(operands) != 3:
            return False
        a, b = (self.builder.value(operand, "u64") for operand in operands[1:])
        return isinstance(a, int) and isinstance(b, int) and self.builder.fold(operands[0], a + b)

    def _control(
        self,
        mnemonic: str,
        operands: Sequence[str],
        end: Label | None,
        tables: dict[str, Sequence[str]],
    ) -> None:
        builder = self.builder
        if mnemonic == "bra":
            builder.emit("", flow=Flow.BRANCH, target=builder.scope.label(operands[0]))
        elif mnemonic == "ret" and end:
            builder.emit("", flow=Flow.BRANCH, target=end)
        elif mnemonic in ("ret", "exit"):
            builder.emit("", flow=Flow.EXIT)
        elif mnemonic in ("trap", "brkpt"):
            externals.stop(builder, Kind.TRAP)
        else:
            after = Label()
            if builder.guard:
                builder.is_negated = not builder.is_negated
                builder.emit("", flow=Flow.BRANCH, target=after)
                builder.guard, builder.is_negated = None, False
            if mnemonic == "call":
                self._call(operands, after)
            else:
                index = builder.source(operands[0], "u32")
                for i, name in enumerate(tables.get(operands[1], ())):
                    self._branch_if(index, i, builder.scope.label(name), is_equal=True)
                externals.stop(builder, Kind.TRAP)
            builder.code.place(after)

    def _branch_if(self, register: Register, value: int, target: Label, is_equal: bool) -> None:
        builder, test = self.builder, Register(False)
        builder.apply(_EQUAL, [test], [register, builder.code.constant(value, True)])
        builder.guard, builder.is_negated = test, not is_equal
        builder.emit("", flow=Flow.BRANCH, target=target)
        builder.guard, builder.is_negated = None, False

    def _call(self, operands: Sequence[str], after: Label) -> None:
        builder, known = self.builder, self.builder.globals
        results, name, arguments, *_ = *(["()"] * (operands[0][0] != "(")), *operands, "()"
        passed = split_operands(results[1:-1]), split_operands(arguments.strip("()"))
        if function := known.module.functions.get(name):
            return self._enter(function, *passed)
        # Through a pointer, it may be any function of that shape whose address is taken.
        pointer = builder.source(name, "u64")
        for variable in known.module.variables.values():
            if variable.space != "shared" and re.search(r"(^|[{ ])_Z", variable.initial):
                known.address(variable)
        for function in filter(None, map(known.module.functions.get, list(known.functions))):
            if (
                function.text
                and not function.is_entry
                and externals.fits(builder, function, *passed)
            ):
                self._branch_if(
                    pointer, known.function_address(function.name), other := Label(), False
                )
                self._enter(function, *passed)
                builder.emit("", flow=Flow.BRANCH, target=after)
                builder.code.place(other)
        return externals.stop(builder, Kind.TOO_DEEP)

    def _enter(self, function: Function, results: Sequence[str], arguments: Sequence[str]) -> None:
        builder, depth = self.builder, self._calls.count(function)
        if function.text is None:
            return externals.call(builder, function, results, arguments)
        if depth and self._recursion_depth > RECURSION_DEPTHS[-1]:
            start = self._call_starts[self._calls.index(function)]
            if len(builder.code.instructions) - start > RECURSION_INSTRUCTIONS:
                raise _RecursionTooLong
        if depth >= self._recursion_depth or len(self._calls) > MAX_CALL_DEPTH:
            return externals.stop(builder, Kind.TOO_DEEP)
        if not externals.fits(builder, function, results, arguments):
            raise ValueError(f"{function.name} takes other arguments")
        caller, callee = builder.scope, Scope()
        formals = (*function.results, *function.parameters)
        for i, (formal, actual) in enumerate(zip(formals, (*results, *arguments), strict=True)):
            callee.variables[formal.name] = formal
            is_vector, is_copied = formal.lanes > 1, formal.space == "reg" and i >= len(results)
            for axis, part in zip("xyzw", builder.parts(actual), strict=False):
                value = builder.value(part, formal.type)
                name = (
                    f"{formal.name}.{axis}" if is_vector and formal.space == "reg" else formal.name
                )
                callee.values[name] = builder.copy_of(value, formal.type) if is_copied else value
        builder.scope = callee
        self._inline(function, end := Label())
        builder.code.place(end)
        builder.scope = caller
        return None
