// Functions that CUDA gives host code too, and that the C library lacks or has only lately.
#define __GT_ON_THE_HOST(name, value)                        \
    static inline double name(double _a) { return value; }   \
    static inline float name(float _a) { return value; }     \
    static inline float name##f(float _a) { return value; }

#if !__GLIBC_PREREQ(2, 42)
__GT_ON_THE_HOST(rsqrt, 1 / sqrt(_a))
#endif
#if !__GLIBC_PREREQ(2, 41)
__GT_ON_THE_HOST(sinpi, sin(M_PI * remainder(_a, 2)))
__GT_ON_THE_HOST(cospi, cos(M_PI * remainder(_a, 2)))
#endif
__GT_ON_THE_HOST(rcbrt, 1 / cbrt(_a))
__GT_ON_THE_HOST(normcdf, erfc(-_a * M_SQRT1_2) / 2)

// By bisection, as erfc falls all the way.
static inline double __gt_erfcinv(double _a)
{
    if (!(_a > 0 && _a < 2)) return _a == 0 ? INFINITY : _a == 2 ? -INFINITY : NAN;
    double _low = -30, _high = 30;
    for (int _i = 0; _i < 80; ++_i) (erfc((_low + _high) / 2) > _a ? _low : _high) = (_low + _high) / 2;
    return _high;
}
__GT_ON_THE_HOST(erfcinv, __gt_erfcinv(_a))
__GT_ON_THE_HOST(erfinv, fabs(_a) < 1e-5 ? _a / M_2_SQRTPI : __gt_erfcinv(1.0 - _a))
__GT_ON_THE_HOST(normcdfinv, -M_SQRT2 * __gt_erfcinv(2.0 * _a))
