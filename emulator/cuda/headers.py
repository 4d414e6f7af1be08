"""Where clang finds headers: ours, then the wheel's libc++ and musl. Never an SDK's."""

import functools
from pathlib import Path

from gputool.emulator.toolchain import Toolchain, digest

OURS = Path(__file__).with_name("include")
PRELUDE = OURS / "gputool_emulator" / "prelude.h"
_ASYNCHRONOUS = "gputool_emulator/asynchronous.h"
_TORCH_TYPES, _TORCH_ATOMICS, _TORCH_WARPS = (
    f"gputool_emulator/pytorch_{part}.h" for part in ("types", "atomics", "warps")
)
_WITH_TORCH_TYPES = """
    torch/extension.h torch/all.h torch/types.h torch/torch.h ATen/ATen.h ATen/Dispatch.h
    ATen/AccumulateType.h ATen/OpMathType.h ATen/NumericUtils.h ATen/ceil_div.h ATen/core/Tensor.h
    ATen/cuda/CUDAContext.h ATen/cuda/NumericLimits.cuh ATen/cuda/detail/KernelUtils.h
    ATen/native/cuda/MemoryAccess.cuh c10/core/ScalarType.h c10/macros/Macros.h
    c10/cuda/CUDAGuard.h c10/cuda/CUDAStream.h c10/cuda/CUDAMathCompat.h c10/util/BFloat16-math.h
"""
_TORCH_NUMBERS = "Half BFloat16 Float8_e4m3fn Float8_e4m3fnuz Float8_e5m2 Float8_e5m2fnuz"
_WITH_TORCH_ATOMICS = """
    ATen/cuda/Atomic.cuh ATen/cuda/CUDAApplyUtils.cuh ATen/native/cuda/KernelUtils.cuh
    THC/THCAtomics.cuh
"""
# For each of PyTorch's headers, ours that has what kernels take from it.
PYTORCH = {
    **dict.fromkeys(_WITH_TORCH_TYPES.split(), _TORCH_TYPES),
    **{
        f"{folder}/util/{name}.h": _TORCH_TYPES
        for folder in ("c10", "torch/headeronly")
        for name in _TORCH_NUMBERS.split()
    },
    **dict.fromkeys(_WITH_TORCH_ATOMICS.split(), _TORCH_ATOMICS),
    **dict.fromkeys(("ATen/cuda/DeviceUtils.cuh", "THC/THCDeviceUtils.cuh"), _TORCH_WARPS),
}
_HIP = {
    **dict.fromkeys(("runtime", "runtime_api", "vector_types", "common"), ()),
    **dict.fromkeys(("fp16", "bf16", "bfloat16", "fp8"), ("gputool_emulator/hip_floats.h",)),
    "cooperative_groups": ("cooperative_groups.h",),
}
_STANDARD = "array cfloat climits cstddef cstdint limits tuple type_traits utility"
# Headers that only bring others, or nothing that the prelude lacks.
ALIASES = {
    **dict.fromkeys(("cuda_runtime.h", "cuda_runtime_api.h", "builtin_types.h"), ()),
    **dict.fromkeys(("cuda.h", "cudaTypedefs.h"), ("gputool_emulator/tensor_map.h",)),
    **dict.fromkeys(("device_launch_parameters.h", "device_functions.h", "driver_types.h"), ()),
    **dict.fromkeys(("vector_types.h", "vector_functions.h", "math_functions.h"), ()),
    **dict.fromkeys(("device_atomic_functions.h", "cuda_device_runtime_api.h"), ()),
    **dict.fromkeys(("cublas_v2.h", "cublas.h", "cublasLt.h"), ("cuda_bf16.h", "cuComplex.h")),
    **dict.fromkeys(("cuda/barrier", "cuda/pipeline"), (_ASYNCHRONOUS,)),
    **{
        f"cooperative_groups/{name}.h": ("cooperative_groups.h",)
        for name in ("reduce", "scan", "memcpy_async")
    },
    "cuda_pipeline.h": ("cuda_pipeline_primitives.h",),
    # Kernels also rely on the standard headers that PyTorch's bring along.
    **{name: ("algorithm", "cfloat", ours) for name, ours in PYTORCH.items()},
    **{f"hip/hip_{name}.h": others for name, others in _HIP.items()},
    **{f"cuda/std/{name}": ("gputool_emulator/standard.h",) for name in _STANDARD.split()},
    "cufft.h": ("cuComplex.h",),
}
# The wheel's libc++ has no __config_site.
_LIBCXX = (
    "ABI_VERSION=1 ABI_NAMESPACE=__1 HAS_THREADS=1 HAS_MONOTONIC_CLOCK=1 HAS_TERMINAL=1 "
    "HAS_MUSL_LIBC=1 HAS_FILESYSTEM=1 HAS_RANDOM_DEVICE=1 HAS_LOCALIZATION=1 HAS_UNICODE=1 "
    "HAS_WIDE_CHARACTERS=1 HAS_TIME_ZONE_DATABASE=0 HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0 "
    "DISABLE_VISIBILITY_ANNOTATIONS PSTL_BACKEND_SERIAL HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE "
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE"
)
_IN_THE_WHEEL = (
    "libcxx/include",
    "libcxxabi/include",
    "include",
    "libc/include/x86_64-linux-musl",
    "libc/include/generic-musl",
    "libc/include/x86-linux-any",
    "libc/include/any-linux-any",
)


@functools.cache
def folders(toolchain: Toolchain) -> tuple[Path, ...]:
    cache, folder = toolchain.cache, f"headers-{digest(ALIASES)}"
    for name, others in ALIASES.items():
        if not cache.find(f"{folder}/{name}"):
            with cache.workshop() as workshop:
                file = workshop / "alias"
                file.write_text("".join(f"#include <{other}>\n" for other in others))
                cache.keep(file, f"{folder}/{name}")
    aliases = cache.folder / folder
    return OURS, aliases, *(toolchain.home / "lib" / folder for folder in _IN_THE_WHEEL)


def flags(toolchain: Toolchain) -> list[str]:
    settings = [f"-D_LIBCPP_{setting}" for setting in _LIBCXX.split()]
    return [
        *settings,
        *(f"-isystem{folder}" for folder in folders(toolchain)),
        "-include",
        str(PRELUDE),
    ]
