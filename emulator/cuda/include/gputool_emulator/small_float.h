// A 16-bit float and a pair of them. It is included once for half and once for bfloat16, with
//   __GT_ONE_T, __GT_PAIR_T   the two types
//   __GT_NATIVE, __GT_PTX     clang's type for one, and PTX's
//   __GT_NAMED(a, b)          a function's name, with the type's own between a and b
//   __GT_CONVERTS, __GT_HAS_OPERATORS, __GT_PAIR_HAS_OPERATORS
//                             not defined where a macro such as __CUDA_NO_HALF_OPERATORS__ takes them away
#define __GT_RAW(T) __GT_PASTED(T, _raw)
#define __GT_PASTED(a, b) a##b
#define _H __GT_ONE_T
#define _H2 __GT_PAIR_T
#define __GT_EITHER static __GT_BOTH
struct __GT_RAW(_H) { unsigned short x; };
struct __align__(4) __GT_RAW(_H2) { unsigned short x, y; };

struct _H {
    _H() = default;
    __GT_BOTH constexpr _H(const __GT_RAW(_H) &_raw) : __x(_raw.x) {}
    __GT_BOTH operator __GT_RAW(_H)() const { return {__x}; }
    __GT_BOTH operator __GT_RAW(_H)() const volatile { return {__x}; }
    __GT_BOTH _H &operator=(const __GT_RAW(_H) &_raw) { __x = _raw.x; return *this; }
    __GT_BOTH void operator=(const __GT_RAW(_H) &_raw) volatile { __x = _raw.x; }
    // From another small float.
    template <class _T, typename __gt_if<__gt_is_small_float<_T> && !__is_same(_T, _H), int>::type = 0>
    __GT_BOTH explicit _H(const _T &_a) : __x(__rounded(_a.__gt_value())) {}
    __GT_BOTH float __gt_value() const { return __builtin_bit_cast(__GT_NATIVE, __x); }
#ifdef __GT_CONVERTS
    template <class _T, class = typename __gt_if<__is_arithmetic(_T) || __is_enum(_T), int>::type>
    __GT_BOTH _H(_T _a) : __x(__rounded(_a)) {}
    // From a class of the user's that gives a float.
    template <class _T, typename __gt_if<__is_class(_T) && !__gt_is_small_float<_T> && __is_convertible(_T, float), long>::type = 0>
    __GT_BOTH explicit _H(const _T &_a) : __x(__rounded((float)_a)) {}
    __GT_BOTH operator float() const { return __gt_value(); }
#ifndef __HIPCC__
    // Each saturates. With so many, `x += h` is ambiguous for a float x, as it is in CUDA.
    __GT_BOTH operator signed char() const; __GT_BOTH operator unsigned char() const; __GT_BOTH operator char() const;
    __GT_BOTH operator short() const; __GT_BOTH operator unsigned short() const;
    __GT_BOTH operator int() const; __GT_BOTH operator unsigned() const;
    __GT_BOTH operator long() const; __GT_BOTH operator unsigned long() const;
    __GT_BOTH operator long long() const; __GT_BOTH operator unsigned long long() const;
    __GT_BOTH operator bool() const { return __x & 0x7fff; }
    template <class _T, typename __gt_if<__is_same(_T, long) || __is_same(_T, unsigned long), int>::type = 0>
    void operator=(_T) = delete;
#endif
#endif

protected:
    unsigned short __x;
    template <class _T> __GT_EITHER unsigned short __rounded(_T _a) { return __builtin_bit_cast(unsigned short, (__GT_NATIVE)_a); }
};
template <> inline constexpr bool __gt_is_small_float<_H> = true;

struct __align__(4) _H2 {
    _H x, y;
    _H2() = default;
    __GT_BOTH constexpr _H2(const _H &_a, const _H &_b) : x(_a), y(_b) {}
    __GT_BOTH constexpr _H2(const __GT_RAW(_H2) &_raw) : x(__GT_RAW(_H){_raw.x}), y(__GT_RAW(_H){_raw.y}) {}
    __GT_BOTH operator __GT_RAW(_H2)() const { return __builtin_bit_cast(__GT_RAW(_H2), *this); }
};

// ---- Conversions. Nothing here relies on the implicit ones, or on operators.
#define __GT_BITS(a) __builtin_bit_cast(unsigned short, a)
#define __GT_NEAREST(a) __builtin_bit_cast(_H, (__GT_NATIVE)(a))
__GT_EITHER _H __GT_NAMED(__ushort_as_, )(unsigned short _a) { return __GT_RAW(_H){_a}; }
__GT_EITHER _H __GT_NAMED(__short_as_, )(short _a) { return __GT_RAW(_H){(unsigned short)_a}; }
__GT_EITHER unsigned short __GT_NAMED(__, _as_ushort)(_H _a) { return __GT_BITS(_a); }
__GT_EITHER short __GT_NAMED(__, _as_short)(_H _a) { return __GT_BITS(_a); }
__GT_EITHER _H __GT_NAMED(__float2, )(float _a) { return __GT_NEAREST(_a); }
__GT_EITHER _H __GT_NAMED(__double2, )(double _a) { return __GT_NEAREST(_a); }
__GT_EITHER float __GT_NAMED(__, 2float)(_H _a) { return _a.__gt_value(); }
__GT_EITHER _H2 __GT_NAMED(__float2, 2_rn)(float _a) { return {__GT_NEAREST(_a), __GT_NEAREST(_a)}; }
__GT_EITHER _H2 __GT_NAMED(__floats2, 2_rn)(float _a, float _b) { return {__GT_NEAREST(_a), __GT_NEAREST(_b)}; }
__GT_EITHER _H2 __GT_NAMED(__float22, 2_rn)(float2 _a) { return {__GT_NEAREST(_a.x), __GT_NEAREST(_a.y)}; }
__GT_EITHER float2 __GT_NAMED(__, 22float2)(_H2 _a) { return {_a.x.__gt_value(), _a.y.__gt_value()}; }
__GT_EITHER _H2 __GT_NAMED(make_, 2)(_H _a, _H _b) { return {_a, _b}; }
__GT_EITHER _H2 __GT_NAMED(__halves2, 2)(_H _a, _H _b) { return {_a, _b}; }
__GT_EITHER _H __GT_NAMED(__low2, )(_H2 _a) { return _a.x; }
__GT_EITHER _H __GT_NAMED(__high2, )(_H2 _a) { return _a.y; }
__GT_EITHER _H2 __GT_NAMED(__low2, 2)(_H2 _a) { return {_a.x, _a.x}; }
__GT_EITHER _H2 __GT_NAMED(__high2, 2)(_H2 _a) { return {_a.y, _a.y}; }
__GT_EITHER _H2 __GT_NAMED(__lows2, 2)(_H2 _a, _H2 _b) { return {_a.x, _b.x}; }
__GT_EITHER _H2 __GT_NAMED(__highs2, 2)(_H2 _a, _H2 _b) { return {_a.y, _b.y}; }
__GT_EITHER _H2 __lowhigh2highlow(_H2 _a) { return {_a.y, _a.x}; }
__GT_EITHER float __low2float(_H2 _a) { return _a.x.__gt_value(); }
__GT_EITHER float __high2float(_H2 _a) { return _a.y.__gt_value(); }

#if defined(__GT_PROGRAM) && !defined(__CUDA_ARCH__)
// The host's pass. A long double holds each of these types exactly.
__GT_EITHER _H __gt_directed(_H, long double _exact, char _way)
{
    const _H _near = __GT_NEAREST((double)_exact);
    const long double _size = __builtin_fabsl(_exact), _got = __builtin_fabsf(_near.__gt_value());
    const bool _outwards = _way == (_exact < 0 ? 'm' : 'p');
    const int _step = _way == 'n' ? 0 : _outwards ? _got < _size : -(_got > _size);
    return __GT_RAW(_H){(unsigned short)(__GT_BITS(_near) + _step)};
}
template <class _T> __GT_EITHER _T __gt_whole(_H _a, char _way)
{
    const float _x = _a.__gt_value();
    const long double _whole = _way == 'n' ? __builtin_rintf(_x) : _way == 'z' ? __builtin_truncf(_x) : _way == 'p' ? __builtin_ceilf(_x) : __builtin_floorf(_x);
    const _T _most = ~0ull >> (64 - 8 * sizeof(_T) + __is_signed(_T)), _least = ~_most;
    return _x != _x ? (sizeof(_T) == 8) * (1ull << 63) : _whole >= _most ? _most : _whole <= _least ? _least : (_T)_whole;
}
#define __GT_INTO(name, rounding, T, type, in) __GT_EITHER _H name(T _a) { return __gt_directed(_H(), _a, rounding[1]); }
#define __GT_OUT_OF(name, rounding, T, type, in) __GT_EITHER T name(_H _a) { return __gt_whole<T>(_a, rounding[1]); }
#else
#define __GT_INTO(name, rounding, T, type, in) \
    __GT_EITHER _H name(T _a) { __GT_RAW(_H) _d; asm("cvt." rounding __GT_PTX type " %0, %1;" : "=h"(_d.x) : in(_a)); return _d; }
#define __GT_OUT_OF(name, rounding, T, type, in) \
    __GT_EITHER T name(_H _a) { T _d; asm("cvt." rounding "i" type __GT_PTX " %0, %1;" : "=" in(_d) : "h"(__GT_BITS(_a))); return _d; }
#endif
#define __GT_EACH_WAY(DEFINE, before, after, ...)                                                       \
    DEFINE(__GT_NAMED(before, after##_rn), "rn", __VA_ARGS__) DEFINE(__GT_NAMED(before, after##_rz), "rz", __VA_ARGS__) \
    DEFINE(__GT_NAMED(before, after##_ru), "rp", __VA_ARGS__) DEFINE(__GT_NAMED(before, after##_rd), "rm", __VA_ARGS__)
#define __GT_WHOLE(name, ...) __GT_EACH_WAY(__GT_INTO, __##name##2, , __VA_ARGS__) __GT_EACH_WAY(__GT_OUT_OF, __, 2##name, __VA_ARGS__)
__GT_EACH_WAY(__GT_INTO, __float2, , float, ".f32", "f")
__GT_WHOLE(short, short, ".s16", "h") __GT_WHOLE(ushort, unsigned short, ".u16", "h")
__GT_WHOLE(int, int, ".s32", "r") __GT_WHOLE(uint, unsigned, ".u32", "r")
__GT_WHOLE(ll, long long, ".s64", "l") __GT_WHOLE(ull, unsigned long long, ".u64", "l")
__GT_EITHER signed char __GT_NAMED(__, 2char_rz)(_H _a) { return max(min(__GT_NAMED(__, 2int_rz)(_a), 127), -128); }
__GT_EITHER unsigned char __GT_NAMED(__, 2uchar_rz)(_H _a) { return min(__GT_NAMED(__, 2uint_rz)(_a), 255u); }
#if defined(__GT_CONVERTS) && !defined(__HIPCC__)
#define __GT_TRUNCATED(T, name) __GT_BOTH _H::operator T() const { return __GT_NAMED(__, 2##name##_rz)(*this); }
__GT_TRUNCATED(signed char, char) __GT_TRUNCATED(unsigned char, uchar) __GT_TRUNCATED(char, char)
__GT_TRUNCATED(short, short) __GT_TRUNCATED(unsigned short, ushort) __GT_TRUNCATED(int, int) __GT_TRUNCATED(unsigned, uint)
__GT_TRUNCATED(long, ll) __GT_TRUNCATED(unsigned long, ull) __GT_TRUNCATED(long long, ll) __GT_TRUNCATED(unsigned long long, ull)
#endif

// ---- Arithmetic. A float has enough bits that rounding its result again is as good as once.
#define __GT_UNARY(name, pair, value)                                                \
    __GT_EITHER _H name(_H _x) { float _a = _x.__gt_value(); return __GT_NEAREST(value); }  \
    __GT_EITHER _H2 pair(_H2 _a) { return {name(_a.x), name(_a.y)}; }
#define __GT_BINARY(name, pair, value)                                                                        \
    __GT_EITHER _H name(_H _x, _H _y) { float _a = _x.__gt_value(), _b = _y.__gt_value(); return __GT_NEAREST(value); } \
    __GT_EITHER _H2 pair(_H2 _a, _H2 _b) { return {name(_a.x, _b.x), name(_a.y, _b.y)}; }
#define __GT_ARITHMETIC(name, sign)                                                          \
    __GT_BINARY(__h##name, __h##name##2, _a sign _b) __GT_BINARY(__h##name##_rn, __h##name##2_rn, _a sign _b) \
    __GT_BINARY(__h##name##_sat, __h##name##2_sat, __saturatef(_a sign _b))
__GT_ARITHMETIC(add, +) __GT_ARITHMETIC(sub, -) __GT_ARITHMETIC(mul, *) __GT_BINARY(__hdiv, __h2div, _a / _b)
__GT_UNARY(__hneg, __hneg2, -_a) __GT_UNARY(__habs, __habs2, fabsf(_a))
__GT_BINARY(__hmax, __hmax2, fmaxf(_a, _b)) __GT_BINARY(__hmin, __hmin2, fminf(_a, _b))
__GT_BINARY(__hmax_nan, __hmax2_nan, __builtin_elementwise_maximum(_a, _b))
__GT_BINARY(__hmin_nan, __hmin2_nan, __builtin_elementwise_minimum(_a, _b))

#define __GT_FUSED(suffix, modifier)                                                              \
    __GT _H __hfma##suffix(_H _a, _H _b, _H _c)                                                   \
    {                                                                                             \
        __GT_RAW(_H) _d;                                                                          \
        asm("fma.rn" modifier __GT_PTX " %0, %1, %2, %3;" : "=h"(_d.x) : "h"(__GT_BITS(_a)), "h"(__GT_BITS(_b)), "h"(__GT_BITS(_c))); \
        return _d;                                                                                \
    }                                                                                             \
    __GT _H2 __hfma2##suffix(_H2 _a, _H2 _b, _H2 _c) { return {__hfma##suffix(_a.x, _b.x, _c.x), __hfma##suffix(_a.y, _b.y, _c.y)}; }
__GT_FUSED(, "") __GT_FUSED(_sat, ".sat") __GT_FUSED(_relu, ".relu")
// a * b + c, for complex numbers.
__GT _H2 __hcmadd(_H2 _a, _H2 _b, _H2 _c)
{
    return {__hfma(__hneg(_a.y), _b.y, __hfma(_a.x, _b.x, _c.x)), __hfma(_a.y, _b.x, __hfma(_a.x, _b.y, _c.y))};
}

#define __GT_MATHS(name) __GT_UNARY(h##name, h2##name, name##f(_a))
__GT_MATHS(exp) __GT_MATHS(exp2) __GT_MATHS(exp10) __GT_MATHS(log) __GT_MATHS(log2) __GT_MATHS(log10)
__GT_MATHS(sin) __GT_MATHS(cos) __GT_MATHS(tanh) __GT_MATHS(sqrt) __GT_MATHS(rsqrt)
__GT_MATHS(ceil) __GT_MATHS(floor) __GT_MATHS(rint) __GT_MATHS(trunc) __GT_UNARY(hrcp, h2rcp, 1 / _a)
__GT_UNARY(htanh_approx, h2tanh_approx, tanhf(_a))

// ---- Comparisons
#define __GT_TRUTH(condition) __GT_NEAREST((condition) ? 1.0f : 0.0f)
#define __GT_COMPARE(name, value)                                                                 \
    __GT_EITHER bool __h##name(_H _x, _H _y) { float _a = _x.__gt_value(), _b = _y.__gt_value(); return value; } \
    __GT_EITHER _H2 __h##name##2(_H2 _a, _H2 _b) { return {__GT_TRUTH(__h##name(_a.x, _b.x)), __GT_TRUTH(__h##name(_a.y, _b.y))}; } \
    __GT_EITHER bool __hb##name##2(_H2 _a, _H2 _b) { return __h##name(_a.x, _b.x) && __h##name(_a.y, _b.y); } \
    __GT_EITHER unsigned __h##name##2_mask(_H2 _a, _H2 _b) { return __h##name(_a.x, _b.x) * 0xffffu | __h##name(_a.y, _b.y) * 0xffff0000u; }
#define __GT_ORDER(name, ordered) __GT_COMPARE(name, ordered) __GT_COMPARE(name##u, ordered || _a != _a || _b != _b)
__GT_ORDER(eq, _a == _b) __GT_ORDER(ne, _a < _b || _a > _b) __GT_ORDER(lt, _a < _b)
__GT_ORDER(le, _a <= _b) __GT_ORDER(gt, _a > _b) __GT_ORDER(ge, _a >= _b)
__GT_EITHER bool __hisnan(_H _a) { return isnan(_a.__gt_value()); }
__GT_EITHER _H2 __hisnan2(_H2 _a) { return {__GT_TRUTH(__hisnan(_a.x)), __GT_TRUTH(__hisnan(_a.y))}; }
__GT_EITHER int __hisinf(_H _a) { return isinf(_a.__gt_value()) ? (_a.__gt_value() < 0 ? -1 : 1) : 0; }

// ---- Operators
#define __GT_OPERATOR(T, sign, function)                                           \
    __GT_EITHER T operator sign(const T &_a, const T &_b) { return function(_a, _b); }    \
    __GT_EITHER T &operator sign##=(T &_a, const T &_b) { return _a = function(_a, _b); }
#define __GT_STEP(T, sign, one)                                                    \
    __GT_EITHER T &operator sign##sign(T &_a) { return _a sign##= one; }                  \
    __GT_EITHER T operator sign##sign(T &_a, int) { T _old = _a; _a sign##= one; return _old; }
#define __GT_RELATION(T, sign, function) __GT_EITHER bool operator sign(const T &_a, const T &_b) { return function(_a, _b); }
#define __GT_OPERATORS(T, two, both, divide, one)                                                 \
    __GT_OPERATOR(T, +, __hadd##two) __GT_OPERATOR(T, -, __hsub##two) __GT_OPERATOR(T, *, __hmul##two) \
    __GT_OPERATOR(T, /, divide) __GT_STEP(T, +, one) __GT_STEP(T, -, one)                         \
    __GT_EITHER T operator+(const T &_a) { return _a; }                                                  \
    __GT_EITHER T operator-(const T &_a) { return __hneg##two(_a); }                                     \
    __GT_RELATION(T, ==, both##eq##two) __GT_RELATION(T, !=, both##neu##two) __GT_RELATION(T, <, both##lt##two) \
    __GT_RELATION(T, <=, both##le##two) __GT_RELATION(T, >, both##gt##two) __GT_RELATION(T, >=, both##ge##two)
#ifdef __GT_HAS_OPERATORS
__GT_OPERATORS(_H, , __h, __hdiv, __GT_NEAREST(1.0f))
#endif
#ifdef __GT_PAIR_HAS_OPERATORS
__GT_OPERATORS(_H2, 2, __hb, __h2div, __GT_NAMED(__float2, 2_rn)(1))
#endif

// ---- Shuffles and atomics
#define __GT_SMALL_SHUFFLE(name, Lane)                                                                \
    __GT _H name(unsigned _mask, _H _a, Lane _lane, int _width = 32) { return __GT_RAW(_H){(unsigned short)name(_mask, +__GT_BITS(_a), _lane, _width)}; } \
    __GT _H2 name(unsigned _mask, _H2 _a, Lane _lane, int _width = 32) { return __builtin_bit_cast(_H2, name(_mask, __builtin_bit_cast(int, _a), _lane, _width)); }
__GT_SMALL_SHUFFLE(__shfl_sync, int) __GT_SMALL_SHUFFLE(__shfl_xor_sync, int)
__GT_SMALL_SHUFFLE(__shfl_up_sync, unsigned) __GT_SMALL_SHUFFLE(__shfl_down_sync, unsigned)
#define __GT_SMALL_ATOMIC(T, Bits, type, in)                                                      \
    __GT T atomicAdd(T *_at, T _a)                                                                \
    {                                                                                             \
        Bits _old;                                                                                \
        asm volatile("atom.add.noftz" type " %0, [%1], %2;" : "=" in(_old) : "l"(_at), in(__builtin_bit_cast(Bits, _a)) : "memory"); \
        return __builtin_bit_cast(T, _old);                                                       \
    }
__GT_SMALL_ATOMIC(_H, unsigned short, __GT_PTX, "h") __GT_SMALL_ATOMIC(_H2, unsigned, __GT_PTX "x2", "r")

#undef _H
#undef _H2
#undef __GT_ONE_T
#undef __GT_PAIR_T
#undef __GT_NATIVE
#undef __GT_PTX
#undef __GT_NAMED
#undef __GT_CONVERTS
#undef __GT_HAS_OPERATORS
#undef __GT_PAIR_HAS_OPERATORS
