// The small floats and complex numbers, for a file that the host's own compiler builds.
#pragma once
#include <math.h>
#include <string.h>

#include "declaring.h"

typedef float2 cuFloatComplex;
typedef float2 cuComplex;
typedef double2 cuDoubleComplex;
static inline cuComplex make_cuComplex(float x, float y) { return make_float2(x, y); }
static inline cuComplex make_cuFloatComplex(float x, float y) { return make_float2(x, y); }
static inline cuDoubleComplex make_cuDoubleComplex(double x, double y) { return make_double2(x, y); }

#if defined(__cplusplus) && defined(__FLT16_MAX__)
struct __half {
    _Float16 __value;
    __half() = default;
    __half(float _a) : __value(_a) {}
    operator float() const { return __value; }
};

struct __nv_bfloat16 {
    uint16_t __bits;
    __nv_bfloat16() = default;
    __nv_bfloat16(float _a)
    {
        uint32_t _word;
        memcpy(&_word, &_a, 4);
        __bits = _a != _a ? 0x7fff : (_word + 0x7fff + (_word >> 16 & 1)) >> 16;
    }
    operator float() const
    {
        const uint32_t _word = (uint32_t)__bits << 16;
        float _a;
        memcpy(&_a, &_word, 4);
        return _a;
    }
};

typedef __half half;
typedef __nv_bfloat16 nv_bfloat16;
typedef struct __align__(4) __half2 { __half x, y; } half2;
typedef struct __align__(4) __nv_bfloat162 { __nv_bfloat16 x, y; } nv_bfloat162;
static inline __half __float2half(float _a) { return _a; }
static inline __half __float2half_rn(float _a) { return _a; }
static inline float __half2float(__half _a) { return _a; }
static inline __nv_bfloat16 __float2bfloat16(float _a) { return _a; }
static inline float __bfloat162float(__nv_bfloat16 _a) { return _a; }
#else
typedef struct __half { uint16_t __bits; } __half;
#endif
