// The GEMM core for this kind of device, and a loop for the small kernels that run beside it.
// Both cores give GEMM_THREADS, Workspace, blocks_of and multiply_block.
#pragma once

#if SIMD
#include "gemm_packed.h"
#define WORKSPACE LOCAL Workspace
// These match helper_threads and helper_items in the cores' YAML files.
#define HELPER_THREADS 1
#define HELPER_ITEMS 4096
#else
#include "gemm_register_tiled.h"
#define WORKSPACE SHARED Workspace
#define HELPER_THREADS 128
#define HELPER_ITEMS 128
#endif

#define FOR_MY_ITEMS(item, total)                                                     \
    for (int64 item = GROUP * HELPER_ITEMS + THREAD;                                  \
         item < smaller((GROUP + 1) * HELPER_ITEMS, total); item += HELPER_THREADS)
