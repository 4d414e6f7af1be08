// Functions of CUDA's maths library that C's lacks. All work in double precision.
#pragma once
#include "numbers.h"

#define PI 3.14159265358979323846
#define ROOT_TWO 1.41421356237309504880
f64 j0(f64), j1(f64), y0(f64), y1(f64), jn(int, f64), yn(int, f64);

// sin(pi (x + quarters / 2)), exact where that is 0 or 1.
static inline f64 sin_of_turns(f64 x, int quarters)
{
    if (!(__builtin_fabs(x) < INF)) return x - x;
    f64 turn = __builtin_fmod(x, 2), halves = __builtin_rint(2 * turn),
        rest = PI * (turn - halves / 2);
    int quadrant = (int)halves + quarters;
    f64 value = quadrant & 1 ? __builtin_cos(rest) : __builtin_sin(rest);
    return quadrant & 2 ? 0 - value : value;
}

static inline f64 scaled_erfc(f64 x)
{
    if (x < 25)
        return __builtin_exp(x * x) * __builtin_exp(__builtin_fma(x, x, -(x * x))) *
               __builtin_erfc(x);
    f64 fraction = x;
    for (int k = 12; k > 0; --k) fraction = x + 0.5 * k / fraction;
    return 1 / (__builtin_sqrt(PI) * fraction);
}

// Newton's method on log erfc, which is concave, so it converges from any start.
static inline f64 inverse_erfc(f64 y)
{
    if (y > 1) return -inverse_erfc(2 - y);
    if (y == 0 || y == 1) return y ? 0 : INF;
    f64 target = __builtin_log(y), x = __builtin_sqrt(-target);
    for (int i = 0; i < 10; ++i) {
        f64 scaled = scaled_erfc(x);
        x += (__builtin_log(scaled) - x * x - target) * scaled * __builtin_sqrt(PI) / 2;
    }
    return x;
}

static inline f64 inverse_erf(f64 y)
{
    if (__builtin_fabs(y) > 0.5) return __builtin_copysign(inverse_erfc(1 - __builtin_fabs(y)), y);
    f64 x = y;
    for (int i = 0; i < 6; ++i)
        x -= (__builtin_erf(x) - y) * __builtin_exp(x * x) * __builtin_sqrt(PI) / 2;
    return x;
}

// I0 or I1: the power series, or the asymptotic one where that has converged to a double.
static inline f64 modified_bessel(int order, f64 x)
{
    f64 size = __builtin_fabs(x), term = 1, sum = 1;
    if (size < 20) {
        for (int k = 1; k < 50; ++k) sum += term *= x * x / (4 * k * (k + order));
        return order ? sum * x / 2 : sum;
    }
    for (int k = 1; k < 30; ++k)
        sum += term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    // exp(size) alone would overflow before the result does.
    f64 root = __builtin_exp(size / 2);
    f64 value = size == INF ? INF : root * (sum / __builtin_sqrt(2 * PI * size)) * root;
    return order ? __builtin_copysign(value, x) : value;
}
