"""Builds a program for the emulator."""

import contextlib
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import platformdirs

from gputool.devices import grid_sync, machine
from gputool.devices.cuda_signatures import build_failure, signature_checks
from gputool.devices.folders import private_folder, why_unwritable
from gputool.devices.status import KernelFault, Status
from gputool.devices.triton_compiler import Compiled
from gputool.devices.triton_kernels import TritonKernel
from gputool.devices.worker.child import announce
from gputool.emulator.cache import Cache
from gputool.emulator.cuda.frontend import WANTED, Source
from gputool.emulator.engine.native import Native
from gputool.emulator.errors import BadSource, ToolchainError, Unsupported
from gputool.emulator.kernel import Kernel
from gputool.emulator.module import Module
from gputool.emulator.ptx.externals import Unbuilt
from gputool.emulator.toolchain import Toolchain
from gputool.spec.plan import Program

# The engine's first build takes seconds, and must not be taken for a driver that hangs.
ENGINE_BUILD_S = 180.0


@dataclass(frozen=True)
class Build:
    module: Module
    kernels: Mapping[str, Kernel]
    # The name in the module of each variable that is an argument.
    symbols: Mapping[str, str] = field(default_factory=dict)
    # What the user should know of how it was built.
    remarks: Sequence[str] = ()
    # What Triton's compiler needs for itself.
    shared_bytes: int = 0
    # Why a card would not run this code, if it would not.
    unchecked: str | None = None
    # The entries that sync their grid.
    syncing: Collection[str] = ()


@functools.cache
def toolchain() -> Toolchain:
    usual = platformdirs.user_cache_path("gputool", False) / "emulator"
    facts = machine.cpu_facts()
    features = f"{machine.cpu_name()} {facts.get('flags') or facts.get('Features')}"
    cache = Cache(private_folder() / "emulator" if why_unwritable(usual) else usual)
    cache.tidy()
    return Toolchain(cache, features)


@functools.cache
def native() -> Native:
    announce(ENGINE_BUILD_S, "build")
    return Native(toolchain())


@contextlib.contextmanager
def translated_errors(program: Program) -> Iterator[None]:
    try:
        yield
    except BadSource as error:
        raise build_failure(str(error), program) from None
    except Unsupported as error:
        what, where, *_ = *error.args, ""
        raise KernelFault(
            Status.NOT_EMULATED, f"{where}the emulator does not have {what}"
        ) from None
    except (ToolchainError, MemoryError, OSError) as error:
        raise KernelFault(Status.MACHINE_FAILED, str(error)) from None


# The two builds of a configuration follow each other closely.
_source = functools.lru_cache(4)(Source)


def build_for(program: Program) -> Build:
    entries, symbols = list(dict(program.entries)), [one.name for one in program.symbols]
    wanted = tuple(f"&{name}" for name in (*entries, *symbols))
    with translated_errors(program):
        engine = native()
        source = _source(
            toolchain(), program.text, signature_checks(program), wanted, program.flags
        )
        ptx = source.ptx(program.is_optimised)
        module = Module(
            engine, ptx, program.is_optimised, lambda file: not file.startswith(source.libraries)
        )
        pointers = (module.parsed.variables[f"{WANTED}{i}"].initial for i in range(len(wanted)))
        names = [one.removeprefix("generic(").removesuffix(")") for one in pointers]
        try:
            kernels = {
                entry: module.kernel(name) for entry, name in zip(entries, names, strict=False)
            }
        except Unbuilt as error:
            raise source.failure_of(*error.args) from None
    remarks = [
        f"a device function that the kernel does not call was left out: {one}"
        for one in source.unbuilt[:3]
    ]
    if source.missing_headers:
        remarks.append(f"not found, and taken as empty: {', '.join(source.missing_headers)}")
    syncing = grid_sync.syncing_functions(ptx, grid_sync.ON_THE_EMULATOR)
    return Build(
        module,
        kernels,
        symbols=dict(zip(symbols, names[len(entries) :], strict=True)),
        remarks=[*source.remarks, *remarks],
        unchecked=source.unchecked,
        syncing=[entry for entry, name in zip(entries, names, strict=False) if name in syncing],
    )


def build_for_triton(kernel: TritonKernel, entry: str, compiled: Compiled) -> Build:
    with translated_errors(kernel.program):
        module = Module(native(), compiled.ptx, True, kernel.is_users)
        return Build(
            module, {entry: module.kernel(compiled.name)}, shared_bytes=compiled.shared_bytes
        )
