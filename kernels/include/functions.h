// Functions of a number. On a CPU in float32, they are written out: PoCL's are calls, which spill
// every vector register around them.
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

// The normal distribution's tail beyond |x| is exp(-x^2 / 2) t P(t), with t = 1 / (1 + 0.35 |x|).
// P is a least-squares fit, to a relative error of 4e-8 as far as float32 can hold the tail.
FUNCTION number normal_below(number x)
{
    number t = 1 / (1 + 0.35f * (x < 0 ? -x : x));
    number fit = t * -0.0295521751f + 0.145890786f;
    fit = fit * t - 0.259544488f;
    fit = fit * t + 0.163376012f;
    fit = fit * t - 0.0258689224f;
    fit = fit * t + 0.1066133f;
    fit = fit * t + 0.119570303f;
    fit = fit * t + 0.139895539f;
    fit = fit * t + 0.139619626f;
    number tail = exponential(-0.5f * x * x) * t * fit;
    return x < 0 ? tail : 1 - tail;
}

// By its series near 0, where 1 - exp(-2 |x|) cancels.
FUNCTION number hyperbolic_tangent(number x)
{
    number square = x * x, power = exponential(x < 0 ? 2 * x : -2 * x);
    number series = square * (62.0f / 2835) - 17.0f / 315;
    series = series * square + 2.0f / 15;
    series = series * square - 1.0f / 3;
    number far = (1 - power) / (1 + power);
    return square < 0.0625f ? x + x * square * series : x < 0 ? -far : far;
}
#else
#define exponential exp
#define logarithm log
#define hyperbolic_tangent tanh
// erfc, because 1 + erf cancels for negative x.
FUNCTION number normal_below(number x) { return (real)0.5 * erfc(x * (real)-0.70710678118654752); }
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
    return x * normal_below(x);
#elif defined(ACTIVATION_SIGMOID)
    return 1 / (1 + exponential(-x));
#elif defined(ACTIVATION_TANH)
    return hyperbolic_tangent(x);
#else
    return x;
#endif
}
