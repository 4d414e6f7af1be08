"""Kernels that use PyTorch's number types and helpers, with no PyTorch."""

import ml_dtypes
import numpy as np
import pytest
from conftest import N, array, run
from emulating import run_cuda

from gputool.devices.status import KernelFault, Status

HEADERS = """#include <torch/extension.h>
#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/DeviceUtils.cuh>"""
TYPES = {
    "at::Half": np.float16,
    "c10::BFloat16": ml_dtypes.bfloat16,
    "c10::Float8_e4m3fn": ml_dtypes.float8_e4m3fn,
    "c10::Float8_e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "at::Float8_e5m2": ml_dtypes.float8_e5m2,
    "torch::Float8_e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
}
TWICE = """template <class T> __global__ void twice(int n, const T *x, T *y)
{
    CUDA_KERNEL_LOOP(i, n) y[i] = x[i] * 2;
}"""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_type_rounds_and_computes_as_its_numpy_type():
    # Every quarter step of an 8-bit float, so that ties, subnormals and overflow are all met.
    sizes = np.ldexp(1 + np.arange(16) / 16, np.arange(-19, 17)[:, None]).ravel()
    x = np.r_[sizes, -sizes[::2], 0, -0.0, np.inf, -np.inf, np.nan, 3e38, 1e-45].astype(np.float32)
    before = f"""{HEADERS}
    template <class T> __device__ void compute(float v, float *y) {{
        typedef std::numeric_limits<T> Limits;
        T a = v; at::acc_type<T, true> sum = 0.1f; sum += a;
        float results[] = {{a, a * 3, a * 3.0f, sum,
                           Limits::lowest(), Limits::min(), Limits::epsilon()}};
        for (int k = 0; k < 7; ++k) y[k] = results[k];
    }}"""
    body = "".join(f"compute<{name}>(x[t], y + 42 * t + {7 * i});" for i, name in enumerate(TYPES))
    y, _ = run_cuda(body, before, block=len(x), x=x, y=np.zeros((len(x), 6, 7), np.float32))
    for dtype, got in zip(TYPES.values(), y.swapaxes(0, 1), strict=True):
        a, info = x.astype(dtype).astype(np.float32), ml_dtypes.finfo(dtype)
        columns = (
            a,
            (a * 3).astype(dtype),
            a * 3,
            a + np.float32(0.1),
            info.min,
            info.tiny,
            info.eps,
        )
        for column, expected in zip(got.T, columns, strict=True):
            np.testing.assert_array_equal(column, np.float32(expected), str(dtype))


def test_helpers():
    body = """__shared__ at::Half total; __shared__ int64_t count; __shared__ float most;
    __shared__ __align__(4) int8_t bytes[4];
    if (!t) total = count = most = *(int *)bytes = 0;
    __syncthreads();
    at::Half own = __float2half(t);
    gpuAtomicAdd(&total, own); atomicAdd(&count, (int64_t)-t); gpuAtomicMax(&most, x[t]);
    gpuAtomicAddNoReturn(bytes + t % 4, -1);
    y[8 + t] = __half2float(WARP_SHFL_XOR(own, 1));
    __syncthreads();
    if (t) return;
    y[0] = total, y[1] = count, y[2] = most, y[3] = bytes[3];
    y[4] = at::ceil_div(65, C10_WARP_SIZE);
    y[5] = at::numeric_limits<at::Half>::lower_bound(), y[6] = c10::cuda::compat::sqrt(4.0f);
    y[7] = alignof(at::native::memory::aligned_vector<at::Half, 4>);
    y[7] += own < total && own == 0 && 1.5 > own && std::max(own, total) == total;"""
    y, _ = run_cuda(body, HEADERS, y=np.zeros(72))
    assert list(y[:8]) == [2016, -2016, 63, -16, 3, -np.inf, 2, 9]
    assert np.array_equal(y[8:], np.arange(64) ^ 1)


@pytest.mark.parametrize(
    ("parameter", "name"),
    [
        ("at::PhiloxCudaState", "`at::PhiloxCudaState`"),
        ("torch::PackedTensorAccessor32<float, 2, torch::RestrictPtrTraits>", "PackedTensor"),
    ],
)
def test_the_rest_of_pytorch_is_refused_by_name(parameter, name):
    with pytest.raises(KernelFault, match=f"not have PyTorch's {name}") as caught:
        run_cuda("use({});", f"{HEADERS}\n__device__ void use({parameter} given) {{}}")
    assert caught.value.status is Status.NOT_EMULATED


@pytest.fixture
def twice(kernel):
    def write(before, name="c10::Half", dtype="float16", **keys):
        arguments = [N, array("x", "in", dtype=dtype), array("y", "out", dtype=dtype)]
        keys |= {"language": "cuda", "entry": f"twice<{name}>", "arguments": arguments}
        return kernel(source=f"{before}\n{TWICE}", **keys)

    return write


@pytest.mark.slow
def test_it_is_the_type_of_a_parameter(twice):
    folder = twice(HEADERS, "at::BFloat16", "bfloat16")
    assert "PASSED" in run("verify", folder, "--size", "n=100", "--case", "normal").stdout


@pytest.mark.slow
def test_the_users_own_header_takes_the_place_of_ours(twice):
    folder = twice(f"{HEADERS}\n#include <c10/util/Half.h>", include=["own"], reference="3 * x")
    (folder / "own/c10/util").mkdir(parents=True)
    (folder / "own/c10/util/Half.h").write_text("""namespace c10 { struct Half {
        __half value;
        __device__ Half operator*(int) const { return {value * __half(3)}; }
    }; }""")
    assert "PASSED" in run("verify", folder, "--size", "n=100", "--case", "normal").stdout
