"""OpenCL C, CUDA, HIP, and the portable source that builds as all three."""

import dataclasses
import functools
from operator import attrgetter

from gputool.emulator.architectures import DEFAULT_ARCHITECTURE
from gputool.source.headers import Dialect, whole_source
from gputool.source.includes import PORTABLE_HEADER
from gputool.source.line_marks import with_marks_after_branches
from gputool.spec.dtypes import DType
from gputool.spec.languages.language import Described, Language, Source
from gputool.spec.plan import Memory

_OPENCL_WORDS = ("kernel", "global", "local", "constant", "private", "generic")
_IMAGE_ACCESS = ("read_only", "write_only", "read_write")
_OPENCL_QUALIFIERS = tuple(
    prefix + word for word in (*_OPENCL_WORDS, *_IMAGE_ACCESS) for prefix in ("", "__")
)
_OPENCL = Dialect(may_be_raw_string=True, qualifiers=_OPENCL_QUALIFIERS)
_CUDA = Dialect(reads_folders=True, has_nvccs_flags=True)
_HIP = Dialect(reads_folders=True)
_PORTABLE = Dialect(starts_with_portable_header=True, qualifiers=_OPENCL_QUALIFIERS)
_PORTABLE_ENDING = ".gpu"
_OPENCL_MACROS = ("__OPENCL_VERSION__ 120", "__OPENCL_C_VERSION__ 120", "cl_khr_fp64 1")
_CPP_MACROS = ("__cplusplus 201703",)


def _read(dialect: Dialect, described: Described) -> Source:
    if described.path.suffix == _PORTABLE_ENDING:
        # `language` narrows a portable file to one language.
        dialect = dataclasses.replace(dialect, starts_with_portable_header=True)
    whole = whole_source(
        described.files,
        described.path,
        dialect,
        described.home,
        described.folders,
        described.flags,
        described.macro_values,
    )
    return Source(
        with_marks_after_branches(whole.text),
        described.path,
        whole.released_text,
        whole.flags,
        whole.searched,
        hashed_text=whole.text,
    )


def _spelt_in_hip(dtype: DType) -> str:
    return dtype.hip or dtype.cuda


def _canary(salt: int) -> str:
    kernel = "KERNEL(1) canary(GLOBAL float *x) { x[GROUP] = 2 * x[GROUP] + GROUP; }"
    return f"{PORTABLE_HEADER.read_text()}{kernel}\ntypedef int salt_{salt};\n"


OPENCL = Language(
    "opencl",
    functools.partial(_read, _OPENCL),
    attrgetter("opencl"),
    endings=(".cl", ".ocl", ".opencl"),
    memories=frozenset({Memory.LOCAL, Memory.IMAGE, Memory.NORMALIZED}),
    has_opencl_layout=True,
    dialect=_OPENCL,
    predefined_macros=_OPENCL_MACROS,
)
CUDA = Language(
    "cuda",
    functools.partial(_read, _CUDA),
    attrgetter("cuda"),
    endings=(".cu", ".cuh"),
    memories=frozenset({Memory.SYMBOL}),
    has_templates=True,
    has_cooperative_launch=True,
    has_clusters=True,
    has_tensor_maps=True,
    has_pointers_in_structs=True,
    dialect=_CUDA,
    predefined_macros=(
        "__CUDACC__ 1",
        f"__CUDA_ARCH__ {10 * DEFAULT_ARCHITECTURE.capability}",
        *_CPP_MACROS,
    ),
)
HIP = dataclasses.replace(
    CUDA,
    name="hip",
    read=functools.partial(_read, _HIP),
    spell=_spelt_in_hip,
    dialect=_HIP,
    endings=(".hip",),
    has_clusters=False,
    has_tensor_maps=False,
    predefined_macros=("__HIPCC__ 1", *_CPP_MACROS),
)
PORTABLE = Language(
    "portable",
    functools.partial(_read, _PORTABLE),
    attrgetter("portable"),
    endings=(_PORTABLE_ENDING,),
    is_portable=True,
    has_opencl_layout=True,
    canary=_canary,
    dialect=_PORTABLE,
    predefined_macros=_OPENCL_MACROS,
)
