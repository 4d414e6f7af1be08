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
