// The maths library. The engine computes each `__nv_` function, fast ones too, in full precision.
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VALF INFINITY
#define HUGE_VAL __builtin_inf()
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

// Arguments of mixed or whole types are taken as doubles.
template <bool, class _T> struct __gt_if {};
template <class _T> struct __gt_if<true, _T> { typedef _T type; };
#define __GT_PROMOTED(...) typename __gt_if<(__VA_ARGS__), double>::type

#define __GT_EXTERN(R, name, ...) extern "C" __device__ __attribute__((const)) R __nv_##name(__VA_ARGS__);
#define __GT_FORMS(name, prefix, FloatResult, DoubleResult, floats, doubles, values) \
    __GT FloatResult name##f floats { return prefix##name##f values; }               \
    __GT FloatResult name floats { return prefix##name##f values; }                  \
    __GT DoubleResult name doubles { return prefix##name values; }                   \
    namespace std { using ::name; using ::name##f; }
#define __GT_ONE(name, prefix)                                                                           \
    template <class _T> __GT __GT_PROMOTED(__is_integral(_T)) name(_T a) { return prefix##name(a); }        \
    __GT_FORMS(name, prefix, float, double, (float a), (double a), (a))
#define __GT_TWO(name, prefix)                                                                           \
    template <class _T, class _U> __GT __GT_PROMOTED(__is_arithmetic(_T) && __is_arithmetic(_U)) name(_T a, _U b) { return prefix##name(a, b); } \
    __GT_FORMS(name, prefix, float, double, (float a, float b), (double a, double b), (a, b))
#define __GT_CALL1(name) __GT_EXTERN(float, name##f, float) __GT_EXTERN(double, name, double) __GT_ONE(name, __nv_)
#define __GT_CALL2(name) __GT_EXTERN(float, name##f, float, float) __GT_EXTERN(double, name, double, double) __GT_TWO(name, __nv_)
#define __GT_CALL(name, FloatResult, DoubleResult, floats, doubles, values)             \
    extern "C" __device__ FloatResult __nv_##name##f floats;                            \
    extern "C" __device__ DoubleResult __nv_##name doubles;                             \
    __GT_FORMS(name, __nv_, FloatResult, DoubleResult, floats, doubles, values)

__GT_ONE(fabs, __builtin_) __GT_ONE(sqrt, __builtin_) __GT_ONE(floor, __builtin_) __GT_ONE(ceil, __builtin_)
__GT_ONE(trunc, __builtin_) __GT_ONE(rint, __builtin_) __GT_ONE(nearbyint, __builtin_)
__GT_TWO(fmin, __builtin_) __GT_TWO(fmax, __builtin_) __GT_TWO(copysign, __builtin_)
__GT_CALL1(sin) __GT_CALL1(cos) __GT_CALL1(tan) __GT_CALL1(asin) __GT_CALL1(acos) __GT_CALL1(atan)
__GT_CALL1(sinh) __GT_CALL1(cosh) __GT_CALL1(tanh) __GT_CALL1(asinh) __GT_CALL1(acosh) __GT_CALL1(atanh)
__GT_CALL1(exp) __GT_CALL1(exp2) __GT_CALL1(exp10) __GT_CALL1(expm1) __GT_CALL1(sinpi) __GT_CALL1(cospi)
__GT_CALL1(log) __GT_CALL1(log2) __GT_CALL1(log10) __GT_CALL1(log1p) __GT_CALL1(logb) __GT_CALL1(round)
__GT_CALL1(erf) __GT_CALL1(erfc) __GT_CALL1(erfcx) __GT_CALL1(erfinv) __GT_CALL1(erfcinv)
__GT_CALL1(normcdf) __GT_CALL1(normcdfinv) __GT_CALL1(lgamma) __GT_CALL1(tgamma)
__GT_CALL1(rsqrt) __GT_CALL1(cbrt) __GT_CALL1(rcbrt) __GT_CALL1(j0) __GT_CALL1(j1) __GT_CALL1(y0) __GT_CALL1(y1)
__GT_CALL1(cyl_bessel_i0) __GT_CALL1(cyl_bessel_i1)
__GT_CALL2(atan2) __GT_CALL2(hypot) __GT_CALL2(rhypot) __GT_CALL2(fmod) __GT_CALL2(remainder)
__GT_CALL2(fdim) __GT_CALL2(nextafter)
__GT float pow(float a, int b);
__GT_CALL2(pow)
__GT float pow(float a, int b) { return __nv_powf(a, b); }
template <class _T, class _U, class _V> __GT __GT_PROMOTED(__is_arithmetic(_T) && __is_arithmetic(_U) && __is_arithmetic(_V)) fma(_T a, _U b, _V c) { return __builtin_fma(a, b, c); }
__GT_FORMS(fma, __builtin_, float, double, (float a, float b, float c), (double a, double b, double c), (a, b, c))
__GT_CALL(ldexp, float, double, (float a, int b), (double a, int b), (a, b))
__GT_CALL(scalbn, float, double, (float a, int b), (double a, int b), (a, b))
__GT_CALL(jn, float, double, (int a, float b), (int a, double b), (a, b))
__GT_CALL(yn, float, double, (int a, float b), (int a, double b), (a, b))
__GT_CALL(ilogb, int, int, (float a), (double a), (a))
__GT_CALL(llrint, long long, long long, (float a), (double a), (a))
__GT_CALL(llround, long long, long long, (float a), (double a), (a))
__GT_CALL(norm3d, float, double, (float a, float b, float c), (double a, double b, double c), (a, b, c))
__GT_CALL(rnorm3d, float, double, (float a, float b, float c), (double a, double b, double c), (a, b, c))
__GT_CALL(norm4d, float, double, (float a, float b, float c, float d), (double a, double b, double c, double d), (a, b, c, d))
__GT_CALL(rnorm4d, float, double, (float a, float b, float c, float d), (double a, double b, double c, double d), (a, b, c, d))
__GT_FORMS(lrint, __nv_l, long, long, (float a), (double a), (a))
__GT_FORMS(lround, __nv_l, long, long, (float a), (double a), (a))

// The low three bits of the quotient that goes with this remainder, and its sign.
__GT int __gt_quotient(double a, double b, double rest)
{
    int bits = (int)rint(fmod(fabs(a), 8 * fabs(b)) / fabs(b) - (a < 0 ? -rest : rest) / fabs(b)) & 7;
    return (a < 0) != (b < 0) ? -bits : bits;
}
template <class _T> __GT double __gt_length(int count, const _T *parts)
{
    double length = 0;
    for (int i = 0; i < count; ++i) length = hypot(length, (double)parts[i]);
    return length;
}
__GT float normf(int count, const float *parts) { return __gt_length(count, parts); }
__GT float rnormf(int count, const float *parts) { return 1 / __gt_length(count, parts); }
__GT double norm(int count, const double *parts) { return __gt_length(count, parts); }
__GT double rnorm(int count, const double *parts) { return 1 / __gt_length(count, parts); }

#define __GT_COMPOUND(_T, suffix)                                                                  \
    __GT void sincos##suffix(_T a, _T *s, _T *c) { *s = sin(a), *c = cos(a); }                       \
    __GT void sincospi##suffix(_T a, _T *s, _T *c) { *s = sinpi(a), *c = cospi(a); }                 \
    __GT _T modf##suffix(_T a, _T *whole) { return copysign(__builtin_isinf(*whole = trunc(a)) ? 0 : a - *whole, a); } \
    __GT _T remquo##suffix(_T a, _T b, int *quotient) { _T rest = remainder(a, b); *quotient = rest == rest ? __gt_quotient(a, b, rest) : 0; return rest; } \
    __GT _T scalbln##suffix(_T a, long e) { return ldexp(a, (int)(e < INT_MIN ? INT_MIN : e > INT_MAX ? INT_MAX : e)); } \
    __GT _T frexp##suffix(_T a, int *e) { return ldexp(a, -(*e = a && __builtin_isfinite(a) ? ilogb(a) + 1 : 0)); }
__GT_COMPOUND(float, f) __GT_COMPOUND(float, ) __GT_COMPOUND(double, )
__GT float nanf(const char *) { return NAN; }
__GT double nan(const char *) { return NAN; }

#define __GT_CLASSIFY(name)                                                    \
    __GT bool name(float a) { return __builtin_##name(a); }                    \
    __GT bool name(double a) { return __builtin_##name(a); }                   \
    template <class _T> __GT typename __gt_if<__is_integral(_T), bool>::type name(_T a) { return name((double)a); } \
    __GT bool name(long double a) { return name((double)a); }                  \
    namespace std { using ::name; }
__GT_CLASSIFY(isnan) __GT_CLASSIFY(isinf) __GT_CLASSIFY(isfinite) __GT_CLASSIFY(signbit)
__GT int __isnanf(float a) { return isnan(a); }
__GT int __isinff(float a) { return isinf(a); }
__GT int __finitef(float a) { return isfinite(a); }
__GT int __signbitf(float a) { return signbit(a); }
__GT int __isnan(double a) { return isnan(a); }
__GT int __isinf(double a) { return isinf(a); }
__GT int __finite(double a) { return isfinite(a); }
__GT int __signbit(double a) { return signbit(a); }

__GT int abs(int a) { return __builtin_abs(a); }
__GT long abs(long a) { return __builtin_labs(a); }
__GT long long abs(long long a) { return __builtin_llabs(a); }
__GT float abs(float a) { return fabs(a); }
__GT double abs(double a) { return fabs(a); }
__GT long labs(long a) { return abs(a); }
__GT long long llabs(long long a) { return abs(a); }
namespace std { using ::abs; using ::labs; using ::llabs; using ::modf; using ::frexp; using ::size_t; using ::ptrdiff_t; }
namespace std { using ::modff; using ::frexpf; using ::remquo; using ::remquof; using ::scalbln; using ::scalblnf; }

// For each pair of types that CUDA has them for.
#define __GT_EXTREMES(low, high, R, A, B)                      \
    __GT_BOTH R low(A a, B b) { return (R)a < (R)b ? a : b; }  \
    __GT_BOTH R high(A a, B b) { return (R)a > (R)b ? a : b; }
#define __GT_SIGNS(_T)                                                                             \
    __GT_EXTREMES(min, max, _T, _T, _T) __GT_EXTREMES(min, max, unsigned _T, unsigned _T, unsigned _T)  \
    __GT_EXTREMES(min, max, unsigned _T, _T, unsigned _T) __GT_EXTREMES(min, max, unsigned _T, unsigned _T, _T)
#define __GT_FLOAT_EXTREMES(R, A, B)                                        \
    __GT_BOTH R min(A a, B b) { return __builtin_elementwise_minnum((R)a, (R)b); } \
    __GT_BOTH R max(A a, B b) { return __builtin_elementwise_maxnum((R)a, (R)b); }
__GT_SIGNS(int) __GT_SIGNS(long) __GT_SIGNS(long long)
__GT_FLOAT_EXTREMES(float, float, float) __GT_FLOAT_EXTREMES(double, double, double)
__GT_FLOAT_EXTREMES(double, float, double) __GT_FLOAT_EXTREMES(double, double, float)
__GT_EXTREMES(umin, umax, unsigned, unsigned, unsigned) __GT_EXTREMES(llmin, llmax, long long, long long, long long)
__GT_EXTREMES(ullmin, ullmax, unsigned long long, unsigned long long, unsigned long long)

#define __GT_FAST(name) __GT float __##name(float a) { return name(a); }
__GT_FAST(expf) __GT_FAST(exp10f) __GT_FAST(logf) __GT_FAST(log2f) __GT_FAST(log10f)
__GT_FAST(sinf) __GT_FAST(cosf) __GT_FAST(tanf) __GT_FAST(tanhf)
__GT float __powf(float a, float b) { return exp2f(b * log2f(a)); }
__GT void __sincosf(float a, float *s, float *c) { sincosf(a, s, c); }
__GT float __fdividef(float a, float b) { return a / b; }
__GT float fdividef(float a, float b) { return a / b; }
__GT double fdivide(double a, double b) { return a / b; }
__GT float __frsqrt_rn(float a) { return rsqrtf(a); }
__GT float __saturatef(float a) { return __nvvm_saturate_f(a); }

// Each operation with each rounding.
#define __GT_ROUNDINGS(DEFINE, name, opcode, ...)                                       \
    DEFINE(name##_rn, opcode ".rn", __VA_ARGS__) DEFINE(name##_rz, opcode ".rz", __VA_ARGS__) \
    DEFINE(name##_ru, opcode ".rp", __VA_ARGS__) DEFINE(name##_rd, opcode ".rm", __VA_ARGS__)
#define __GT_ASM1(name, opcode, types, To, to, From, from) __GT To name(From a) { To d; asm(opcode types " %0, %1;" : "=" to(d) : from(a)); return d; }
#define __GT_ASM2(name, opcode, types, _T, in) __GT _T name(_T a, _T b) { _T d; asm(opcode types " %0, %1, %2;" : "=" in(d) : in(a), in(b)); return d; }
#define __GT_ASM3(name, opcode, types, _T, in) __GT _T name(_T a, _T b, _T c) { _T d; asm(opcode types " %0, %1, %2, %3;" : "=" in(d) : in(a), in(b), in(c)); return d; }
#define __GT_ROUNDED(letter, fused, _T, type, in)                                                  \
    __GT_ROUNDINGS(__GT_ASM2, __##letter##add, "add", type, _T, in) __GT_ROUNDINGS(__GT_ASM2, __##letter##sub, "sub", type, _T, in) \
    __GT_ROUNDINGS(__GT_ASM2, __##letter##mul, "mul", type, _T, in) __GT_ROUNDINGS(__GT_ASM2, __##letter##div, "div", type, _T, in) \
    __GT_ROUNDINGS(__GT_ASM1, __##letter##rcp, "rcp", type, _T, in, _T, in) __GT_ROUNDINGS(__GT_ASM1, __##letter##sqrt, "sqrt", type, _T, in, _T, in) \
    __GT_ROUNDINGS(__GT_ASM3, fused, "fma", type, _T, in)
__GT_ROUNDED(f, __fmaf, float, ".f32", "f") __GT_ROUNDED(d, __fma, double, ".f64", "d")
__GT_ROUNDINGS(__GT_ASM3, __fmaf_ieee, "fma", ".f32", float, "f")
#define __GT_CONVERSIONS(name, _T, type, in)                                                       \
    __GT_ROUNDINGS(__GT_ASM1, __float2##name, "cvt", "i" type ".f32", _T, in, float, "f")          \
    __GT_ROUNDINGS(__GT_ASM1, __double2##name, "cvt", "i" type ".f64", _T, in, double, "d")        \
    __GT_ROUNDINGS(__GT_ASM1, __##name##2float, "cvt", ".f32" type, float, "f", _T, in)
__GT_CONVERSIONS(int, int, ".s32", "r") __GT_CONVERSIONS(uint, unsigned, ".u32", "r")
__GT_CONVERSIONS(ll, long long, ".s64", "l") __GT_CONVERSIONS(ull, unsigned long long, ".u64", "l")
__GT_ROUNDINGS(__GT_ASM1, __ll2double, "cvt", ".f64.s64", double, "d", long long, "l")
__GT_ROUNDINGS(__GT_ASM1, __ull2double, "cvt", ".f64.u64", double, "d", unsigned long long, "l")
__GT double __int2double_rn(int a) { return a; }
__GT double __uint2double_rn(unsigned a) { return a; }
__GT_ROUNDINGS(__GT_ASM1, __double2float, "cvt", ".f32.f64", float, "f", double, "d")
