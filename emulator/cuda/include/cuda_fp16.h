#pragma once
#define __CUDA_FP16_H__
#define __CUDA_FP16_TYPES_EXIST__
#define __GT_ONE_T __half
#define __GT_PAIR_T __half2
#define __GT_NATIVE _Float16
#define __GT_PTX ".f16"
#define __GT_NAMED(before, after) before##half##after
#ifndef __CUDA_NO_HALF_CONVERSIONS__
#define __GT_CONVERTS
#endif
#ifndef __CUDA_NO_HALF_OPERATORS__
#define __GT_HAS_OPERATORS
#endif
#ifndef __CUDA_NO_HALF2_OPERATORS__
#define __GT_PAIR_HAS_OPERATORS
#endif
template <class> constexpr bool __gt_is_small_float = false;
#include "gputool_emulator/small_float.h"

typedef __half half, __nv_half, nv_half;
typedef __half2 half2, __nv_half2, nv_half2;
typedef __half_raw __nv_half_raw;
typedef __half2_raw __nv_half2_raw;
__GT_EITHER __half2 __half2half2(__half _a) { return {_a, _a}; }
#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_MIN_DENORM_FP16 __ushort_as_half(1)
#define CUDART_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define CUDART_ZERO_FP16 __ushort_as_half(0)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
