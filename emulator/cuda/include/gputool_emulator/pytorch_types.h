// The number types and small helpers that kernels take from PyTorch's headers. It is plain CUDA,
// as NVRTC reads it too.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <limits>
#include <stdint.h>
#include <type_traits>

// Where PyTorch's own headers can be found, they have all of this.
#if !__has_include(<c10/macros/Export.h>)
#ifdef __GT_MEMBER
#define __GT_TORCH __GT_MEMBER
#else
#define __GT_TORCH __device__ __forceinline__
#endif

#define C10_HOST __host__
#define C10_DEVICE __device__
#define C10_HOST_DEVICE __host__ __device__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_RESTRICT __restrict__
#define C10_WARP_SIZE 32
#define C10_LIKELY(condition) (condition)
#define C10_UNLIKELY(condition) (condition)
#define C10_LAUNCH_BOUNDS_0 __launch_bounds__(256, 4)
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(condition) if (!(condition)) __trap();
#define CUDA_KERNEL_LOOP_TYPE(i, n, Index)                                             \
    int64_t __gt_index = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;               \
    for (Index i = __gt_index; __gt_index < (n); __gt_index += blockDim.x * gridDim.x, i = __gt_index)
#ifndef CUDA_KERNEL_LOOP
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)
#endif

namespace __gt_torch {
// An 8-bit float. `_Largest` is the code of its largest finite value, and the code after that,
// infinity or NaN, is what overflows. With `_HasOneZero`, NaN takes the place of -0.
template <int _Fraction, int _Bias, int _Largest, bool _HasInfinity, bool _HasOneZero> struct __byte_format {
    static constexpr int __nan = _HasOneZero ? 0x80 : 0x7f;
    static __GT_TORCH uint8_t __encode(float _a)
    {
        int _sign = __float_as_uint(_a) >> 24 & 0x80, _exponent = (__float_as_uint(_a) >> 23 & 0xff) - 127;
        if (_a != _a) return __nan | _sign;
        if (_exponent < 1 - _Bias) _exponent = 1 - _Bias;
        int _code = _Largest + 1;
        if (_exponent < 32) _code = ((_exponent + _Bias - 1) << _Fraction) + (int)rintf(ldexpf(fabsf(_a), _Fraction - _exponent));
        if (_code > _Largest) _code = _Largest + 1;
        return _HasOneZero && !_code ? 0 : _code | _sign;
    }
    static __GT_TORCH float __decode(uint8_t _bits)
    {
        int _code = _bits & 0x7f, _field = _code >> _Fraction, _fraction = _code & ((1 << _Fraction) - 1);
        float _size = ldexpf(_field ? _fraction + (1 << _Fraction) : 2 * _fraction, _field - _Bias - _Fraction);
        if (_code > _Largest || (_HasOneZero && _bits == __nan))
            _size = __int_as_float(_HasInfinity && _code == _Largest + 1 ? 0x7f800000 : 0x7fc00000);
        return _bits & 0x80 ? -_size : _size;
    }
};
typedef __byte_format<3, 7, 0x7e, false, false> __e4m3fn;
typedef __byte_format<3, 8, 0x7f, false, true> __e4m3fnuz;
typedef __byte_format<2, 15, 0x7b, true, false> __e5m2;
typedef __byte_format<2, 16, 0x7f, false, true> __e5m2fnuz;
struct __float16 {
    static __GT_TORCH uint16_t __encode(float _a) { return __half_as_ushort(__float2half(_a)); }
    static __GT_TORCH float __decode(uint16_t _bits) { return __half2float(__ushort_as_half(_bits)); }
};
struct __bfloat16 {
    static __GT_TORCH uint16_t __encode(float _a) { return __bfloat16_as_ushort(__float2bfloat16(_a)); }
    static __GT_TORCH float __decode(uint16_t _bits) { return __uint_as_float((unsigned)_bits << 16); }
};

// With an integer the result is rounded to the small type, and with a float or a double it is not.
#define __GT_TORCH_MIXED(T, sign, Other, Common)                                                  \
    __GT_TORCH Common operator sign(T _a, Other _b) { return (Common)_a sign (Common)_b; }        \
    __GT_TORCH Common operator sign(Other _a, T _b) { return (Common)_a sign (Common)_b; }
#define __GT_TORCH_OPERATOR(T, sign)                                                              \
    __GT_TORCH T operator sign(const T &_a, const T &_b) { return (float)_a sign (float)_b; }     \
    __GT_TORCH T &operator sign##=(T &_a, const T &_b) { return _a = _a sign _b; }                \
    __GT_TORCH float &operator sign##=(float &_a, const T &_b) { return _a sign##= (float)_b; }   \
    __GT_TORCH_MIXED(T, sign, float, float) __GT_TORCH_MIXED(T, sign, double, double)             \
    __GT_TORCH_MIXED(T, sign, int, T) __GT_TORCH_MIXED(T, sign, int64_t, T)
// PyTorch builds without the operators of __half, which would make these comparisons ambiguous.
#define __GT_TORCH_IF_NUMBER template <class _U, class = typename std::enable_if<std::is_arithmetic<_U>::value>::type> __GT_TORCH
#define __GT_TORCH_RELATION(sign)                                                                 \
    __GT_TORCH bool operator sign(Half _a, Half _b) { return (float)_a sign (float)_b; }          \
    __GT_TORCH_IF_NUMBER bool operator sign(Half _a, _U _b) { return (float)_a sign _b; }         \
    __GT_TORCH_IF_NUMBER bool operator sign(_U _a, Half _b) { return _a sign (float)_b; }
#define __GT_TORCH_NUMBER(T, Bits, Format, ...)                                                   \
    struct T {                                                                                    \
        Bits x;                                                                                   \
        struct from_bits_t {};                                                                    \
        static constexpr __host__ __device__ from_bits_t from_bits() { return {}; }               \
        T() = default;                                                                            \
        constexpr __host__ __device__ T(Bits _bits, from_bits_t) : x(_bits) {}                    \
        __GT_TORCH T(float _a) : x(Format::__encode(_a)) {}                                       \
        __GT_TORCH operator float() const { return Format::__decode(x); }                         \
        __VA_ARGS__                                                                               \
    };                                                                                            \
    __GT_TORCH T operator-(const T &_a) { return -(float)_a; }                                    \
    __GT_TORCH_OPERATOR(T, +) __GT_TORCH_OPERATOR(T, -) __GT_TORCH_OPERATOR(T, *) __GT_TORCH_OPERATOR(T, /)
__GT_TORCH_NUMBER(Half, uint16_t, __float16,
    __GT_TORCH Half(const __half &_a) : x(__half_as_ushort(_a)) {}
    __GT_TORCH operator __half() const { return __ushort_as_half(x); })
__GT_TORCH_RELATION(==) __GT_TORCH_RELATION(!=) __GT_TORCH_RELATION(<)
__GT_TORCH_RELATION(<=) __GT_TORCH_RELATION(>) __GT_TORCH_RELATION(>=)
__GT_TORCH_NUMBER(BFloat16, uint16_t, __bfloat16,
    __GT_TORCH BFloat16(const __nv_bfloat16 &_a) : x(__bfloat16_as_ushort(_a)) {}
    __GT_TORCH explicit operator __nv_bfloat16() const { return __ushort_as_bfloat16(x); })
#define __GT_TORCH_BYTE(format) \
    __GT_TORCH_NUMBER(Float8_##format, uint8_t, __##format, __GT_TORCH bool isnan() const { return (float)*this != (float)*this; })
__GT_TORCH_BYTE(e4m3fn) __GT_TORCH_BYTE(e4m3fnuz) __GT_TORCH_BYTE(e5m2) __GT_TORCH_BYTE(e5m2fnuz)
__GT_TORCH Half __ldg(const Half *_from) { return Half(::__ldg(&_from->x), Half::from_bits()); }
__GT_TORCH BFloat16 __ldg(const BFloat16 *_from) { return BFloat16(::__ldg(&_from->x), BFloat16::from_bits()); }

// These are declared only, so that a kernel which takes one is refused by name.
template <class> struct DefaultPtrTraits;
template <class> struct RestrictPtrTraits;
#define __GT_TORCH_ACCESSOR(name) template <class, size_t, template <class> class = DefaultPtrTraits, class = int64_t> class name;
__GT_TORCH_ACCESSOR(PackedTensorAccessor) __GT_TORCH_ACCESSOR(PackedTensorAccessor32)
__GT_TORCH_ACCESSOR(PackedTensorAccessor64) __GT_TORCH_ACCESSOR(GenericPackedTensorAccessor)

template <class _T> struct OpMathType { typedef typename std::conditional<std::is_class<_T>::value && sizeof(_T) <= 2, float, _T>::type type; };
template <class _T> using opmath_type = typename OpMathType<_T>::type;
template <class _T, bool _IsCuda> struct AccumulateType {
    typedef typename std::conditional<!_IsCuda && std::is_same<_T, float>::value, double, opmath_type<_T>>::type __of_floats;
    typedef typename std::conditional<std::is_integral<_T>::value && !std::is_same<_T, bool>::value, int64_t, __of_floats>::type type;
};
template <class _T, bool _IsCuda> using acc_type = typename AccumulateType<_T, _IsCuda>::type;
template <class _T> constexpr __host__ __device__ _T ceil_div(_T _a, _T _b) { return (_a + _b - 1) / _b; }
template <class _T> constexpr __host__ __device__ _T round_up(_T _a, _T _b) { return (_a + _b - 1) / _b * _b; }
template <class _T> __GT_TORCH bool _isnan(_T _a) { return (double)_a != (double)_a; }
template <class _T> __GT_TORCH bool _isinf(_T _a) { return isinf((double)_a); }
template <class _T> struct numeric_limits {
    typedef std::numeric_limits<_T> __standard;
    static __GT_TORCH _T lowest() { return __standard::lowest(); }
    static __GT_TORCH _T max() { return __standard::max(); }
    static __GT_TORCH _T lower_bound() { return __standard::has_infinity ? (_T)-__standard::infinity() : lowest(); }
    static __GT_TORCH _T upper_bound() { return __standard::has_infinity ? __standard::infinity() : max(); }
};
}

// A using-directive lets a header of the user's declare any of these names itself.
namespace c10 { using namespace ::__gt_torch; }
namespace at { using namespace ::c10; }
namespace torch { using namespace ::at; }
namespace __gt_torch_memory {
template <class _T, int _Count> struct alignas(sizeof(_T) * _Count) aligned_vector { _T val[_Count]; };
}
namespace at { namespace native { namespace memory { using namespace ::__gt_torch_memory; } } }
namespace __gt_torch_maths {
using ::abs; using ::ceil; using ::copysign; using ::exp; using ::floor; using ::log; using ::log1p; using ::max; using ::min;
using ::normcdf; using ::pow; using ::rsqrt; using ::sincos; using ::sqrt; using ::tan; using ::tanh;
}
namespace c10 { namespace cuda { namespace compat { using namespace ::__gt_torch_maths; } } }

#define __GT_TORCH_LIMIT(T, name, bits) static constexpr __host__ __device__ T name() { return T(bits, T::from_bits()); }
#define __GT_TORCH_LIMITS(T, precision, sign, smallest, largest, step, infinite, nan)             \
    template <> class numeric_limits<T> {                                                         \
    public:                                                                                       \
        static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false; \
        static constexpr bool has_infinity = infinite != 0, has_quiet_NaN = true;                 \
        static constexpr int digits = precision, radix = 2;                                       \
        __GT_TORCH_LIMIT(T, min, smallest) __GT_TORCH_LIMIT(T, max, largest) __GT_TORCH_LIMIT(T, lowest, sign | largest) \
        __GT_TORCH_LIMIT(T, epsilon, step) __GT_TORCH_LIMIT(T, denorm_min, 1)                     \
        __GT_TORCH_LIMIT(T, infinity, infinite) __GT_TORCH_LIMIT(T, quiet_NaN, nan)               \
    };
// NVRTC's standard library is libcu++.
#ifdef __CUDACC_RTC__
namespace cuda::std {
#else
namespace std {
#endif
__GT_TORCH_LIMITS(::__gt_torch::Half, 11, 0x8000, 0x0400, 0x7bff, 0x1400, 0x7c00, 0x7e00)
__GT_TORCH_LIMITS(::__gt_torch::BFloat16, 8, 0x8000, 0x0080, 0x7f7f, 0x3c00, 0x7f80, 0x7fc0)
__GT_TORCH_LIMITS(::__gt_torch::Float8_e4m3fn, 4, 0x80, 0x08, 0x7e, 0x20, 0, 0x7f)
__GT_TORCH_LIMITS(::__gt_torch::Float8_e4m3fnuz, 4, 0x80, 0x08, 0x7f, 0x28, 0, 0x80)
__GT_TORCH_LIMITS(::__gt_torch::Float8_e5m2, 3, 0x80, 0x04, 0x7b, 0x34, 0x7c, 0x7f)
__GT_TORCH_LIMITS(::__gt_torch::Float8_e5m2fnuz, 3, 0x80, 0x04, 0x7f, 0x38, 0, 0x80)
}
#endif
