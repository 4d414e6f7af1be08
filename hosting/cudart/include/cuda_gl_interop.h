// Declared only, so that a program which can run with no window builds. A call is refused by name.
#pragma once
#include <cuda_runtime_api.h>

__GT_CUDA cudaGraphicsGLRegisterBuffer(cudaGraphicsResource_t *resource, unsigned buffer, unsigned flags);
__GT_CUDA cudaGraphicsGLRegisterImage(cudaGraphicsResource_t *resource, unsigned image, unsigned target, unsigned flags);
