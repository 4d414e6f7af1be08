#pragma once
#define __CUDA_FP16_H__
#define __CUDA_FP16_TYPES_EXIST__
#define __GT_ONE_T __half
#define __GT_PAIR_T __half2
#define __GT_NATIVE _Float16
#define __GT_PTX ".f16"
#define __GT_NAMED(before, after) before##half##after
#include "gputool_emulator/small_float.h"

typedef __half half, __nv_half, nv_half;
typedef __half2 half2, __nv_half2, nv_half2;
__GT_EITHER __half2 __half2half2(__half _a) { return {_a, _a}; }
#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_ZERO_FP16 __ushort_as_half(0)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
