// How the API's headers declare things. They are written from the public reference manuals, and
// compile as C and as C++, with any compiler.
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define __GT_DEFAULT(value) = value
#define __GT_C extern "C"
#else
#define __GT_DEFAULT(value)
#define __GT_C
#endif

// gputool makes a function that forwards to its server for each declaration with this.
#ifndef __GT_API
#define __GT_API __GT_C
#endif

// The device pass warns of each dropped result, which tells a call that nothing checks.
#ifdef __CUDA_ARCH__
#define __GT_CHECKED __attribute__((warn_unused_result))
#else
#define __GT_CHECKED
#endif

// With no lines of its own, so that the host's call stack starts at the caller's.
#ifdef __clang__
#define __GT_WRAPPER static inline __attribute__((always_inline, nodebug))
#else
#define __GT_WRAPPER static inline __attribute__((always_inline, artificial))
#endif

#ifndef __CUDACC__
#define __host__
#define __device__
#define __global__
#define __shared__
#define __constant__
#define __managed__
#define __device_builtin__
#define __launch_bounds__(...)
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __GT_BOTH inline
#define CUDARTAPI
#define CUDART_CB
#define CUDA_VERSION 12040
#define CUDART_VERSION CUDA_VERSION
#include <gputool_emulator/vectors.h>
#endif
