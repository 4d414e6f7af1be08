#pragma once
#include "cuda_fp16.h"
#define __CUDA_BF16_H__
#define __CUDA_BF16_TYPES_EXIST__
#define __GT_ONE_T __nv_bfloat16
#define __GT_PAIR_T __nv_bfloat162
#define __GT_NATIVE __bf16
#define __GT_PTX ".bf16"
#define __GT_NAMED(before, after) before##bfloat16##after
#ifndef __CUDA_NO_BFLOAT16_CONVERSIONS__
#define __GT_CONVERTS
#endif
#ifndef __CUDA_NO_BFLOAT16_OPERATORS__
#define __GT_HAS_OPERATORS
#endif
#ifndef __CUDA_NO_BFLOAT162_OPERATORS__
#define __GT_PAIR_HAS_OPERATORS
#endif
#include "gputool_emulator/small_float.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
__GT_EITHER __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 _a) { return {_a, _a}; }
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(1)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
