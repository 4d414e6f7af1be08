"""The device code that a program has registered: its kernels and its variables."""

import functools
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field

from gputool.emulator.architectures import ARCHITECTURES
from gputool.emulator.context import Context
from gputool.emulator.cuda import clang
from gputool.emulator.cuda.device_code import DeviceCode, linked
from gputool.emulator.kernel import Kernel
from gputool.emulator.module import Module
from gputool.emulator.ptx.addresses import Linkage
from gputool.emulator.ptx.externals import readable
from gputool.emulator.ptx.lowering import Site
from gputool.emulator.toolchain import Toolchain
from gputool.hosting.nvcc.image import Image, unpacked
from gputool.hosting.server.failures import CallFailed, Stopped
from gputool.hosting.server.heap import Buffer, Heap
from gputool.hosting.server.reporter import Reporter

FOREIGN = (
    "some of its device code was built by NVIDIA's compiler, or by another version of gputool. "
    "Clean its build, and build it under `gputool run`"
)


def without_file_mark(name: str) -> str:
    """In relocatable code, clang makes a static symbol's name unique."""
    return re.sub(r"__(intern|static)__\w+$", "", name)


@dataclass(eq=False)
class Unit:
    """The files whose device code is linked together: one, or all that are relocatable."""

    images: list[Image] = field(default_factory=list)
    linkage: Linkage = field(default_factory=Linkage)
    # The loaded modules, whose variables last as long as they do.
    modules: list[Module] = field(default_factory=list)
    code: DeviceCode | None = None

    @property
    def libraries(self) -> tuple[str, ...]:
        return tuple({folder for image in self.images for folder in image.libraries})

    def is_users(self, file: str) -> bool:
        return not file.startswith(self.libraries)


@dataclass(eq=False)
class Symbol:
    """A kernel or a variable."""

    name: str
    # None if another compiler built it.
    image: Image | None
    unit: Unit

    @functools.cached_property
    def signature(self) -> str:
        """As C++ spells it."""
        mangled = without_file_mark(self.name)
        try:
            return (
                subprocess.run(["c++filt", mangled], capture_output=True, text=True).stdout.strip()
                or mangled
            )
        except OSError:
            return readable(mangled)

    @property
    def is_the_users(self) -> bool:
        return not re.match(r"_ZN\d+(cub|thrust|cuda)\d", self.name)

    @property
    def short_name(self) -> str:
        return readable(without_file_mark(self.name))


class Modules:
    def __init__(
        self, toolchain: Toolchain, context: Context, heap: Heap, reporter: Reporter
    ) -> None:
        self._toolchain, self._context, self._heap, self._reporter = (
            toolchain,
            context,
            heap,
            reporter,
        )
        self._images: dict[int, tuple[Image | None, Unit]] = {}
        self._relocatable = Unit()
        self._unloaded: dict[Unit, list[Image]] = {}
        # By their addresses in the host's code.
        self.kernels: dict[int, Symbol] = {}
        self.variables: dict[int, Symbol] = {}
        self.has_stream_per_thread = False

    def add_image(self, handle: int, data: bytes) -> None:
        image = unpacked(data)
        unit = self._relocatable if image and image.is_relocatable else Unit()
        self._images[handle] = image, unit
        if image:
            self.add(image, unit)

    def add(self, image: Image, unit: Unit) -> Unit:
        self._context.architecture = ARCHITECTURES[image.capability]
        unit.images.append(image)
        unit.code = None
        self._unloaded.setdefault(unit, []).append(image)
        self.has_stream_per_thread |= image.has_stream_per_thread
        self._reporter.stacks.libraries.update(image.libraries)
        return unit

    def add_symbol(self, table: dict[int, Symbol], handle: int, address: int, name: str) -> None:
        table[address] = Symbol(name, *self._images[handle])

    @property
    def images(self) -> list[Image]:
        return [image for image, _ in self._images.values() if image]

    def kernel_at(self, address: int) -> Symbol:
        if (symbol := self.kernels.get(address)) is None:
            raise CallFailed("InvalidDeviceFunction", f"{address:#x} is not a __global__ function")
        return symbol

    def variable_at(self, address: int) -> Buffer:
        if (symbol := self.variables.get(address)) is None:
            reason = (
                "its symbol is not a __device__ or __constant__ variable. Pass the variable, not "
                "a pointer or a name"
            )
            raise CallFailed("InvalidSymbol", reason)
        return self.variable_of(symbol)

    def variable_of(self, symbol: Symbol) -> Buffer:
        if symbol.image is None:
            raise Stopped(FOREIGN)
        self._load_variables(symbol.unit)
        if symbol.name not in symbol.unit.linkage.addresses:
            raise CallFailed(
                "InvalidSymbol", f"the device code has no variable {symbol.short_name} to change"
            )
        buffer = self._heap.near(symbol.unit.linkage.addresses[symbol.name])
        assert buffer
        return buffer

    def load_image(self, handle: int) -> None:
        self._load_variables(self._images[handle][1])

    def _load(self, unit: Unit, image: Image, ir: str, is_optimised: bool) -> Module:
        how = (ARCHITECTURES[image.capability], ir, is_optimised, image.fuses)
        ptx = clang.remembered_ptx(self._toolchain, *how)
        uncounted = {name for each in unit.images for name in each.unasked_constants}
        unit.modules.append(
            module := self._context.load(ptx, is_optimised, unit.is_users, uncounted, unit.linkage)
        )
        return module

    def _load_variables(self, unit: Unit) -> None:
        """They get their memory from a build with no kernel, and every later build shares it."""
        for image in self._unloaded.pop(unit, ()):
            for remark in image.remarks:
                self._reporter.remark("build", f"{image.source}: {remark}")
            code = DeviceCode(image.ir)
            unit.linkage.functions.extend(
                name for name in code.pointed_to if name not in unit.linkage.functions
            )
            if len(unit.images) == 1:
                unit.code = code
            if not (
                names := [name for name in code.variables if name not in unit.linkage.addresses]
            ):
                continue
            module = self._load(unit, image, code.ir_for(None), is_optimised=False)
            addresses = {
                name: module.address_of(name) for name in names if name in module.parsed.variables
            }
            for name in image.managed_variables:
                addresses[name] = self._share(unit, module, name) or addresses[name]
            unit.linkage.addresses.update(addresses)

    def reset_variables(self) -> None:
        for _, unit in self._images.values():
            for module in unit.modules:
                module.reset()
        self._heap.forget_variables()

    def _share(self, unit: Unit, module: Module, name: str) -> int | None:
        """Moves a managed variable to the address that the host has for it."""
        for address, symbol in self.variables.items():
            if symbol.unit is unit and symbol.name == name:
                first_value = module.variable(name).data
                buffer = self._heap.register(address, first_value.size, None, symbol.short_name)
                assert buffer.allocation
                buffer.allocation.data[:] = first_value
                return address
        return None

    def code_of(self, symbol: Symbol) -> DeviceCode:
        if symbol.image is None:
            raise Stopped(FOREIGN)
        unit = symbol.unit
        self._load_variables(unit)
        unit.code = unit.code or DeviceCode(
            linked(self._toolchain, [image.ir for image in unit.images])
        )
        return unit.code

    def build(self, symbol: Symbol, is_optimised: bool, sites: Sequence[Site] = ()) -> Kernel:
        ir = self.code_of(symbol).ir_for(symbol.name)
        assert symbol.image
        return self._load(symbol.unit, symbol.image, ir, is_optimised).kernel(symbol.name, sites)
