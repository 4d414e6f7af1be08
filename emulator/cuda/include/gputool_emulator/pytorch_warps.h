// PyTorch's names for the warp functions.
#pragma once
#include <gputool_emulator/pytorch_types.h>

#ifdef __GT_TORCH
__GT_TORCH unsigned ACTIVE_MASK() { return __activemask(); }
__GT_TORCH void WARP_SYNC(unsigned _mask = 0xffffffff) { __syncwarp(_mask); }
__GT_TORCH unsigned WARP_BALLOT(int _vote, unsigned _mask = 0xffffffff) { return __ballot_sync(_mask, _vote); }
// A small float crosses as a float, which holds it exactly.
#define __GT_TORCH_SHUFFLE(name, function, Lane)                                                  \
    template <class _T> __GT_TORCH _T name(_T _value, Lane _lane, int _width = 32, unsigned _mask = 0xffffffff) \
    {                                                                                             \
        return function(_mask, (__gt_torch::opmath_type<_T>)_value, _lane, _width);               \
    }
__GT_TORCH_SHUFFLE(WARP_SHFL, __shfl_sync, int) __GT_TORCH_SHUFFLE(WARP_SHFL_XOR, __shfl_xor_sync, int)
__GT_TORCH_SHUFFLE(WARP_SHFL_UP, __shfl_up_sync, unsigned) __GT_TORCH_SHUFFLE(WARP_SHFL_DOWN, __shfl_down_sync, unsigned)
template <class _T> __GT_TORCH _T doLdg(const _T *_from) { return __ldg(_from); }
#endif
