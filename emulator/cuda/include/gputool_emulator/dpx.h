// The DPX functions, for dynamic programming. Each is a template, which costs nothing until it is used.
#define __GT_DPX_WORD(name, T, value) template <int = 0> __GT T name(T a, T b, T c) { return value; }
// The same on each half of a word.
#define __GT_DPX_HALVES(name, T, value)                                      \
    template <int = 0> __GT unsigned name(unsigned x, unsigned y, unsigned z) \
    {                                                                        \
        auto of = [](T a, T b, T c) -> unsigned short { return value; };     \
        return of(x, y, z) | (unsigned)of(x >> 16, y >> 16, z >> 16) << 16;  \
    }
#define __GT_DPX_OF_THREE(name, value)                                                                 \
    __GT_DPX_WORD(name##_s32, int, value(int)) __GT_DPX_WORD(name##_u32, unsigned, value(unsigned))    \
    __GT_DPX_HALVES(name##_s16x2, short, value(short)) __GT_DPX_HALVES(name##_u16x2, unsigned short, value(unsigned short)) \
    __GT_DPX_WORD(name##_s32_relu, int, max(value(int), 0)) __GT_DPX_HALVES(name##_s16x2_relu, short, max(value(short), 0))
#define __GT_MAX3(T) max(max(a, b), c)
#define __GT_MIN3(T) min(min(a, b), c)
// The sum wraps in its own type.
#define __GT_ADD_MAX(T) max((T)((unsigned)a + b), c)
#define __GT_ADD_MIN(T) min((T)((unsigned)a + b), c)
__GT_DPX_OF_THREE(__vimax3, __GT_MAX3) __GT_DPX_OF_THREE(__vimin3, __GT_MIN3)
__GT_DPX_OF_THREE(__viaddmax, __GT_ADD_MAX) __GT_DPX_OF_THREE(__viaddmin, __GT_ADD_MIN)

// These also say whether the first argument was chosen.
#define __GT_DPX_CHOICE(name, T, sign) \
    template <int = 0> __GT T name(T a, T b, bool *is_first) { return (*is_first = a sign b) ? a : b; }
#define __GT_DPX_CHOICES(name, T, sign)                                                       \
    template <int = 0> __GT unsigned name(unsigned a, unsigned b, bool *high, bool *low)      \
    {                                                                                         \
        *high = (T)(a >> 16) sign (T)(b >> 16), *low = (T)a sign (T)b;                        \
        return ((*high ? a : b) & 0xffff0000) | ((*low ? a : b) & 0xffff);                    \
    }
#define __GT_DPX_OF_TWO(name, sign)                                                                          \
    template <int = 0> __GT int __vi##name##_s32_relu(int a, int b) { return __vi##name##3_s32_relu(a, b, b); } \
    template <int = 0> __GT unsigned __vi##name##_s16x2_relu(unsigned a, unsigned b) { return __vi##name##3_s16x2_relu(a, b, b); } \
    __GT_DPX_CHOICE(__vib##name##_s32, int, sign) __GT_DPX_CHOICE(__vib##name##_u32, unsigned, sign)         \
    __GT_DPX_CHOICES(__vib##name##_s16x2, short, sign) __GT_DPX_CHOICES(__vib##name##_u16x2, unsigned short, sign)
__GT_DPX_OF_TWO(max, >=) __GT_DPX_OF_TWO(min, <=)
