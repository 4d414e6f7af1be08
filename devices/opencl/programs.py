"""Builds OpenCL programs, and checks their signatures."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import Any

import pyopencl as cl

from gputool.devices.opencl import pocl_header, signatures
from gputool.devices.opencl.signatures import Parameter
from gputool.devices.protocol import DeviceInfo
from gputool.devices.signatures import missing_entry
from gputool.devices.status import KernelFault, Status
from gputool.spec.plan import Formal, Program

# The errors of clang, on which nearly all drivers are built, for a type that the device lacks.
_NEEDS = {
    "float16": r"cl_khr_fp16|'(__\w+ |const )*half\d*(\[\d+\])?'",
    "float64": r"cl_khr_fp64|'(__\w+ |const )*double\d*(\[\d+\])?'",
}
_OUT_OF_MEMORY = (cl.status_code.OUT_OF_HOST_MEMORY, cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE)


def fault_of(error: Exception, status: Status) -> KernelFault:
    # pyopencl puts the same status three times, and the device, before a compiler's log.
    log = re.search(r"(?s)Build on <.*?>:\n(.*?)(\(options: .*)?$", str(error))
    status = Status.MACHINE_FAILED if getattr(error, "code", 0) in _OUT_OF_MEMORY else status
    return KernelFault(status, (log and log[1].strip()) or str(error).strip())


@contextlib.contextmanager
def faults(status: Status) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise fault_of(error, status) from None


class Compiler:
    def __init__(self, info: DeviceInfo, context: Any) -> None:
        self._info, self._context = info, context
        # Asking takes a build, so a type is only asked about once for each way it is declared.
        self._right_widths: set[object] = set()

    def kernels(self, program: Program) -> dict[str, tuple[Any, list[Parameter]]]:
        with self._missing_types():
            built = self._build(program.text, program)
            with faults(Status.BUILD_FAILED):
                present = {kernel.function_name: kernel for kernel in built.all_kernels()}
        kernels, opaque = {}, []
        for entry, formals in program.entries:
            if entry not in present:
                raise missing_entry(entry, present)
            kernels[entry] = present[entry], (parameters := _parameters(present[entry]))
            signatures.check_signature(entry, parameters, formals)
            opaque += signatures.opaque_pairs(parameters, formals)
        keys = {pair: _width_key(*pair, program.text) for pair in opaque}
        if pairs := [pair for pair in opaque if keys[pair] not in self._right_widths]:
            try:
                self._build(program.text + signatures.width_checks(pairs), program)
            except KernelFault as fault:
                if wrong := signatures.wrong_width(fault.message, pairs):
                    raise wrong from None
            self._right_widths.update(keys.values())
        return kernels

    def _build(self, text: str, program: Program) -> Any:
        with faults(Status.BUILD_FAILED), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            # pyopencl's cache holds binaries, which have no argument information.
            flags = [*program.flags, "-cl-kernel-arg-info"]
            if short := pocl_header.with_declarations(self._context.devices[0], text):
                with contextlib.suppress(cl.RuntimeError):
                    program_of_short = cl.Program(self._context, short)
                    return program_of_short.build([*flags, pocl_header.FLAG], cache_dir=False)
            return cl.Program(self._context, text).build(flags, cache_dir=False)

    @contextlib.contextmanager
    def _missing_types(self) -> Iterator[None]:
        try:
            yield
        except KernelFault as fault:
            for dtype, has in (("float16", self._info.fp16), ("float64", self._info.fp64)):
                if not has and (line := re.search(f".*error: .*({_NEEDS[dtype]})", fault.message)):
                    place = re.search(r"[\w.-]+\.\w+:\d+", line[0])
                    raise self._info.lacks(dtype, f" ({place[0]})" if place else "") from None
            raise


def _width_key(parameter: Parameter, formal: Formal, text: str) -> object:
    aliases = re.findall(rf"\btypedef (?:float|double) {re.escape(parameter.type)};", text)
    # Without the macros that come first, which differ in each configuration.
    return parameter.type, formal.dtype, tuple(aliases) or hash(text.partition("#line")[2])


def _parameters(kernel: Any) -> list[Parameter]:
    query = cl.kernel_arg_info
    parameters = []
    for i in range(kernel.num_args):
        try:
            name, type_name, space = (
                kernel.get_arg_info(i, key)
                for key in (query.NAME, query.TYPE_NAME, query.ADDRESS_QUALIFIER)
            )
        except cl.RuntimeError:
            # Some drivers keep no argument information. The count can still be checked.
            name, type_name, space = "", "", None
        parameters.append(
            Parameter(name, type_name, space == cl.kernel_arg_address_qualifier.LOCAL)
        )
    return parameters
