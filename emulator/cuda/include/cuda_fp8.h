// 8-bit floats, which are for storage only.
#pragma once
#include "cuda_bf16.h"
#define __CUDA_FP8_H__
#define __CUDA_FP8_TYPES_EXIST__

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

#define __GT_CONVERTING __nv_saturation_t _how, __nv_fp8_interpretation_t _kind
#if defined(__GT_PROGRAM) && !defined(__CUDA_ARCH__)
// The host's pass.
__GT_EITHER __nv_fp8_storage_t __nv_cvt_double_to_fp8(double _a, __GT_CONVERTING)
{
    if (_a != _a) return 0x7f;
    const int _bits = _kind == __NV_E4M3 ? 3 : 2, _least = _kind == __NV_E4M3 ? -6 : -14, _most = _kind == __NV_E4M3 ? 0x7e : 0x7b;
    const double _size = __builtin_fmin(__builtin_fabs(_a), 0x1p20);
    const int _exponent = __builtin_ilogb(__builtin_fmax(_size, __builtin_ldexp(1.0, _least)));
    const int _code = ((_exponent - _least) << _bits) + (int)__builtin_rint(__builtin_ldexp(_size, _bits - _exponent));
    return (_code > _most ? _most + !_how : _code) | (__builtin_signbit(_a) ? 0x80 : 0);
}
__GT_EITHER __nv_fp8x2_storage_t __nv_cvt_float2_to_fp8x2(float2 _a, __GT_CONVERTING)
{
    return __nv_cvt_double_to_fp8(_a.x, _how, _kind) | __nv_cvt_double_to_fp8(_a.y, _how, _kind) << 8;
}
__GT_EITHER unsigned short __gt_half_bits(__nv_fp8_storage_t _a, __nv_fp8_interpretation_t _kind)
{
    if (_kind == __NV_E5M2) return _a << 8;
    if ((_a & 0x7f) == 0x7f) return 0x7fff;
    // The same fields in a half are too small by the difference of the biases.
    const __half _small = __half_raw{(unsigned short)((_a & 0x80) << 8 | (_a & 0x7f) << 7)};
    return __half_raw(__float2half_rn(__half2float(_small) * 256)).x;
}
__GT_EITHER __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t _a, __nv_fp8_interpretation_t _kind)
{
    return {__gt_half_bits(_a, _kind), __gt_half_bits(_a >> 8, _kind)};
}
#else
__GT_EITHER __nv_fp8x2_storage_t __nv_cvt_float2_to_fp8x2(float2 _a, __GT_CONVERTING)
{
    unsigned short _d;
#define __GT_PACK(opcode) asm(opcode ".f32.gputool_software %0, %1, %2;" : "=h"(_d) : "f"(_a.y), "f"(_a.x))
    if (_kind == __NV_E4M3 && _how) __GT_PACK("cvt.rn.satfinite.e4m3x2");
    else if (_kind == __NV_E4M3) __GT_PACK("cvt.rn.e4m3x2");
    else if (_how) __GT_PACK("cvt.rn.satfinite.e5m2x2");
    else __GT_PACK("cvt.rn.e5m2x2");
    return _d;
}
__GT_EITHER __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t _a, __nv_fp8_interpretation_t _kind)
{
    unsigned _d;
    if (_kind == __NV_E4M3) asm("cvt.rn.f16x2.e4m3x2.gputool_software %0, %1;" : "=r"(_d) : "h"(_a));
    else asm("cvt.rn.f16x2.e5m2x2.gputool_software %0, %1;" : "=r"(_d) : "h"(_a));
    return __builtin_bit_cast(__half2_raw, _d);
}
__GT_EITHER __nv_fp8_storage_t __nv_cvt_double_to_fp8(double _a, __GT_CONVERTING)
{
    // An odd last bit keeps the second rounding right.
    float _near = __double2float_rz(_a);
    return __nv_cvt_float2_to_fp8x2({__int_as_float(__float_as_int(_near) | (_near != _a)), 0}, _how, _kind);
}
#endif
__GT_EITHER __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t _a, __nv_fp8_interpretation_t _kind) { return {__nv_cvt_fp8x2_to_halfraw2(_a, _kind).x}; }
__GT_EITHER __nv_fp8_storage_t __nv_cvt_float_to_fp8(float _a, __GT_CONVERTING) { return __nv_cvt_float2_to_fp8x2({_a, 0}, _how, _kind); }
__GT_EITHER __nv_fp8_storage_t __nv_cvt_halfraw_to_fp8(__half_raw _a, __GT_CONVERTING) { return __nv_cvt_float_to_fp8(__half2float(_a), _how, _kind); }
__GT_EITHER __nv_fp8_storage_t __nv_cvt_bfloat16raw_to_fp8(__nv_bfloat16_raw _a, __GT_CONVERTING) { return __nv_cvt_float_to_fp8(__bfloat162float(_a), _how, _kind); }
__GT_EITHER __nv_fp8x2_storage_t __nv_cvt_halfraw2_to_fp8x2(__half2_raw _a, __GT_CONVERTING) { return __nv_cvt_float2_to_fp8x2(__half22float2(_a), _how, _kind); }
__GT_EITHER __nv_fp8x2_storage_t __nv_cvt_bfloat16raw2_to_fp8x2(__nv_bfloat162_raw _a, __GT_CONVERTING) { return __nv_cvt_float2_to_fp8x2(__bfloat1622float2(_a), _how, _kind); }
__GT_EITHER __nv_fp8x2_storage_t __nv_cvt_double2_to_fp8x2(double2 _a, __GT_CONVERTING)
{
    return __nv_cvt_double_to_fp8(_a.x, _how, _kind) | __nv_cvt_double_to_fp8(_a.y, _how, _kind) << 8;
}

// To an integer, a value is truncated and then clamped.
template <class _T> __GT_EITHER _T __gt_saturated(float _a)
{
    if constexpr (!__is_integral(_T) || __is_same(_T, bool)) return _a;
    else {
        constexpr _T _most = ~0ull >> (64 - 8 * sizeof(_T) + __is_signed(_T)), _least = ~_most;
        return _a != _a ? (sizeof(_T) == 8) * (1ull << 63) : _a >= _most ? _most : _a <= _least ? _least : (_T)_a;
    }
}

#define __GT_FP8(name, kind)                                                                       \
    struct __nv_fp8_##name {                                                                       \
        __nv_fp8_storage_t __x;                                                                    \
        __nv_fp8_##name() = default;                                                               \
        template <class _T, class = typename __gt_if<__is_convertible(_T, float) && !__gt_is_small_float<_T>, int>::type> \
        __GT_BOTH explicit __nv_fp8_##name(_T _a) : __x(__nv_cvt_double_to_fp8(_a, __NV_SATFINITE, kind)) {} \
        __GT_BOTH explicit __nv_fp8_##name(__half _a) : __nv_fp8_##name(__half2float(_a)) {}     \
        __GT_BOTH explicit __nv_fp8_##name(__nv_bfloat16 _a) : __nv_fp8_##name(__bfloat162float(_a)) {} \
        template <class _T, class = typename __gt_if<__is_arithmetic(_T), int>::type>              \
        __GT_BOTH explicit operator _T() const { return __gt_saturated<_T>(__gt_value()); }      \
        __GT_BOTH float __gt_value() const { return __half2float(__nv_cvt_fp8_to_halfraw(__x, kind)); } \
    };                                                                                             \
    template <> constexpr bool __gt_is_small_float<__nv_fp8_##name> = true;                        \
    struct __nv_fp8x2_##name {                                                                     \
        __nv_fp8x2_storage_t __x;                                                                  \
        __nv_fp8x2_##name() = default;                                                             \
        __GT_BOTH explicit __nv_fp8x2_##name(float2 _a) : __x(__nv_cvt_float2_to_fp8x2(_a, __NV_SATFINITE, kind)) {} \
        __GT_BOTH explicit __nv_fp8x2_##name(double2 _a) : __x(__nv_cvt_double2_to_fp8x2(_a, __NV_SATFINITE, kind)) {} \
        __GT_BOTH explicit __nv_fp8x2_##name(__half2 _a) : __nv_fp8x2_##name(__half22float2(_a)) {} \
        __GT_BOTH explicit __nv_fp8x2_##name(__nv_bfloat162 _a) : __nv_fp8x2_##name(__bfloat1622float2(_a)) {} \
        __GT_BOTH explicit operator __half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, kind); } \
        __GT_BOTH explicit operator __nv_bfloat162() const { return __float22bfloat162_rn(operator float2()); } \
        __GT_BOTH explicit operator float2() const { return __half22float2(__nv_cvt_fp8x2_to_halfraw2(__x, kind)); } \
    };                                                                                             \
    struct __nv_fp8x4_##name {                                                                     \
        __nv_fp8x4_storage_t __x;                                                                  \
        __nv_fp8x4_##name() = default;                                                             \
        template <class _Pair> __GT_EITHER unsigned __packed(_Pair _low, _Pair _high) { return __nv_fp8x2_##name(_low).__x | (unsigned)__nv_fp8x2_##name(_high).__x << 16; } \
        __GT_BOTH explicit __nv_fp8x4_##name(__half2 _low, __half2 _high) : __x(__packed(_low, _high)) {} \
        __GT_BOTH explicit __nv_fp8x4_##name(__nv_bfloat162 _low, __nv_bfloat162 _high) : __x(__packed(_low, _high)) {} \
        __GT_BOTH explicit __nv_fp8x4_##name(float4 _a) : __x(__packed<float2>({_a.x, _a.y}, {_a.z, _a.w})) {} \
        __GT_BOTH explicit __nv_fp8x4_##name(double4 _a) : __x(__packed<double2>({_a.x, _a.y}, {_a.z, _a.w})) {} \
        __GT_BOTH explicit operator float4() const                                               \
        {                                                                                          \
            __half2 _low = __nv_cvt_fp8x2_to_halfraw2(__x, kind), _high = __nv_cvt_fp8x2_to_halfraw2(__x >> 16, kind); \
            return {__low2float(_low), __high2float(_low), __low2float(_high), __high2float(_high)}; \
        }                                                                                          \
    };
__GT_FP8(e4m3, __NV_E4M3)
__GT_FP8(e5m2, __NV_E5M2)

#if __GT_CAPABILITY >= 100
// libcu++ names these from CUDA 12.8 on. A kernel that calls one is refused.
struct __nv_fp8_e8m0 { __nv_fp8_storage_t __x; };
__host__ __device__ __nv_fp8_storage_t __nv_cvt_float_to_e8m0(float, __nv_saturation_t, int);
__host__ __device__ __nv_fp8_storage_t __nv_cvt_double_to_e8m0(double, __nv_saturation_t, int);
__host__ __device__ __nv_fp8_storage_t __nv_cvt_bfloat16raw_to_e8m0(__nv_bfloat16_raw, __nv_saturation_t, int);
__host__ __device__ __nv_bfloat16_raw __nv_cvt_e8m0_to_bf16raw(__nv_fp8_storage_t);
#endif
