"""Builds the text of a kernel for the emulator, with the options that CuPy gives NVRTC."""

import re
from collections.abc import Sequence
from typing import Any

from gputool.emulator.cuda import intermediate
from gputool.emulator.cuda.frontend import WANTED, Source
from gputool.emulator.errors import BadSource
from gputool.emulator.ptx.addresses import Linkage
from gputool.emulator.ptx.externals import Unbuilt, readable
from gputool.hosting.capture.parameters import entry_and_types
from gputool.hosting.nvcc.image import Image
from gputool.hosting.python.arrays import card
from gputool.hosting.python.arrays.launching import loaded, symbol_in
from gputool.hosting.python.cupy.errors import CompileException, not_found
from gputool.hosting.python.cupy.places import GENERATED, kept
from gputool.hosting.python.outbox import settings
from gputool.hosting.python.session import installation, session
from gputool.hosting.server.kernels import CudaKernel
from gputool.hosting.server.modules import Symbol, Unit
from gputool.source.line_marks import LINE_MARK

# The mangled name of this has a kernel's types, which that of an `extern "C"` kernel does not.
_TYPES_OF = "template <class T> __device__ void gt_types_of() {}"


class Program:
    """Each of its kernels is built alone. They share its variables."""

    def __init__(self, text: str, options: Sequence[str], backend: str = "nvrtc") -> None:
        self._text = re.sub(r'[<"]thrust/complex\.h[>"]', "<cupy/complex.cuh>", text)
        self._flags = [*settings().flags, *options, "-ftz=true"]
        self._flags += ["--device-as-default-execution-space"] * (backend == "nvrtc")
        # A variable lasts as long as the symbol that it was loaded for.
        self._variables: dict[str, Symbol] = {}
        self._linkage, self._is_for_nvrtc = Linkage(), backend == "nvrtc"

    def _read(self, name: str, wanted: Sequence[str]) -> tuple[Source, Image]:
        toolchain, architecture = installation().toolchain, card.architecture()
        flags = self._flags + ["-D__CUDACC_RTC__"] * self._is_for_nvrtc
        try:
            source = Source(toolchain, architecture, self._text, _TYPES_OF, wanted, flags)
        except BadSource as error:
            if f"undeclared identifier '{name}'" in str(error):
                raise not_found(name) from None
            raise CompileException(str(error)) from None
        plain = re.sub(f"{LINE_MARK.pattern}\n", "", self._text)
        return source, Image(
            str(kept(plain, f"{re.match(r'[A-Za-z0-9_]*', name)[0]}.cu")),  # type: ignore[index]
            re.sub(rf"(?m)^@({WANTED}|llvm\.(compiler\.)?used).*", "", source.ir),
            architecture.capability,
            architecture.capability,
            self._flags,
            source.fuses,
            libraries=[*source.libraries, GENERATED],
            unasked_constants=list(source.extra_variables),
            struct_copies=[f"{file}:{n}" for file, n in intermediate.lines_of_copies(source.ir)],
            remarks=source.remarks,
            unchecked=source.unchecked,
        )

    def kernel(self, name: str, is_expression: bool = False) -> CudaKernel:
        """`name` is the linker's, unless it is one of a module's `name_expressions`."""
        entry = name if is_expression else readable(name)
        with session().turn(keeps_order=True):
            wanted = (f"&{entry}", f"&gt_types_of<decltype(*&{entry})>")
            source, image = self._read(entry, wanted)
            linked_as, of_types = (_wanted(source, i) for i in range(2))
            if linked_as != name and not is_expression:
                raise not_found(name, '. Declare it `extern "C"`')
            symbol = symbol_in(image, linked_as, Unit(linkage=self._linkage))
            spelt = Symbol(of_types, None, symbol.unit).signature.partition("(&)")[2]
            symbol.signature = f"{entry}({', '.join(entry_and_types(spelt)[1] or ())})"
            try:
                return loaded(symbol)
            except Unbuilt as error:
                failure = source.failure_of(*error.args)
                is_wrong = isinstance(failure, BadSource)
                raise (CompileException(str(failure)) if is_wrong else failure) from None

    def variable(self, name: str) -> Any:
        """Its bytes."""
        with session().turn(keeps_order=True):
            if name not in self._variables:
                source, image = self._read(name, [f"&{name}"])
                unit = Unit(linkage=self._linkage)
                self._variables[name] = symbol_in(image, _wanted(source, 0), unit)
            allocation = session().process.modules.variable_of(self._variables[name]).allocation
            assert allocation
            return allocation.data


def _wanted(source: Source, index: int) -> str:
    """The linker's name for it."""
    value = re.search(rf"(?m)^@{WANTED}{index} =(.*)", source.ir)
    assert value
    return str(intermediate.SYMBOL.findall(value[1])[0])
