"""Builds a Triton kernel with Triton's own compiler, specialised as its launcher would have it."""

import contextlib
import importlib
import linecache
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from gputool.devices.signatures import check_order, mismatch
from gputool.devices.status import KernelFault, Status
from gputool.spec import triton_source
from gputool.spec.errors import DeviceError, UsageError
from gputool.spec.plan import Formal, Program
from gputool.spec.triton_source import LAUNCH_OPTIONS

_TYPES = {"bool": "u1", "bfloat16": "bf16", "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5"}
_TYPES |= {
    f"{name}{bits}": f"{short}{bits}"
    for name, short in (("int", "i"), ("uint", "u"), ("float", "fp"))
    for bits in (8, 16, 32, 64)
}
_NUMPY = {short: name for name, short in _TYPES.items()} | {"i1": "bool"}
# Triton builds apart for integers and addresses that are multiples of this.
ALIGNMENT = 16
# For each argument: its type and whether it is aligned, or "constexpr" and its value.
Specialisation = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Compiled:
    name: str
    # PTX as text, or a cubin.
    code: Any
    shared_bytes: int
    # For a card: what its assembler was given.
    ptx: str = ""


# Two pointers to scratch that only TMA and profiling use follow a kernel's own arguments.
HIDDEN_ARGUMENTS = (np.uint64(0), np.uint64(0))


def no_residence(formal: Formal, *_: object) -> NoReturn:
    raise mismatch(f"Triton cannot take {formal}")


def _constant(value: Any) -> Any:
    """Text stands for itself, unless it spells None, a truth value or one of Triton's types."""
    if isinstance(value, str) and re.fullmatch(r"tl\.\w+", value):
        return getattr(importlib.import_module("triton.language"), value[3:], value)
    return {"None": None, "True": True, "False": False}.get(value, value)


@contextlib.contextmanager
def _as_faults() -> Iterator[None]:
    try:
        yield
    except DeviceError as error:
        raise KernelFault(Status.MACHINE_FAILED, str(error).rstrip(".")) from None
    except UsageError as error:
        raise KernelFault(Status.BUILD_FAILED, str(error)) from None


class TritonKernel:
    def __init__(self, program: Program, entry: str, capability: int) -> None:
        self.program, self._path = program, program.path
        self._formals, self._capability = dict(program.entries)[entry], capability
        with _as_faults(), triton_source.aimed_at(capability):
            text = triton_source.unmarked(program.text)
            *outer, self._function = triton_source.wrappers(text, program.path, entry)
        self._heuristics = {
            k: f for layer in outer for k, f in getattr(layer, "values", {}).items()
        }
        given, listed = dict(program.constants), [formal.name for formal in self._formals]
        self._options = {
            name: int(given.get(name, usual)) for name, usual in LAUNCH_OPTIONS.items()
        }
        everything = self._function.params
        self._constants = {p.name: _constant(given[p.name]) for p in everything if p.name in given}
        taken = [
            one
            for one in everything
            if one.name in listed
            or not (one.is_constexpr or one.name in self._constants | self._heuristics)
        ]
        self._taken, names = taken[: len(listed)], [one.name for one in taken]
        declared = f"{entry}({', '.join(names)})"
        if len(listed) > len(taken) or not all(one.has_default for one in taken[len(listed) :]):
            raise mismatch(f"{len(listed)} are listed, but {declared} takes {len(taken)}")
        check_order(names, listed, declared)
        for one in (one for one in everything if one not in self._taken):
            if one.name not in self._constants | self._heuristics and not one.has_default:
                advice = "Give it a value in `parameters` or `defines`"
                raise KernelFault(
                    Status.MISMATCHED, f"{entry} has the tl.constexpr {one.name}. {advice}."
                )

    def specialise(
        self, arguments: Sequence[Any], addresses: Sequence[int] = ()
    ) -> tuple[Specialisation, list[Any]]:
        """Also the arguments that such a build still takes. Arrays with no address are aligned."""
        kinds: dict[str, tuple[str, Any]] = {}
        values, passed = dict(self._constants), []
        for i, (own, formal, value) in enumerate(
            zip(self._taken, self._formals, arguments, strict=True)
        ):
            is_free = not own.do_not_specialize
            number = (
                (addresses[i] if addresses else 0) if formal.is_array else np.array(value).item()
            )
            kind = self._type_of(own, formal, number)
            values[own.name] = SimpleNamespace(dtype=formal.dtype) if formal.is_array else number
            is_whole = type(number) is int
            if own.is_constexpr or (
                is_free and is_whole and number == 1 and not own.annotation_type
            ):
                kinds[own.name] = "constexpr", number
                continue
            is_free &= is_whole and not own.do_not_specialize_on_alignment
            kinds[own.name] = kind, is_free and number % ALIGNMENT == 0
            passed.append(value if formal.is_array else np.array(number).astype(_NUMPY[kind])[()])
        for name, heuristic in self._heuristics.items():
            values[name] = values[name] if name in values else self._guess(name, heuristic, values)
        every = self._function.params
        rest = {one.name: ("constexpr", values.get(one.name, one.default)) for one in every}
        return tuple((rest | kinds).values()), passed

    def _type_of(self, own: Any, formal: Formal, number: Any) -> str:
        """Its launcher gets Python numbers, so only an annotation makes a scalar wider."""
        if formal.is_array:
            if (name := np.dtype(formal.dtype).name) not in _TYPES:
                raise mismatch(f"Triton has no type for {formal}")
            return f"*{_TYPES[name]}"
        if own.annotation_type in _NUMPY:
            return str(own.annotation_type)
        if type(number) is int:
            return "i32" if -(2**31) <= number < 2**31 else "i64" if number < 2**63 else "u64"
        if type(number) not in (bool, float):
            raise mismatch(f"Triton has no type for {formal}")
        return "u1" if type(number) is bool else "fp32"

    def _guess(self, name: str, heuristic: Any, values: dict[str, Any]) -> Any:
        try:
            return heuristic(values | self._options)
        except Exception as error:
            problem = f"the heuristic for {name} raised {type(error).__name__}: {error}"
            raise KernelFault(Status.MISMATCHED, f"{problem}. Give {name} in `defines`.") from None

    def compile(self, specialisation: Specialisation, is_emulated: bool) -> Compiled:
        """`triton.compile` would need its driver, and would call NVIDIA's assembler."""
        triton, function = triton_source.import_triton(), self._function
        signature = {
            one.name: kind for one, (kind, _) in zip(function.params, specialisation, strict=True)
        }
        places = [
            ((i,), kind == "constexpr", fact) for i, (kind, fact) in enumerate(specialisation)
        ]
        constants = {place: fact for place, is_constant, fact in places if is_constant}
        aligned = {
            p: [["tt.divisibility", ALIGNMENT]]
            for p, is_constant, fact in places
            if not is_constant and fact
        }
        with triton_source.aimed_at(self._capability) as target:
            try:
                source = triton.compiler.ASTSource(function, signature, constants, aligned)
                metadata, code = _run_stages(triton, target, source, self._options, is_emulated)
            except Exception as error:
                raise KernelFault(Status.BUILD_FAILED, self._explained(error)) from None
        if metadata["global_scratch_size"] or metadata["num_warps"] != self._options["num_warps"]:
            raise KernelFault(
                Status.NOT_EMULATED, "gputool cannot launch Triton's TMA or its warp specialisation"
            )
        return Compiled(metadata["name"], code, metadata["shared"], metadata["ptx"])

    def _explained(self, error: BaseException) -> str:
        """Triton counts lines from the `def`, and puts the cause last."""
        row = getattr(getattr(error, "node", None), "lineno", 1)
        kernels = triton_source.kernels_in(
            triton_source.parsed("".join(linecache.getlines(str(self._path))), self._path)
        )
        while error.__cause__:
            error = error.__cause__
        cause = getattr(error, "error_message", None) or f"{type(error).__name__}: {error}"
        return (
            f"{self._path.name}:{kernels[self._function.__name__].lineno + row - 1}: error: {cause}"
        )

    def is_users(self, file: str) -> bool:
        """The lines that code was inlined into come without their folders."""
        home = Path(triton_source.import_triton().__file__).parent
        is_own = file in (str(self._path), self._path.name)
        return is_own or not (
            Path(file).is_relative_to(home)
            or ((home / "language" / Path(file).name).is_file() and not Path(file).is_absolute())
        )


def _run_stages(
    triton: Any, target: Any, source: Any, chosen: dict[str, int], is_emulated: bool
) -> tuple[dict[str, Any], Any]:
    backend, ir = (
        triton.compiler.make_backend(target),
        importlib.import_module("triton._C.libtriton").ir,
    )
    # A stated PTX version spares it asking the assembler.
    with warnings.catch_warnings(action="ignore"):
        options = backend.parse_options(chosen | ({"ptx_version": 80} if is_emulated else {}))
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, source.language)
    if is_emulated:
        # libdevice is NVIDIA's. Without it, its functions stay calls, which the emulator has.
        object.__setattr__(options, "extern_libs", ())
        del stages["cubin"]
    context, metadata = ir.context(), {"target": target, **vars(options)}
    ir.load_dialects(context)
    backend.load_dialects(context)
    functions = backend.get_codegen_implementation(options)
    code = source.make_ir(target, options, functions, backend.get_module_map(), context)
    for name, stage in stages.items():
        code = stage(code, metadata)
        metadata |= {"ptx": code} if name == "ptx" else {}
    return metadata, code
