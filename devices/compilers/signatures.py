"""CUDA and HIP cannot be asked about a kernel's arguments, so the compiler checks them."""

import itertools
import re

import numpy as np

from gputool.devices.signatures import mismatch, missing_entry
from gputool.devices.status import KernelFault, Status
from gputool.source.templates import function_of
from gputool.spec.dtypes import rows_of
from gputool.spec.plan import Formal, Program

_MARK = "gputool-signature: "
# A variable with this prefix holds the bytes of each symbol.
SIZE_OF = "gt_size_of_"
_PLACE_IN_CHECKS = re.compile(r"kernel\.yaml(:\d+(:\d+)?|\(\d+\)):")
# What compilers say of the text after a source that lacks a closing brace.
_UNCLOSED = re.compile(
    r"(?m)^(.*error: namespaces can only be defined in|kernel\.yaml\S* error: "
    r"(templates can only be declared|a template declaration is not allowed|expected (a )?.\}))"
)
# Each parameter's code is its kind, plus its size or that of what it points to.
_WHOLE, _FLOAT, _CLASS, _POINTER = 0, 2**24, 2**25, 2**26
# Every name has a prefix, so that none of the user's macros rewrites it.
_TRAITS = f"""
#line 1 "kernel.yaml"
#define GT_QUERY static constexpr __host__ __device__ int
template <class gt_T, int gt_N = sizeof(gt_T)> __host__ __device__ char (&gt_bytes(int))[gt_N];
template <class gt_T> __host__ __device__ char (&gt_bytes(long))[1];
template <class gt_T> struct gt_kind {{
    enum {{ gt_is_class = __is_class(gt_T) || __is_union(gt_T) }};
    enum {{ gt_code = (int)gt_is_class * {_CLASS} + sizeof(gt_bytes<gt_T>(0)) }};
}};
template <> struct gt_kind<void> {{ enum {{ gt_code = 1 }}; }};
template <> struct gt_kind<float> {{ enum {{ gt_code = {_FLOAT} + 4 }}; }};
template <> struct gt_kind<double> {{ enum {{ gt_code = {_FLOAT} + 8 }}; }};
template <class gt_T> struct gt_kind<const gt_T> : gt_kind<gt_T> {{}};
template <class gt_T> struct gt_kind<volatile gt_T> : gt_kind<gt_T> {{}};
template <class gt_T> struct gt_kind<const volatile gt_T> : gt_kind<gt_T> {{}};
template <class gt_T> struct gt_kind<gt_T *> {{
    enum {{ gt_code = {_POINTER} | gt_kind<gt_T>::gt_code }};
}};
template <class... gt_Rest> struct gt_list {{
    GT_QUERY gt_count() {{ return 0; }}
    GT_QUERY gt_at(int) {{ return 0; }}
}};
template <class gt_T, class... gt_Rest> struct gt_list<gt_T, gt_Rest...> {{
    GT_QUERY gt_count() {{ return 1 + sizeof...(gt_Rest); }}
    GT_QUERY gt_at(int gt_i) {{
        return gt_i ? gt_list<gt_Rest...>::gt_at(gt_i - 1) : (int)gt_kind<gt_T>::gt_code;
    }}
}};
template <class... gt_All> __host__ __device__ gt_list<gt_All...> gt_list_of(void (*)(gt_All...));
"""


def _accepts(code: str, formal: Formal) -> str:
    """The condition, in C++, on the code of the parameter."""
    dtype = np.dtype(formal.dtype)
    size, row = dtype.itemsize, rows_of(dtype)[0]
    if formal.is_literal:
        small = f"{code} >= {_POINTER} || {code} % {_FLOAT} <= 8"
        whole = f"{code} < {_FLOAT}" if not row.is_float else f"{code} == {_FLOAT + 4}"
        return small if formal.name == "0" else whole
    is_native = row.is_float and not row.is_storage
    if formal.is_array and dtype.names:
        return (
            f"{code} >= {_POINTER} && ({code} < {_POINTER + _CLASS} || {code} % {_FLOAT} == {size})"
        )
    if formal.is_array:
        # Other pointers, such as float4, char and void, often read an array on purpose.
        is_this_type = f"{code} == {_POINTER + _FLOAT + row.itemsize * is_native}"
        other = (
            f"({code} & {_CLASS}) || {code} == {_POINTER + 1}"
            if is_native
            else f"!({code} & {_FLOAT})"
        )
        return f"{code} >= {_POINTER} && ({other} || {is_this_type})"
    plain = _FLOAT if is_native and size == row.itemsize else _WHOLE
    return f"{code} == {plain + size} || {code} == {_CLASS + size}"


def signature_checks(program: Program) -> str:
    checks = []
    for entry, formals in program.entries:
        kinds = f"decltype(gt_list_of(&{entry}))"
        counted = f"{kinds}::gt_count() == {len(formals)}"
        problem = f"{len(formals)} are listed, but {entry} takes another number"
        checks.append(f'static_assert({counted}, "{_MARK}{problem}");')
        for i, formal in enumerate(formals):
            matches = _accepts(f"{kinds}::gt_at({i})", formal)
            problem = f"argument {i + 1} is {formal}, but {entry} takes another type or width"
            checks.append(f'static_assert(!({counted}) || ({matches}), "{_MARK}{problem}");')
    for name in (symbol.name for symbol in program.symbols):
        checks.append(f"__device__ unsigned long long {SIZE_OF}{name} = sizeof({name});")
    return _TRAITS + "\n".join(checks) + "\n"


def name_expressions(program: Program) -> list[str]:
    """With these the compiler tells the linker's name of each, `extern "C"` or not."""
    symbols = [f"&{prefix}{symbol.name}" for symbol in program.symbols for prefix in ("", SIZE_OF)]
    return [*dict(program.entries), *symbols]


def build_failure(log: str, program: Program) -> KernelFault:
    """An error in the checks alone is a mistake in `kernel.yaml`, and is told as one."""
    if failed := re.search(rf"error.*{_MARK}([^\"\n]*)", log):
        return mismatch(failed[1])
    first = next((line for line in log.splitlines() if "error" in line), "")
    unknown = re.search(r"kernel\.yaml.*(?:identifier|no member(?: named)?) [\"'](\w+)", first)
    for entry, _ in program.entries:
        if unknown and unknown[1] in function_of(entry).split("::"):
            kernels = re.findall(
                r"(?s)(?:__global__|KERNEL\()[^;{]*?\b(?!__)(\w+)\s*\(", program.text
            )
            return missing_entry(entry, dict.fromkeys(k for k in kernels if k != unknown[1]))
    return KernelFault(Status.BUILD_FAILED, _without_the_checks(log, program))


def _without_the_checks(log: str, program: Program) -> str:
    """The checks follow the source, and their lines are in no file that the user has."""
    if not (in_checks := _PLACE_IN_CHECKS.search(log)):
        return log
    if unclosed := _UNCLOSED.search(log):
        earlier = log[: min(unclosed.start(), in_checks.start())]
        opening = "".join(re.findall(r"\n.*note: to match this '\{'", log))
        return f"{earlier}error: the source ends before its last `{{` is closed{opening}"
    if re.match(r"[^\n]*no (matching|instance of) function.*gt_list_of", log[log.find("error") :]):
        entries = " or ".join(f"`{entry}`" for entry in dict(program.entries))
        return (
            f"kernel.yaml: error: the entry {entries} does not name exactly one kernel. "
            "It is overloaded, or its template arguments do not fit."
        )
    lines = _PLACE_IN_CHECKS.sub("kernel.yaml:", log).split("\n")
    return "\n".join(line for line, _repeats in itertools.groupby(lines))
