"""Builds a program, and loads it into a context of the emulator."""

import contextlib
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import platformdirs

from gputool.devices import machine
from gputool.devices.compilers import grid_sync
from gputool.devices.compilers.signatures import build_failure, signature_checks
from gputool.devices.emulated.allowances import allowed_kinds
from gputool.devices.folders import private_folder, why_unwritable
from gputool.devices.numba import compiler as numba_compiler
from gputool.devices.status import KernelFault, Status
from gputool.devices.triton.compiler import Compiled
from gputool.devices.triton.kernels import TritonKernel
from gputool.devices.worker.child import announce
from gputool.emulator.architectures import DEFAULT_ARCHITECTURE, Architecture
from gputool.emulator.cache import Cache
from gputool.emulator.context import Context
from gputool.emulator.cuda import clang
from gputool.emulator.cuda.frontend import WANTED, Source
from gputool.emulator.cuda.hip import HipSource
from gputool.emulator.engine.native import Native
from gputool.emulator.errors import BadLaunch, BadSource, TooLarge, ToolchainError, Unsupported
from gputool.emulator.kernel import Kernel
from gputool.emulator.launching import LaunchOrder
from gputool.emulator.limits import check_cluster, check_launch
from gputool.emulator.module import Module
from gputool.emulator.ptx.externals import Unbuilt, readable
from gputool.emulator.toolchain import Toolchain
from gputool.spec.plan import Allowance, Launch, Program

# The engine's first build takes seconds, and must not be taken for a driver that hangs.
ENGINE_BUILD_S = 180.0
ONLY_OPTIMISED = (
    "the kernel is too large to run unoptimised, so a fault that the optimiser removes is not seen"
)


@dataclass(frozen=True)
class Build:
    program: Program
    module: Module
    kernels: Mapping[str, Kernel]
    # The name in the module of each variable that is an argument.
    symbols: Mapping[str, str] = field(default_factory=dict)
    # What the user should know of how it was built.
    remarks: Sequence[str] = ()
    # Why a card would not run this code, if it would not.
    unchecked: str | None = None
    # The entries that sync their grid.
    syncing: Collection[str] = ()
    # For Triton: that its compiler deals a block's work to threads.
    runs_tiles: bool = False

    @property
    def runs_in_lockstep(self) -> bool:
        """The lanes of AMD's warps always meet again."""
        return self.program.language == "hip"

    def order_for(
        self, launch: Launch, arguments: Sequence[int | bytes], allowed: Sequence[Allowance] = ()
    ) -> LaunchOrder:
        """Raises KernelFault where a card would refuse the launch."""
        kernel = self.kernels[launch.entry]
        grid_sync.check_cooperative(launch, launch.entry in self.syncing)
        with translated_errors(self.program):
            check_launch(kernel, launch.grid, launch.block, launch.shared_memory)
        try:
            check_cluster(kernel, launch.grid, launch.cluster)
        except BadLaunch as error:
            raise KernelFault(Status.PAST_LIMIT, f"a card would refuse it: {error}") from None
        lines = {line for site in kernel.sites for line in site.lines} if allowed else ()
        kinds = {line: allowed_kinds(allowed, line) for line in lines}
        return LaunchOrder(
            kernel,
            launch.grid,
            launch.block,
            arguments,
            launch.shared_memory,
            self.runs_tiles,
            kinds,
            cluster=launch.cluster,
        )

    def changed_variables(self) -> set[str]:
        """The names of those that a launch has changed, and that are no arguments."""
        return set(map(readable, set(self.module.changed()) - set(self.symbols.values())))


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


def new_context(architecture: Architecture = DEFAULT_ARCHITECTURE) -> Context:
    return Context(native(), architecture, machine.allowed_cores())


@contextlib.contextmanager
def translated_errors(program: Program) -> Iterator[None]:
    try:
        yield
    except BadSource as error:
        raise build_failure(str(error), program) from None
    except BadLaunch as error:
        raise KernelFault(Status.PAST_CAPACITY, str(error)) from None
    except Unsupported as error:
        what, where, *_ = *error.args, ""
        raise KernelFault(
            Status.NOT_EMULATED, f"{where}the emulator does not have {what}"
        ) from None
    except (ToolchainError, MemoryError, OSError) as error:
        raise KernelFault(Status.MACHINE_FAILED, str(error)) from None


# The two builds of a configuration follow each other closely.
_source = functools.lru_cache(4)(Source)
_hip_source = functools.lru_cache(4)(HipSource)


def _symbol_of(module: Module, index: int) -> str:
    """The linker's name for one of the addresses that were wanted of the source."""
    pointer = module.parsed.variables[f"{WANTED}{index}"].initial
    return pointer.removeprefix("generic(").removesuffix(")")


def build_cuda(context: Context, program: Program) -> Build:
    with translated_errors(program):
        try:
            return _built_as_asked(context, program)
        except TooLarge:
            if program.is_optimised:
                raise
        build = _built_as_asked(context, replace(program, is_optimised=True))
    return replace(build, remarks=[*build.remarks, ONLY_OPTIMISED])


def _built_as_asked(context: Context, program: Program) -> Build:
    entries, variables = list(dict(program.entries)), [formal.name for formal in program.symbols]
    wanted = tuple(f"&{name}" for name in (*entries, *variables))
    checks = signature_checks(program)
    read = _hip_source if program.language == "hip" else _source
    source = read(toolchain(), context.architecture, program.text, checks, wanted, program.flags)
    ptx = source.ptx(program.is_optimised)
    module = context.load(ptx, program.is_optimised, source.is_users, source.extra_variables)
    symbols = {name: _symbol_of(module, i) for i, name in enumerate((*entries, *variables))}
    try:
        kernels = {entry: module.kernel(symbols[entry]) for entry in entries}
    except Unbuilt as error:
        raise source.failure_of(*error.args) from None
    syncing = grid_sync.syncing_functions(ptx, grid_sync.ON_THE_EMULATOR)
    return Build(
        program,
        module,
        kernels,
        symbols={name: symbols[name] for name in variables},
        remarks=source.remarks,
        unchecked=source.unchecked,
        syncing=[entry for entry in entries if symbols[entry] in syncing],
    )


def build_triton(context: Context, kernel: TritonKernel, entry: str, compiled: Compiled) -> Build:
    with translated_errors(kernel.program):
        module = context.load(compiled.ptx, True, kernel.is_users)
        kernels = {entry: module.kernel(compiled.name)}
    return Build(kernel.program, module, kernels, runs_tiles=True)


def build_numba(context: Context, program: Program, entry: str, compiled: Any) -> Build:
    """`compiled` is Numba's, for one signature."""

    def built(is_optimised: bool) -> Build:
        ptx = clang.remembered_ptx(toolchain(), context.architecture, ir, is_optimised, True)
        module = context.load(ptx, is_optimised, lambda file: not file.startswith(libraries))
        kernels = {entry: module.kernel(numba_compiler.symbol_of(compiled))}
        return Build(program, module, kernels, syncing=[entry] * compiled.cooperative)

    with translated_errors(program):
        libraries = numba_compiler.libraries()
        ir = numba_compiler.ir_of(toolchain(), context.architecture, compiled)
        try:
            return built(program.is_optimised)
        except TooLarge:
            return replace(built(True), remarks=[ONLY_OPTIMISED])
