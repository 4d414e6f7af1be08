// What every CUDA source has without including anything. All these headers follow the public
// programming guide and PTX ISA. Names start with an underscore where a user's macro could meet them.
#pragma once
#pragma clang system_header

#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 12
// Libraries use sm_100 only with the first release that had it.
#if __GT_CAPABILITY >= 100
#define __CUDACC_VER_MINOR__ 8
#define CUDA_VERSION 12080
// CUTLASS sets these itself only for nvcc.
#define CUTLASS_ARCH_MMA_SM100_SUPPORTED 1
#if __CUDA_ARCH__ == 1000
#define CUTLASS_ARCH_MMA_SM100_ENABLED 1
#endif
#ifdef __CUDA_ARCH_FEAT_SM100_ALL
#define CUTLASS_ARCH_MMA_SM100A_ENABLED 1
#endif
#else
#define __CUDACC_VER_MINOR__ 4
#define CUDA_VERSION 12040
#endif
#define CUDART_VERSION CUDA_VERSION
#define __CUDA_RUNTIME_H__

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
// A section cannot hold both variables that are const and ones that are not.
#define __constant__ __attribute__((constant, section("gputool_constant" __GT_TEXT_OF(__LINE__))))
#define __GT_TEXT_OF(macro) __GT_TEXT(macro)
#define __GT_TEXT(text) #text
#define __managed__ __attribute__((device))
#define __grid_constant__ __attribute__((grid_constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __inline_hint__
#define __device_builtin__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __maxnreg__(count)
// clang drops its own attribute for this. intermediate.py takes the annotation.
#ifdef __CUDA_ARCH__
#define __cluster_dims__(...) __attribute__((annotate("gputool_cluster", ##__VA_ARGS__)))
#else
#define __cluster_dims__(...)
#endif
#define CUDARTAPI
#define CUDART_CB

// Without debug information, so that a finding carries the caller's line.
#define __GT_MEMBER __device__ inline __attribute__((always_inline, nodebug))
#define __GT static __GT_MEMBER
#define __GT_BOTH __host__ __GT_MEMBER

#include <limits.h>
#include <stdint.h>
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long ssize_t;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define NULL __null

#include "vectors.h"
#ifndef __GT_PROGRAM
#include "runtime.h"
#endif
#include "threads.h"
#include "integers.h"
#include "maths.h"
#include "dpx.h"
#include "atomics.h"
#include "ordered_atomics.h"
#include "clusters.h"
#include "c_library.h"
