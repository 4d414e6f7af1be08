// What HIP has beyond CUDA, from its public documentation. Warps are 32 lanes wide.
#pragma once
#pragma clang system_header
#define __HIP_PLATFORM_NVIDIA__ 1
#define __HIP_DEVICE_COMPILE__ 1
#define __AMDGCN_WAVEFRONT_SIZE 32
#define __AMDGCN_WAVEFRONT_SIZE__ 32
#define HIP_VERSION_MAJOR 6
#define HIP_VERSION_MINOR 4
#define HIP_VERSION 60400000
#define HIP_DYNAMIC_SHARED(T, name) extern __shared__ T name[];
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z
typedef cudaError_t hipError_t;
typedef cudaStream_t hipStream_t;
typedef unsigned char uchar;

// ---- Warp functions with no mask act on the lanes that are running.
__GT unsigned __lane_id() { return __nvvm_read_ptx_sreg_laneid(); }
__GT unsigned long long __ballot(int _vote) { return __ballot_sync(__activemask(), _vote); }
__GT int __any(int _vote) { return __any_sync(__activemask(), _vote); }
__GT int __all(int _vote) { return __all_sync(__activemask(), _vote); }
template <class _T> __GT unsigned long long __match_any(_T _value) { return __match_any_sync(__activemask(), _value); }
template <class _T> __GT unsigned long long __match_all(_T _value, int *_all) { return __match_all_sync(__activemask(), _value, _all); }
#define __GT_MASKLESS(name, Lane)                                                                  \
    template <class _T> __GT auto name(_T _value, Lane _lane, int _width = warpSize)               \
        __attribute__((diagnose_if(_width > warpSize, "a shuffle over more than 32 lanes", "error"))) \
    {                                                                                              \
        return name##_sync(__activemask(), _value, _lane, _width);                                 \
    }
__GT_MASKLESS(__shfl, int) __GT_MASKLESS(__shfl_xor, int) __GT_MASKLESS(__shfl_up, unsigned) __GT_MASKLESS(__shfl_down, unsigned)

// ---- Atomics on the types that CUDA lacks them for
#define __GT_AS_BITS(name, T, Bits) \
    __GT T name(T *_at, T _value) { return __builtin_bit_cast(T, name((Bits *)_at, __builtin_bit_cast(Bits, _value))); }
#define __GT_SWAP_AS_BITS(name, T, Bits)                                                          \
    __GT T name(T *_at, T _expected, T _value)                                                    \
    {                                                                                             \
        return __builtin_bit_cast(T, name((Bits *)_at, __builtin_bit_cast(Bits, _expected), __builtin_bit_cast(Bits, _value))); \
    }
// Floats with no sign are ordered as signed integers are, and the others in reverse, as unsigned ones.
#define __GT_FLOAT_EXTREME(name, opposite, T, Whole)                                              \
    __GT T name(T *_at, T _value)                                                                 \
    {                                                                                             \
        Whole _bits = __builtin_bit_cast(Whole, _value);                                          \
        if (_value != _value) return __builtin_bit_cast(T, atomicOr((Whole *)_at, 0));            \
        if (_bits >= 0) return __builtin_bit_cast(T, name((Whole *)_at, _bits));                  \
        return __builtin_bit_cast(T, opposite((unsigned Whole *)_at, _bits));                     \
    }
#define __GT_SUBTRACTION(scope, T) __GT T atomicSub##scope(T *_at, T _value) { return atomicAdd##scope(_at, -_value); }
#define __GT_FLOAT_ATOMICS(scope, T, Whole)                                                       \
    __GT_SUBTRACTION(scope, T) __GT_SWAP_AS_BITS(atomicCAS##scope, T, unsigned Whole)             \
    __GT_FLOAT_EXTREME(atomicMin##scope, atomicMax##scope, T, Whole) __GT_FLOAT_EXTREME(atomicMax##scope, atomicMin##scope, T, Whole)
#define __GT_LONG_ATOMIC(name) __GT_AS_BITS(name, unsigned long, unsigned long long)
#define __GT_HIP_ATOMICS(scope)                                                                   \
    __GT_LONG_ATOMIC(atomicAdd##scope) __GT_LONG_ATOMIC(atomicExch##scope) __GT_LONG_ATOMIC(atomicMin##scope) \
    __GT_LONG_ATOMIC(atomicMax##scope) __GT_LONG_ATOMIC(atomicAnd##scope) __GT_LONG_ATOMIC(atomicOr##scope) \
    __GT_LONG_ATOMIC(atomicXor##scope) __GT_SWAP_AS_BITS(atomicCAS##scope, unsigned long, unsigned long long) \
    __GT_SUBTRACTION(scope, unsigned long) __GT_SUBTRACTION(scope, unsigned long long)            \
    __GT_FLOAT_ATOMICS(scope, float, int) __GT_FLOAT_ATOMICS(scope, double, long long)            \
    __GT_AS_BITS(atomicExch##scope, double, unsigned long long)
__GT_HIP_ATOMICS() __GT_HIP_ATOMICS(_system)
template <class _T> __GT _T unsafeAtomicAdd(_T *_at, typename __gt_if<true, _T>::type _value) { return atomicAdd(_at, _value); }
template <class _T> __GT _T safeAtomicAdd(_T *_at, typename __gt_if<true, _T>::type _value) { return atomicAdd(_at, _value); }

// ---- Vectors have operators, element by element, with each other and with numbers.
template <class _V> constexpr int __gt_elements = 0;
#define __GT_COUNTS(name)                                                                         \
    template <> constexpr int __gt_elements<name##1> = 1; template <> constexpr int __gt_elements<name##2> = 2; \
    template <> constexpr int __gt_elements<name##3> = 3; template <> constexpr int __gt_elements<name##4> = 4;
__GT_COUNTS(char) __GT_COUNTS(uchar) __GT_COUNTS(short) __GT_COUNTS(ushort) __GT_COUNTS(int) __GT_COUNTS(uint)
__GT_COUNTS(long) __GT_COUNTS(ulong) __GT_COUNTS(longlong) __GT_COUNTS(ulonglong) __GT_COUNTS(float) __GT_COUNTS(double)

template <class _V, class _T> __GT _V __gt_spread(_T _value)
{
    if constexpr (__is_same(_V, _T)) return _value;
    else if constexpr (decltype(_V::x) _a = _value; __gt_elements<_V> == 1) return {_a};
    else if constexpr (__gt_elements<_V> == 2) return {_a, _a};
    else if constexpr (__gt_elements<_V> == 3) return {_a, _a, _a};
    else return {_a, _a, _a, _a};
}
template <class _V, class _Change> __GT void __gt_each_element(_V &_a, _V _b, _Change _change)
{
    _change(_a.x, _b.x);
    if constexpr (__gt_elements<_V> > 1) _change(_a.y, _b.y);
    if constexpr (__gt_elements<_V> > 2) _change(_a.z, _b.z);
    if constexpr (__gt_elements<_V> > 3) _change(_a.w, _b.w);
}
#define __GT_IF_VECTOR(condition) template <class _V, class _T, typename __gt_if<__gt_elements<_V> != 0 && (condition), int>::type = 0> __GT
#define __GT_VECTOR_OPERATOR(sign)                                                                \
    __GT_IF_VECTOR(__is_same(_V, _T) || __is_arithmetic(_T)) _V &operator sign##=(_V &_a, _T _b)  \
    {                                                                                             \
        __gt_each_element(_a, __gt_spread<_V>(_b), [](auto &_x, auto _y) __attribute__((always_inline, nodebug)) { _x sign##= _y; }); \
        return _a;                                                                                \
    }                                                                                             \
    __GT_IF_VECTOR(__is_same(_V, _T) || __is_arithmetic(_T)) _V operator sign(_V _a, _T _b) { return _a sign##= _b; } \
    __GT_IF_VECTOR(__is_arithmetic(_T)) _V operator sign(_T _a, _V _b) { return __gt_spread<_V>(_a) sign _b; }
__GT_VECTOR_OPERATOR(+) __GT_VECTOR_OPERATOR(-) __GT_VECTOR_OPERATOR(*) __GT_VECTOR_OPERATOR(/) __GT_VECTOR_OPERATOR(%)
__GT_VECTOR_OPERATOR(&) __GT_VECTOR_OPERATOR(|) __GT_VECTOR_OPERATOR(^) __GT_VECTOR_OPERATOR(<<) __GT_VECTOR_OPERATOR(>>)
template <class _V, typename __gt_if<__gt_elements<_V> != 0, int>::type = 0> __GT _V operator-(_V _a) { return _a * -1; }
__GT_IF_VECTOR(__is_same(_V, _T)) bool operator==(_V _a, _T _b)
{
    bool _same = true;
    __gt_each_element(_a, _b, [&](auto _x, auto _y) { _same &= _x == _y; });
    return _same;
}
__GT_IF_VECTOR(__is_same(_V, _T)) bool operator!=(_V _a, _T _b) { return !(_a == _b); }
