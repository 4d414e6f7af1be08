"""Checks that a kernel takes the arguments that its `kernel.yaml` lists.

A mismatch would otherwise show as garbage or a crash, far from its cause.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gputool.devices.status import KernelFault, Status
from gputool.spec.dtypes import DTYPES, type_of
from gputool.spec.errors import unknown
from gputool.spec.plan import Formal, Program

_DTYPES = {row.opencl: row for row in DTYPES.values()}
_MARK = "gputool-signature: "
# Codes: a scalar's size, plus 100 for a float; 200 for a pointer, plus the size of a float in it.
# Every name has a prefix, so that none of the user's macros rewrites it.
_CUDA_TRAITS = """
#line 1 "kernel.yaml"
#define GT_QUERY static constexpr __host__ __device__ int
template <class gt_T> struct gt_kind { enum { gt_code = sizeof(gt_T) }; };
template <> struct gt_kind<float> { enum { gt_code = 104 }; };
template <> struct gt_kind<double> { enum { gt_code = 108 }; };
template <class gt_T> struct gt_kind<gt_T *> { enum { gt_code = 200 }; };
template <> struct gt_kind<float *> { enum { gt_code = 204 }; };
template <> struct gt_kind<double *> { enum { gt_code = 208 }; };
template <class gt_T> struct gt_kind<const gt_T *> : gt_kind<gt_T *> {};
template <class... gt_Rest> struct gt_list {
    GT_QUERY gt_count() { return 0; }
    GT_QUERY gt_at(int) { return 0; }
};
template <class gt_T, class... gt_Rest> struct gt_list<gt_T, gt_Rest...> {
    GT_QUERY gt_count() { return 1 + sizeof...(gt_Rest); }
    GT_QUERY gt_at(int gt_i) {
        return gt_i ? gt_list<gt_Rest...>::gt_at(gt_i - 1) : (int)gt_kind<gt_T>::gt_code;
    }
};
template <class... gt_All> __host__ __device__ gt_list<gt_All...> gt_list_of(void (*)(gt_All...));
"""


@dataclass(frozen=True)
class Parameter:
    """As the OpenCL driver reports it. The type is empty where the driver does not say."""

    name: str
    type: str
    is_local: bool


def missing_entry(entry: str, present: Iterable[str]) -> KernelFault:
    return KernelFault(Status.MISMATCHED, f"entry: {unknown('entry point', entry, present)}")


def _mismatch(problem: str) -> KernelFault:
    return KernelFault(Status.MISMATCHED, f"arguments: {problem}. Make the two agree.")


def check_signature(entry: str, parameters: list[Parameter], formals: Sequence[Formal]) -> None:
    # A last __local pointer receives the dynamic shared memory.
    taken = parameters[:-1] if parameters and parameters[-1].is_local else parameters
    declared = f"{entry}({', '.join(f'{item.type} {item.name}' for item in parameters)})"
    if len(taken) != len(formals):
        raise _mismatch(f"{len(formals)} are listed, but {declared} takes {len(taken)}")
    names, listed = [item.name for item in taken], [formal.name for formal in formals]
    if names != listed and sorted(names) == sorted(listed):
        raise _mismatch(f"they are listed as {', '.join(listed)}, but the order is {declared}")
    for position, (parameter, formal) in enumerate(zip(taken, formals, strict=True), 1):
        if parameter.type and not _accepts(parameter, formal):
            raise _mismatch(f"argument {position} is {formal}, but the source has {declared}")


def _accepts(parameter: Parameter, formal: Formal) -> bool:
    if parameter.is_local or parameter.type.endswith("*") != formal.is_array:
        return False
    element = re.sub(r"(?<!\d)(2|3|4|8|16)?\s*\*$", "", parameter.type.replace("unsigned ", "u"))
    if element not in _DTYPES:
        return True
    actual, listed = _DTYPES[element], type_of(formal)
    # Bytes, and halves held as shorts, are often read through another type on purpose.
    if formal.is_array and 1 in (actual.itemsize, listed.itemsize):
        return True
    same_kind = actual.is_float == listed.is_float or listed.is_storage
    return same_kind and actual.itemsize == listed.itemsize


def with_signature_checks(program: Program) -> str:
    """CUDA and HIP cannot be asked about a kernel's arguments, so the compiler checks them."""
    checks = []
    for entry, formals in program.entries:
        kinds = f"decltype(gt_list_of(&{entry}))"
        counted = f"{kinds}::gt_count() == {len(formals)}"
        problem = f"{len(formals)} are listed, but {entry} takes another number"
        checks.append(f'static_assert({counted}, "{_MARK}{problem}");')
        for i, formal in enumerate(formals):
            row = type_of(formal)
            itemsize, is_float = row.itemsize, row.is_float and not row.is_storage
            if formal.is_array:
                codes = {200, 200 + itemsize * is_float}
            else:
                codes = {itemsize + 100 * is_float}
            matches = " || ".join(f"{kinds}::gt_at({i}) == {code}" for code in sorted(codes))
            problem = f"argument {i + 1} is {formal}, but {entry} takes another type"
            checks.append(f'static_assert(!({counted}) || {matches}, "{_MARK}{problem}");')
    return program.text + _CUDA_TRAITS + "\n".join(checks) + "\n"


def mismatch_in_log(log: str) -> KernelFault | None:
    failed = re.search(rf"error.*{_MARK}([^\"\n]*)", log)
    return _mismatch(failed[1]) if failed else None
