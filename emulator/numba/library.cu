// The functions that Numba's code calls and that the engine does not compute itself.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#define DEFINE(Result, name, parameters, ...) \
    extern "C" __GT_MEMBER Result name parameters { return __VA_ARGS__; }
#define SAME(Result, name, parameters, arguments) DEFINE(Result, __nv_##name, parameters, name arguments)
#define INTRINSIC(Result, name, parameters, arguments) DEFINE(Result, __nv_##name, parameters, __##name arguments)
// Numba declares a function with no result as returning a pointer.
#define TWO_RESULTS(T, name, function) DEFINE(void *, name, (T a, T *b, T *c), function(a, b, c), nullptr)
#define COMPOUND(T, f)                                                  \
    SAME(T, frexp##f, (T a, int *b), (a, b))                            \
    SAME(T, modf##f, (T a, T *b), (a, b))                               \
    SAME(T, remquo##f, (T a, T b, int *c), (a, b, c))                   \
    TWO_RESULTS(T, __nv_sincos##f, sincos)                              \
    TWO_RESULTS(T, __nv_sincospi##f, sincospi)
#define EXTREMES(T, prefix) SAME(T, prefix##min, (T a, T b), (a, b)) SAME(T, prefix##max, (T a, T b), (a, b))
#define HALF(name) DEFINE(int, __numba_wrapper_##name, (__half *result, short a), *result = name(__short_as_half(a)), 0)

COMPOUND(float, f) COMPOUND(double, )
EXTREMES(int, ) EXTREMES(unsigned, u) EXTREMES(long long, ll) EXTREMES(unsigned long long, ull)
INTRINSIC(int, ffs, (int a), (a)) INTRINSIC(int, ffsll, (long long a), (a))
INTRINSIC(int, byte_perm, (int a, int b, int c), (a, b, c))
INTRINSIC(int, hadd, (int a, int b), (a, b)) INTRINSIC(int, rhadd, (int a, int b), (a, b))
INTRINSIC(int, uhadd, (int a, int b), (a, b)) INTRINSIC(int, urhadd, (int a, int b), (a, b))
INTRINSIC(int, float_as_int, (float a), (a)) INTRINSIC(float, int_as_float, (int a), (a))
INTRINSIC(long long, double_as_longlong, (double a), (a)) INTRINSIC(double, longlong_as_double, (long long a), (a))
INTRINSIC(int, double2hiint, (double a), (a)) INTRINSIC(int, double2loint, (double a), (a))
INTRINSIC(double, hiloint2double, (int a, int b), (a, b)) INTRINSIC(float, frsqrt_rn, (float a), (a))
TWO_RESULTS(float, __nv_fast_sincosf, sincos)
DEFINE(short, __nv_float2half_rn, (float a), __half_as_short(__float2half(a)))
DEFINE(float, __nv_half2float, (short a), __half2float(__short_as_half(a)))

HALF(hsin) HALF(hcos) HALF(hlog) HALF(hlog10) HALF(hlog2) HALF(hexp) HALF(hexp10) HALF(hexp2)
HALF(hsqrt) HALF(hrsqrt) HALF(hfloor) HALF(hceil) HALF(hrcp) HALF(hrint) HALF(htrunc)
DEFINE(int, __numba_wrapper_hdiv, (__half *result, short a, short b), *result = __hdiv(__short_as_half(a), __short_as_half(b)), 0)

DEFINE(long long, cudaCGGetIntrinsicHandle, (int), 0)
DEFINE(int, cudaCGSynchronize, (long long, int), cooperative_groups::this_grid().sync(), 0)
