"""Has Numba compile kernels with no driver and no NVVM, as far as LLVM IR."""

import contextlib
import functools
import importlib
import linecache
import re
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from gputool.emulator.architectures import Architecture
from gputool.emulator.errors import Unsupported
from gputool.emulator.numba.translation import symbol_for, translated
from gputool.emulator.ptx.externals import OUTSIDE_AXIS
from gputool.emulator.toolchain import Toolchain

# That of 64-bit PTX, which Numba takes the sizes of its types from.
_LAYOUT = "e-p:64:64:64-i1:8:8-i64:64:64-i128:128:128-v16:16:16-v32:32:32-n16:32:64"
_NVVM = SimpleNamespace(
    data_layout=_LAYOUT, get_ir_version=lambda: (2, 0, 3, 1), get_version=lambda: (2, 0)
)
# Numba links these itself, and the translation has what kernels take from them.
_NUMBAS_OWN_FILES = ("cpp_function_wrappers.cu",)
_DECLARED = re.compile(r"(\w+)\s*(?::[^=]*)?=[^=]*\.array\(", re.ASCII)


def _module(name: str) -> Any:
    return importlib.import_module(f"numba.cuda.{name}")


def libraries() -> tuple[str, ...]:
    """The folders of the code that is Numba's own."""
    return tuple(
        f"{Path(sys.modules[name].__file__ or '').parent}/" for name in ("numba", "numba.cuda")
    )


def _with_lines(initialise: Any) -> Any:
    def initialise_with_lines(self: Any, *arguments: Any, **keywords: Any) -> None:
        initialise(self, *arguments, **keywords)
        self.targetoptions = {**self.targetoptions, "lineinfo": True}

    return initialise_with_lines


def _name_at(builder: Any) -> str | None:
    """The variable that the line at hand gives a new array to."""
    if not builder.debug_metadata:
        return None
    place = dict(builder.debug_metadata.operands)
    file = dict(dict(place["scope"].operands)["file"].operands)
    line = linecache.getline(str(Path(file["directory"], file["filename"])), place["line"])
    declared = _DECLARED.search(line)
    return declared[1] if declared else None


def _with_names(make_array: Any) -> Any:
    """Numba names a shared or local array only by a number."""

    def make_named_array(context: Any, builder: Any, **keywords: Any) -> Any:
        if name := _name_at(builder):
            # As C++ names a function's static variable.
            scope = f"{builder.function.name}{len(builder.module.globals)}"
            owner = f"f{uuid.uuid5(uuid.NAMESPACE_OID, scope).hex}".replace("e", "g")
            is_shared = "smem" in keywords["symbol_name"]
            keywords["symbol_name"] = (
                f"_ZZ{len(owner)}{owner}E{len(name)}{name}" if is_shared else name
            )
        return make_array(context, builder, **keywords)

    return make_named_array


def _with_axis_checks(item_pointer: Any) -> Any:
    """An index past its axis may land on another element, where memory shows nothing wrong."""
    from llvmlite import ir

    def checked_item_pointer(
        context: Any,
        builder: Any,
        data: Any,
        shape: Any,
        strides: Any,
        layout: Any,
        inds: Any,
        wraparound: bool = False,
        boundscheck: bool = False,
    ) -> Any:
        is_for_a_card = builder.module.triple.startswith("nvptx")
        if is_for_a_card and _is_an_element(sys._getframe(1)):
            report = builder.module.globals.get(OUTSIDE_AXIS) or ir.Function(
                builder.module, ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3), OUTSIDE_AXIS
            )
            for index, extent in zip(inds, shape, strict=False):
                least = builder.neg(extent) if wraparound else index.type(0)
                before = builder.icmp_signed("<", index, least)
                with builder.if_then(builder.or_(before, builder.icmp_signed(">=", index, extent))):
                    builder.call(report, [index, extent, index.type(len(shape))])
        return item_pointer(
            context, builder, data, shape, strides, layout, inds, wraparound, boundscheck
        )

    return checked_item_pointer


def _is_an_element(frame: Any) -> bool:
    """Otherwise it is the start of a slice, which may lie at the very end."""
    caller = frame.f_back.f_locals if frame.f_code.co_name == "get_item_pointer" else frame.f_locals
    return not any("slice" in str(kind) for kind in caller.get("index_types", ()))


@contextlib.contextmanager
def without_a_driver(architecture: Architecture) -> Iterator[None]:
    dispatcher, lowering, library = map(_module, ("dispatcher", "cudaimpl", "codegen"))
    device = SimpleNamespace(compute_capability=divmod(architecture.capability, 10))
    replacements = [
        (_module("cudadrv.nvvm"), "NVVM", lambda: _NVVM),
        (dispatcher, "get_current_device", lambda: device),
        # Numba only searches this text for the names of functions.
        (library.CUDACodeLibrary, "get_asm_str", lambda self, cc=None: self.get_llvm_str()),
        (dispatcher._Kernel, "bind", lambda self: None),
        # A run on a card must never find what was built for the emulator.
        (dispatcher.CUDADispatcher, "enable_caching", lambda self: None),
        (dispatcher.CUDADispatcher, "__init__", _with_lines(dispatcher.CUDADispatcher.__init__)),
        (lowering, "_generic_array", _with_names(lowering._generic_array)),
        (
            lowering.cgutils,
            "get_item_pointer2",
            _with_axis_checks(lowering.cgutils.get_item_pointer2),
        ),
    ]
    with contextlib.ExitStack() as patches:
        for replacement in replacements:
            patches.enter_context(mock.patch.object(*replacement))
        yield


def symbol_of(kernel: Any) -> str:
    return symbol_for(kernel.py_func.__name__)


def ir_of(toolchain: Toolchain, architecture: Architecture, kernel: Any) -> str:
    """`kernel` is one signature of a `@cuda.jit` function, compiled `without_a_driver`."""
    library = kernel.library
    for file in library._linking_files:
        if not (name := str(getattr(file, "name", file))).endswith(_NUMBAS_OWN_FILES):
            raise Unsupported(f"a way to link {Path(name).name} with a Numba kernel")
    first, *others = library.llvm_strs
    if "cuda.kernel.wrapper" in first:
        # It has the line of the decorator, which no finding needs.
        first = re.sub(r'directory: "[^"]*"', lambda _: f'directory: "{libraries()[0]}"', first)
    modules = [first, *sorted(set(others))]
    translate = functools.partial(translated, toolchain, architecture, modules)
    return translate(kernel.entry_name, symbol_of(kernel), _module("cudadrv.nvvm").llvm_replace)
