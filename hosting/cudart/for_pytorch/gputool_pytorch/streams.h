// What an extension takes from PyTorch's CUDA library: one device, its default stream, and checks.
#pragma once
#include <c10/core/Device.h>
#include <c10/macros/Macros.h>
#include <c10/util/Exception.h>
#include <cuda_runtime_api.h>

#include <optional>

#define C10_CUDA_API
#define C10_CUDA_CHECK(call)                                                                   \
    do {                                                                                       \
        const cudaError_t gputool_error = call;                                                \
        TORCH_CHECK(gputool_error == cudaSuccess, "CUDA error: ", cudaGetErrorString(gputool_error)); \
    } while (0)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define TORCH_CUDABLAS_CHECK(call) TORCH_CHECK((call) == CUBLAS_STATUS_SUCCESS, "cuBLAS error in ", #call)

namespace c10::cuda {

struct CUDAStream {
    cudaStream_t stream() const { return nullptr; }
    operator cudaStream_t() const { return nullptr; }
    DeviceIndex device_index() const { return 0; }
    void synchronize() const { C10_CUDA_CHECK(cudaStreamSynchronize(nullptr)); }
    bool query() const { return true; }
};

inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getStreamFromPool(bool = false, DeviceIndex = -1) { return {}; }
inline void setCurrentCUDAStream(CUDAStream) {}
inline DeviceIndex current_device() { return 0; }
inline DeviceIndex device_count() { return 1; }
inline void set_device(DeviceIndex) {}
inline void device_synchronize() { C10_CUDA_CHECK(cudaDeviceSynchronize()); }

struct CUDAGuard {
    CUDAGuard() {}
    template <class Where> explicit CUDAGuard(const Where &) {}
    void set_index(DeviceIndex) {}
    void set_device(Device) {}
};
using OptionalCUDAGuard = CUDAGuard;
using CUDAStreamGuard = CUDAGuard;
using OptionalCUDAStreamGuard = CUDAGuard;

} // namespace c10::cuda

namespace at::cuda {
using namespace c10::cuda;
}
