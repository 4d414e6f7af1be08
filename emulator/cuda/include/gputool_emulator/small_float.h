// A 16-bit float and a pair of them. It is included once for half and once for bfloat16, with
//   __GT_ONE_T, __GT_PAIR_T   the two types
//   __GT_NATIVE, __GT_PTX     clang's type for one, and PTX's
//   __GT_NAMED(a, b)          a function's name, with the type's own between a and b
#define __GT_RAW(T) __GT_PASTED(T, _raw)
#define __GT_PASTED(a, b) a##b
struct __GT_RAW(__GT_ONE_T) { unsigned short x; };
struct __align__(4) __GT_RAW(__GT_PAIR_T) { unsigned short x, y; };

struct __GT_ONE_T {
    unsigned short __x;
    __GT_ONE_T() = default;
    __GT_BOTH constexpr __GT_ONE_T(__GT_RAW(__GT_ONE_T) _raw) : __x(_raw.x) {}
    template <class _T, class = typename __gt_if<__is_arithmetic(_T) || __is_enum(_T), int>::type>
    __GT_BOTH constexpr __GT_ONE_T(_T _a) : __x(__builtin_bit_cast(unsigned short, (__GT_NATIVE)_a)) {}
    template <class _T, class = typename __gt_if<!__is_same(_T, __GT_ONE_T), typename _T::__gt_small_float>::type>
    __GT_BOTH explicit __GT_ONE_T(const _T &_a) : __GT_ONE_T((float)_a) {}
    __GT_BOTH operator float() const { return __builtin_bit_cast(__GT_NATIVE, __x); }
    __GT_BOTH operator __GT_RAW(__GT_ONE_T)() const { return {__x}; }
    typedef void __gt_small_float;
};

struct __align__(4) __GT_PAIR_T {
    __GT_ONE_T x, y;
    __GT_PAIR_T() = default;
    __GT_BOTH constexpr __GT_PAIR_T(const __GT_ONE_T &_a, const __GT_ONE_T &_b) : x(_a), y(_b) {}
    __GT_BOTH constexpr __GT_PAIR_T(__GT_RAW(__GT_PAIR_T) _raw) : x(__GT_RAW(__GT_ONE_T){_raw.x}), y(__GT_RAW(__GT_ONE_T){_raw.y}) {}
    __GT_BOTH operator __GT_RAW(__GT_PAIR_T)() const { return {x.__x, y.__x}; }
};

#define _H __GT_ONE_T
#define _H2 __GT_PAIR_T
#define __GT_EITHER static __GT_BOTH

// ---- Conversions
__GT_EITHER _H __GT_NAMED(__ushort_as_, )(unsigned short _a) { return __GT_RAW(_H){_a}; }
__GT_EITHER _H __GT_NAMED(__short_as_, )(short _a) { return __GT_RAW(_H){(unsigned short)_a}; }
__GT_EITHER unsigned short __GT_NAMED(__, _as_ushort)(_H _a) { return _a.__x; }
__GT_EITHER short __GT_NAMED(__, _as_short)(_H _a) { return _a.__x; }
__GT_EITHER _H __GT_NAMED(__float2, )(float _a) { return _a; }
__GT_EITHER _H __GT_NAMED(__double2, )(double _a) { return _a; }
__GT_EITHER float __GT_NAMED(__, 2float)(_H _a) { return _a; }
__GT_EITHER _H2 __GT_NAMED(__float2, 2_rn)(float _a) { return {_a, _a}; }
__GT_EITHER _H2 __GT_NAMED(__floats2, 2_rn)(float _a, float _b) { return {_a, _b}; }
__GT_EITHER _H2 __GT_NAMED(__float22, 2_rn)(float2 _a) { return {_a.x, _a.y}; }
__GT_EITHER float2 __GT_NAMED(__, 22float2)(_H2 _a) { return {_a.x, _a.y}; }
__GT_EITHER _H2 __GT_NAMED(make_, 2)(_H _a, _H _b) { return {_a, _b}; }
__GT_EITHER _H2 __GT_NAMED(__halves2, 2)(_H _a, _H _b) { return {_a, _b}; }
__GT_EITHER _H __GT_NAMED(__low2, )(_H2 _a) { return _a.x; }
__GT_EITHER _H __GT_NAMED(__high2, )(_H2 _a) { return _a.y; }
__GT_EITHER _H2 __GT_NAMED(__low2, 2)(_H2 _a) { return {_a.x, _a.x}; }
__GT_EITHER _H2 __GT_NAMED(__high2, 2)(_H2 _a) { return {_a.y, _a.y}; }
__GT_EITHER _H2 __GT_NAMED(__lows2, 2)(_H2 _a, _H2 _b) { return {_a.x, _b.x}; }
__GT_EITHER _H2 __GT_NAMED(__highs2, 2)(_H2 _a, _H2 _b) { return {_a.y, _b.y}; }
__GT_EITHER _H2 __lowhigh2highlow(_H2 _a) { return {_a.y, _a.x}; }
__GT_EITHER float __low2float(_H2 _a) { return _a.x; }
__GT_EITHER float __high2float(_H2 _a) { return _a.y; }

#define __GT_INTO(name, rounding, T, type, in) \
    __GT _H name(T _a) { _H _d; asm("cvt." rounding __GT_PTX type " %0, %1;" : "=h"(_d.__x) : in(_a)); return _d; }
#define __GT_OUT_OF(name, rounding, T, type, in) \
    __GT T name(_H _a) { T _d; asm("cvt." rounding "i" type __GT_PTX " %0, %1;" : "=" in(_d) : "h"(_a.__x)); return _d; }
#define __GT_EACH_WAY(DEFINE, before, after, ...)                                                       \
    DEFINE(__GT_NAMED(before, after##_rn), "rn", __VA_ARGS__) DEFINE(__GT_NAMED(before, after##_rz), "rz", __VA_ARGS__) \
    DEFINE(__GT_NAMED(before, after##_ru), "rp", __VA_ARGS__) DEFINE(__GT_NAMED(before, after##_rd), "rm", __VA_ARGS__)
#define __GT_WHOLE(name, ...) __GT_EACH_WAY(__GT_INTO, __##name##2, , __VA_ARGS__) __GT_EACH_WAY(__GT_OUT_OF, __, 2##name, __VA_ARGS__)
__GT_EACH_WAY(__GT_INTO, __float2, , float, ".f32", "f")
__GT_WHOLE(short, short, ".s16", "h") __GT_WHOLE(ushort, unsigned short, ".u16", "h")
__GT_WHOLE(int, int, ".s32", "r") __GT_WHOLE(uint, unsigned, ".u32", "r")
__GT_WHOLE(ll, long long, ".s64", "l") __GT_WHOLE(ull, unsigned long long, ".u64", "l")

// ---- Arithmetic. A float has enough bits that rounding its result again is as good as once.
#define __GT_UNARY(name, pair, value)                        \
    __GT _H name(_H _x) { float _a = _x; return value; }     \
    __GT _H2 pair(_H2 _a) { return {name(_a.x), name(_a.y)}; }
#define __GT_BINARY(name, pair, value)                                        \
    __GT _H name(_H _x, _H _y) { float _a = _x, _b = _y; return value; }      \
    __GT _H2 pair(_H2 _a, _H2 _b) { return {name(_a.x, _b.x), name(_a.y, _b.y)}; }
#define __GT_OPERATOR(T, sign)                                                               \
    __GT T &operator sign##=(T &_a, const T &_b) { return _a = _a sign _b; }
#define __GT_ARITHMETIC(name, sign)                                                          \
    __GT_BINARY(__h##name, __h##name##2, _a sign _b) __GT_BINARY(__h##name##_rn, __h##name##2_rn, _a sign _b) \
    __GT_BINARY(__h##name##_sat, __h##name##2_sat, __saturatef(_a sign _b))                  \
    __GT _H operator sign(const _H &_a, const _H &_b) { return (float)_a sign (float)_b; }   \
    __GT _H2 operator sign(const _H2 &_a, const _H2 &_b) { return {_a.x sign _b.x, _a.y sign _b.y}; } \
    __GT_OPERATOR(_H, sign) __GT_OPERATOR(_H2, sign)
__GT_ARITHMETIC(add, +) __GT_ARITHMETIC(sub, -) __GT_ARITHMETIC(mul, *) __GT_ARITHMETIC(div, /)
__GT _H2 __h2div(_H2 _a, _H2 _b) { return _a / _b; }
__GT_UNARY(__hneg, __hneg2, -_a) __GT_UNARY(__habs, __habs2, fabsf(_a))
__GT_BINARY(__hmax, __hmax2, fmaxf(_a, _b)) __GT_BINARY(__hmin, __hmin2, fminf(_a, _b))
__GT_BINARY(__hmax_nan, __hmax2_nan, __builtin_elementwise_maximum(_a, _b))
__GT_BINARY(__hmin_nan, __hmin2_nan, __builtin_elementwise_minimum(_a, _b))
__GT _H operator-(const _H &_a) { return __hneg(_a); }
__GT _H2 operator-(const _H2 &_a) { return __hneg2(_a); }
__GT _H operator+(const _H &_a) { return _a; }
__GT _H &operator++(_H &_a) { return _a += 1; }
__GT _H &operator--(_H &_a) { return _a -= 1; }
__GT _H operator++(_H &_a, int) { _H _old = _a; ++_a; return _old; }
__GT _H operator--(_H &_a, int) { _H _old = _a; --_a; return _old; }

#define __GT_FUSED(suffix, modifier)                                                              \
    __GT _H __hfma##suffix(_H _a, _H _b, _H _c)                                                   \
    {                                                                                             \
        asm("fma.rn" modifier __GT_PTX " %0, %1, %2, %0;" : "+h"(_c.__x) : "h"(_a.__x), "h"(_b.__x)); \
        return _c;                                                                                \
    }                                                                                             \
    __GT _H2 __hfma2##suffix(_H2 _a, _H2 _b, _H2 _c) { return {__hfma##suffix(_a.x, _b.x, _c.x), __hfma##suffix(_a.y, _b.y, _c.y)}; }
__GT_FUSED(, "") __GT_FUSED(_sat, ".sat") __GT_FUSED(_relu, ".relu")

#define __GT_MATHS(name) __GT_UNARY(h##name, h2##name, name##f(_a))
__GT_MATHS(exp) __GT_MATHS(exp2) __GT_MATHS(exp10) __GT_MATHS(log) __GT_MATHS(log2) __GT_MATHS(log10)
__GT_MATHS(sin) __GT_MATHS(cos) __GT_MATHS(tanh) __GT_MATHS(sqrt) __GT_MATHS(rsqrt)
__GT_MATHS(ceil) __GT_MATHS(floor) __GT_MATHS(rint) __GT_MATHS(trunc) __GT_UNARY(hrcp, h2rcp, 1 / _a)

// ---- Comparisons
#define __GT_COMPARE(name, value)                                                                 \
    __GT bool __h##name(_H _x, _H _y) { float _a = _x, _b = _y; return value; }                   \
    __GT _H2 __h##name##2(_H2 _a, _H2 _b) { return {__h##name(_a.x, _b.x), __h##name(_a.y, _b.y)}; } \
    __GT bool __hb##name##2(_H2 _a, _H2 _b) { return __h##name(_a.x, _b.x) && __h##name(_a.y, _b.y); } \
    __GT unsigned __h##name##2_mask(_H2 _a, _H2 _b) { return __h##name(_a.x, _b.x) * 0xffffu | __h##name(_a.y, _b.y) * 0xffff0000u; }
#define __GT_ORDER(name, sign, ordered)                                                           \
    __GT_COMPARE(name, ordered) __GT_COMPARE(name##u, _a sign _b || _a != _a || _b != _b)         \
    __GT bool operator sign(const _H &_a, const _H &_b) { return (float)_a sign (float)_b; }      \
    __GT bool operator sign(const _H2 &_a, const _H2 &_b) { return _a.x sign _b.x && _a.y sign _b.y; }
__GT_ORDER(eq, ==, _a == _b) __GT_ORDER(ne, !=, _a < _b || _a > _b) __GT_ORDER(lt, <, _a < _b)
__GT_ORDER(le, <=, _a <= _b) __GT_ORDER(gt, >, _a > _b) __GT_ORDER(ge, >=, _a >= _b)
__GT bool __hisnan(_H _a) { return isnan((float)_a); }
__GT _H2 __hisnan2(_H2 _a) { return {__hisnan(_a.x), __hisnan(_a.y)}; }
__GT int __hisinf(_H _a) { return isinf((float)_a) ? ((float)_a < 0 ? -1 : 1) : 0; }

// ---- Shuffles and atomics
#define __GT_SMALL_SHUFFLE(name, Lane)                                                                \
    __GT _H name(unsigned _mask, _H _a, Lane _lane, int _width = 32) { _a.__x = name(_mask, +_a.__x, _lane, _width); return _a; } \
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
