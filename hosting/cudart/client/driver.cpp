// The few functions of the driver API that programs use in order to make tensor maps.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "client.h"

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int *version) { return CUresult(cudaDriverGetVersion(version)); }

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = !error ? "CUDA_SUCCESS" : error == CUDA_ERROR_INVALID_VALUE ? "CUDA_ERROR_INVALID_VALUE" : "CUDA_ERROR_UNKNOWN";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = cudaGetErrorString(cudaError_t(error));
    return CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long, cudaDriverEntryPointQueryResult *result)
{
#define ENTRY(function) {#function, (void *)function}
    static const struct { const char *name; void *function; } entries[] = {
        ENTRY(cuTensorMapEncodeTiled), ENTRY(cuTensorMapEncodeIm2col), ENTRY(cuTensorMapReplaceAddress),
        ENTRY(cuInit), ENTRY(cuDriverGetVersion), ENTRY(cuGetErrorName), ENTRY(cuGetErrorString),
    };
    for (const auto &entry : entries) {
        if (strcmp(entry.name, name)) continue;
        *function = entry.function;
        if (result) *result = cudaDriverEntryPointSuccess;
        return cudaSuccess;
    }
    return __cudaRefuseEntryPoint(name, strlen(name));
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned, unsigned long long flags, cudaDriverEntryPointQueryResult *result)
{
    return cudaGetDriverEntryPoint(name, function, flags, result);
}
