// The GEMM core that a variant has chosen. Each gives GEMM_THREADS, Workspace, blocks_of and
// multiply_block.
// BLOCKS_PER_SM   on CUDA, how many blocks the compiler must leave registers for
#pragma once
#include "helpers.h"

#if SIMD
#include "gemm_packed.h"
#define WORKSPACE LOCAL Workspace
#elif TENSOR_CORE
#include "gemm_tensor_core.h"
#define WORKSPACE Workspace
#else
#include "gemm_register_tiled.h"
#define WORKSPACE SHARED Workspace
#endif

#if BLOCKS_PER_SM > 1
#define GEMM_KERNEL extern "C" __global__ void __launch_bounds__(GEMM_THREADS, BLOCKS_PER_SM)
#else
#define GEMM_KERNEL KERNEL(GEMM_THREADS)
#endif
