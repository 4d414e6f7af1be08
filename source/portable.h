// Put before every .gpu source, so that one text builds as OpenCL C, CUDA and HIP.
// Other sources can ask for it with #include <gputool/portable.h>.
#ifndef GPUTOOL_PORTABLE
#define GPUTOOL_PORTABLE

#define UNROLLED _Pragma("unroll")
// A CPU device takes many seconds to compile the long unrolled loops that a GPU needs.
#if defined(__OPENCL_VERSION__) && (defined(__x86_64__) || defined(__aarch64__))
#define UNROLLED_ON_GPU _Pragma("unroll 1")
#else
#define UNROLLED_ON_GPU UNROLLED
#endif

#ifdef __OPENCL_VERSION__
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef long int64;
typedef unsigned long uint64;
#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local __attribute__((aligned(16)))
#define RESTRICT restrict
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define GROUP ((int64)get_group_id(0))
#define GROUPS ((int64)get_num_groups(0))
#else
typedef long long int64;
typedef unsigned long long uint64;
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define FUNCTION static __device__ inline __attribute__((always_inline))
#define GLOBAL
#define LOCAL
#define SHARED __shared__ __attribute__((aligned(16)))
#define RESTRICT __restrict__
#define BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads()
#define THREAD ((int)threadIdx.x)
#define GROUP ((int64)blockIdx.x)
#define GROUPS ((int64)gridDim.x)
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#endif
#endif
