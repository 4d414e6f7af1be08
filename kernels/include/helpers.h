// A loop for the small kernels that run beside a matrix product.
#pragma once
#include "real.h"

// These match helper_threads and helper_items in the YAML files.
#if SIMD
#define HELPER_THREADS 1
#define HELPER_ITEMS 4096
#else
#define HELPER_THREADS 128
#define HELPER_ITEMS 128
#endif

#define FOR_MY_ITEMS(item, total)                                                     \
    for (int64 item = GROUP * HELPER_ITEMS + THREAD;                                  \
         item < smaller((GROUP + 1) * HELPER_ITEMS, total); item += HELPER_THREADS)
