// What device code uses of the C library's headers, which NVRTC does not have.
#ifndef GPUTOOL_STANDARD_HEADERS
#define GPUTOOL_STANDARD_HEADERS

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t, ushort;
typedef unsigned int uint32_t, uint;
typedef unsigned long ulong;
// As libcu++ has them under NVRTC, since a source may get both.
typedef long long int64_t, intptr_t, intmax_t;
typedef unsigned long long uint64_t, uintptr_t, uintmax_t;
typedef decltype((char *)0 - (char *)0) ssize_t;

#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 0x7fffffff
#define UINT_MAX 0xffffffffU
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX ((long)(ULONG_MAX >> 1))
#define ULONG_MAX (~0UL)
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 0x7fffffffffffffffLL
#define ULLONG_MAX 0xffffffffffffffffULL
#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN ((int64_t)LLONG_MIN)
#define INT64_MAX ((int64_t)LLONG_MAX)
#define UINT64_MAX ((uint64_t)ULLONG_MAX)
#define SIZE_MAX UINT64_MAX
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) ((int64_t)value##LL)
#define UINT64_C(value) ((uint64_t)value##ULL)

#define FLT_MANT_DIG 24
#define FLT_EPSILON 1.1920928955078125e-7f
#define FLT_MIN 1.1754943508222875e-38f
#define FLT_MAX 3.4028234663852886e38f
#define DBL_MANT_DIG 53
#define DBL_EPSILON 2.220446049250313e-16
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e308

#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#endif
#ifndef NAN
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#ifndef M_PI
#define M_PI 3.141592653589793
#endif
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

#ifndef offsetof
#define offsetof(type, member) ((size_t)&((type *)0)->member)
#endif

namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::intptr_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t;
using ::size_t; using ::ptrdiff_t; using ::memcpy; using ::memset; using ::printf;
using ::abs; using ::fabs; using ::fmin; using ::fmax; using ::fma; using ::fmod; using ::copysign;
using ::floor; using ::ceil; using ::round; using ::trunc; using ::rint; using ::nearbyint;
using ::sqrt; using ::cbrt; using ::hypot; using ::pow; using ::ldexp; using ::frexp;
using ::exp; using ::exp2; using ::expm1; using ::log; using ::log2; using ::log10; using ::log1p;
using ::sin; using ::cos; using ::tan; using ::asin; using ::acos; using ::atan; using ::atan2;
using ::sinh; using ::cosh; using ::tanh; using ::asinh; using ::acosh; using ::atanh;
using ::erf; using ::erfc; using ::lgamma; using ::tgamma;
using ::isnan; using ::isinf; using ::isfinite; using ::signbit;
template <class gt_T> constexpr const gt_T &min(const gt_T &gt_a, const gt_T &gt_b)
{
    return gt_b < gt_a ? gt_b : gt_a;
}
template <class gt_T> constexpr const gt_T &max(const gt_T &gt_a, const gt_T &gt_b)
{
    return gt_a < gt_b ? gt_b : gt_a;
}
}
#endif
