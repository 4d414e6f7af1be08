// Functions of a number. On a CPU in float32, exp and log are written out: PoCL's are calls, which
// spill every vector register around them.
#pragma once
#include "number.h"

#if SIMD && REAL_BYTES < 8
typedef JOIN(int, VECTOR_WIDTH) integers;
#define BITS(x) __builtin_astype(x, integers)
#define FROM_BITS(x) __builtin_astype(x, vector)

// 2^n e^r with |r| <= ln(2) / 2, and e^r by its series. Results below 2^-126 become 0.
FUNCTION number exponential(number x)
{
    // Adding this leaves the nearest integer in the low bits.
    const float rounder = 12582912.0f;
    number shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    number r = x - n * 0.693359375f;
    r += n * 2.12194440e-4f;
    number series = r * (1.0f / 5040) + 1.0f / 720;
    series = series * r + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 0.5f;
    series = series * r + 1;
    series = series * r + 1;
    number result = FROM_BITS(BITS(series) + (BITS(shifted) << 23));
    result = x < -87.0f ? NUMBER(0) : result;
    return x <= 88.7228f ? result : x + INFINITY;
}

// For x of at least 2^-126: with x = 2^n m and m near 1, log m = 2 atanh((m - 1) / (m + 1)).
FUNCTION number logarithm(number x)
{
    const int root_of_half = 0x3F3504F3;
    integers n = (BITS(x) - root_of_half) >> 23;
    number m = FROM_BITS(BITS(x) - (n << 23));
    number s = (m - 1) / (m + 1), square = s * s;
    number series = square * (2.0f / 9) + 2.0f / 7;
    series = series * square + 2.0f / 5;
    series = series * square + 2.0f / 3;
    series = series * square + 2;
    number result = __builtin_convertvector(n, vector) * 0.693147181f + s * series;
    return x > 0 ? (x < INFINITY ? result : x) : NUMBER(NAN);
}
#else
#define exponential exp
#define logarithm log
#endif

// RSQRT chooses between the device's own instruction and a division.
#if RSQRT
#define INVERSE_ROOT(x) rsqrt(x)
#else
#define INVERSE_ROOT(x) (1 / sqrt(x))
#endif

FUNCTION number activate(number x)
{
#if defined(ACTIVATION_RELU)
    return x < 0 ? NUMBER(0) : x;
#elif defined(ACTIVATION_GELU)
    // erfc, because 1 + erf cancels for negative x.
    return (real)0.5 * x * erfc(x * (real)-0.70710678118654752);
#elif defined(ACTIVATION_SIGMOID)
    return 1 / (1 + exponential(-x));
#elif defined(ACTIVATION_TANH)
    return tanh(x);
#else
    return x;
#endif
}
