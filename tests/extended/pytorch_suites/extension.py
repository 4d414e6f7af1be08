"""A solution in KernelBench's format, and an operator that C++ registers."""

import functools

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

template <class T> __global__ void add_up(const T *x, float *total, int n)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(total, float(x[i]));
}

torch::Tensor sum_of(torch::Tensor x, int64_t extra, bool clears)
{
    TORCH_CHECK(x.is_cuda() && x.device().type() == at::DeviceType::CUDA);
    const at::cuda::OptionalCUDAGuard guard(device_of(x));
    auto total = torch::empty({1}, torch::dtype(torch::kFloat32).device(torch::kCUDA));
    const cudaStream_t stream = at::cuda::getCurrentCUDAStream();
    if (clears) C10_CUDA_CHECK(cudaMemsetAsync(total.data_ptr(), 0, 4, stream));
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "sum_of", [&] {
        add_up<<<x.numel() / 64 + 1, 64, 0, stream>>>(x.data_ptr<scalar_t>(), total.data_ptr<float>(), x.numel() + extra);
    });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return total;
}

TORCH_LIBRARY(suite, library) { library.def("sum_of(Tensor x, int extra, bool clears) -> Tensor"); }
TORCH_LIBRARY_IMPL(suite, CUDA, library) { library.impl("sum_of", sum_of); }
"""  # noqa: E501


@functools.cache
def module():
    declaration = "torch::Tensor sum_of(torch::Tensor, int64_t, bool);"
    return load_inline("gputool_suite", declaration, SOURCE, functions=["sum_of"])


def test_right():
    x = torch.ones(100, device="cuda", dtype=torch.float16)
    assert module().sum_of(x, 0, True).item() == 100
    assert torch.ops.suite.sum_of(x.float(), 0, True).item() == 100


def test_past_a_storage():
    assert module().sum_of(torch.ones(100, device="cuda"), 1, True).is_cuda


def test_sum_into_empty():
    assert module().sum_of(torch.ones(100, device="cuda"), 0, False).is_cuda
