// PyTorch's atomics, which take more types than CUDA's.
#pragma once
#include <gputool_emulator/pytorch_types.h>

#ifdef __GT_TORCH
// Changes a value of any size by swapping the word that holds it. Returns the old value.
template <class _T, class _Change> __GT_TORCH _T __gt_torch_update(_T *_at, _Change _change)
{
    typedef typename std::conditional<sizeof(_T) == 8, unsigned long long, unsigned>::type _Word;
    size_t _offset = (size_t)_at % sizeof(_Word);
    _Word *_word = (_Word *)((char *)_at - _offset), _seen = 0;
    while (true) {
        _Word _changed = _seen;
        _T *_part = (_T *)((char *)&_changed + _offset), _old;
        memcpy(&_old, _part, sizeof(_T));
        _T _new = _change(_old);
        memcpy(_part, &_new, sizeof(_T));
        _Word _found = atomicCAS(_word, _seen, _changed);
        if (_found == _seen) return _old;
        _seen = _found;
    }
}

#define __GT_TORCH_ADD(T, Native) \
    __GT_TORCH T gpuAtomicAdd(T *_at, T _value) { return (T)atomicAdd((Native *)_at, *(Native *)&_value); }
__GT_TORCH_ADD(int, int) __GT_TORCH_ADD(int64_t, unsigned long long) __GT_TORCH_ADD(float, float) __GT_TORCH_ADD(double, double)
__GT_TORCH_ADD(__gt_torch::Half, __half) __GT_TORCH_ADD(__gt_torch::BFloat16, __nv_bfloat16)
#define __GT_TORCH_SMALL_ADD(T) \
    __GT_TORCH T gpuAtomicAdd(T *_at, T _value) { return __gt_torch_update(_at, [=](T _old) { return _old + _value; }); }
__GT_TORCH_SMALL_ADD(int8_t) __GT_TORCH_SMALL_ADD(uint8_t) __GT_TORCH_SMALL_ADD(int16_t) __GT_TORCH_SMALL_ADD(bool)
#define __GT_TORCH_OVERLOAD(T) __GT_TORCH T atomicAdd(T *_at, T _value) { return gpuAtomicAdd(_at, _value); }
__GT_TORCH_OVERLOAD(int8_t) __GT_TORCH_OVERLOAD(uint8_t) __GT_TORCH_OVERLOAD(int16_t) __GT_TORCH_OVERLOAD(int64_t)
__GT_TORCH_OVERLOAD(bool) __GT_TORCH_OVERLOAD(__gt_torch::Half) __GT_TORCH_OVERLOAD(__gt_torch::BFloat16)

template <class _T, class _U> __GT_TORCH void gpuAtomicAddNoReturn(_T *_at, _U _value) { gpuAtomicAdd(_at, (_T)_value); }
#define __GT_TORCH_UPDATE(name, value)                                                            \
    template <class _T, class _U> __GT_TORCH _T name(_T *_at, _U _given)                          \
    {                                                                                             \
        return __gt_torch_update(_at, [_b = (_T)_given](_T _a) -> _T { return value; });          \
    }
// NaN wins, as in torch.max.
__GT_TORCH_UPDATE(gpuAtomicMax, _b != _b || _a < _b ? _b : _a) __GT_TORCH_UPDATE(gpuAtomicMin, _b != _b || _b < _a ? _b : _a)
__GT_TORCH_UPDATE(gpuAtomicMul, _a * _b)

namespace at { namespace native {
template <class _T, class _Index> __GT_TORCH void fastAtomicAdd(_T *_array, _Index _index, _Index, _T _value, bool)
{
    gpuAtomicAdd(_array + _index, _value);
}
} }
#endif
