// The device's properties and cuBLAS's handles, as PyTorch keeps them.
#pragma once
#include <ATen/core/Tensor.h>
#include <ATen/Context.h>
#include <cublasLt.h>
#include <cublas_v2.h>

#include "streams.h"

namespace at::cuda {

inline cudaDeviceProp *getDeviceProperties(c10::DeviceIndex)
{
    static cudaDeviceProp properties;
    if (!properties.major) C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, 0));
    return &properties;
}
inline cudaDeviceProp *getCurrentDeviceProperties() { return getDeviceProperties(0); }
inline int warp_size() { return getCurrentDeviceProperties()->warpSize; }
inline int64_t getNumGPUs() { return 1; }
inline bool is_available() { return true; }

inline cublasHandle_t getCurrentCUDABlasHandle()
{
    static cublasHandle_t handle;
    if (!handle) TORCH_CUDABLAS_CHECK(cublasCreate(&handle));
    return handle;
}
inline cublasLtHandle_t getCurrentCUDABlasLtHandle()
{
    static cublasLtHandle_t handle;
    if (!handle) TORCH_CUDABLAS_CHECK(cublasLtCreate(&handle));
    return handle;
}

} // namespace at::cuda
