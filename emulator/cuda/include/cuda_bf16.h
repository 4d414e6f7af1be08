#pragma once
#include "cuda_fp16.h"
#define __CUDA_BF16_H__
#define __CUDA_BF16_TYPES_EXIST__
#define __GT_ONE_T __nv_bfloat16
#define __GT_PAIR_T __nv_bfloat162
#define __GT_NATIVE __bf16
#define __GT_PTX ".bf16"
#define __GT_NAMED(before, after) before##bfloat16##after
#include "gputool_emulator/small_float.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
__GT_EITHER __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 _a) { return {_a, _a}; }
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
