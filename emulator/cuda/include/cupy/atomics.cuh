// The atomics that CuPy's kernels have beyond CUDA's.
#pragma once
#include "carray.cuh"

__GT long long atomicAdd(long long *_at, long long _a) { return atomicAdd((unsigned long long *)_at, (unsigned long long)_a); }
__GT float16 atomicAdd(float16 *_at, float16 _a) { return float16(atomicAdd((__half *)_at, __ushort_as_half(_a.to_bits()))); }

#define __GT_FLOAT_EXTREME(name, T, Bits, beats)                                          \
    __GT T name(T *_at, T _a)                                                             \
    {                                                                                     \
        Bits _old = atomicOr((Bits *)_at, (Bits)0), _seen;                                \
        do {                                                                              \
            _seen = _old;                                                                 \
            if (!(_a beats __builtin_bit_cast(T, _seen))) break;                          \
            _old = atomicCAS((Bits *)_at, _seen, __builtin_bit_cast(Bits, _a));           \
        } while (_old != _seen);                                                          \
        return __builtin_bit_cast(T, _old);                                               \
    }
__GT_FLOAT_EXTREME(atomicMax, float, unsigned, >) __GT_FLOAT_EXTREME(atomicMax, double, unsigned long long, >)
__GT_FLOAT_EXTREME(atomicMin, float, unsigned, <) __GT_FLOAT_EXTREME(atomicMin, double, unsigned long long, <)
