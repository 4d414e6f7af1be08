// Integer intrinsics, casts of bits, address spaces, and loads and stores with cache hints.
__GT int __popc(unsigned a) { return __builtin_popcount(a); }
__GT int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
__GT int __clz(int a) { return __builtin_clzg((unsigned)a, 32); }
__GT int __clzll(long long a) { return __builtin_clzg((unsigned long long)a, 64); }
__GT int __ffs(int a) { return __builtin_ffs(a); }
__GT int __ffsll(long long a) { return __builtin_ffsll(a); }
__GT unsigned __brev(unsigned a) { return __builtin_bitreverse32(a); }
__GT unsigned long long __brevll(unsigned long long a) { return __builtin_bitreverse64(a); }
__GT unsigned short __nv_bswap16(unsigned short a) { return __builtin_bswap16(a); }
__GT unsigned __nv_bswap32(unsigned a) { return __builtin_bswap32(a); }
__GT unsigned long long __nv_bswap64(unsigned long long a) { return __builtin_bswap64(a); }
__GT unsigned __fns(unsigned mask, unsigned base, int offset) { return __nvvm_fns(mask, base, offset); }
__GT int __mul24(int a, int b) { return __nvvm_mul24_i(a, b); }
__GT unsigned __umul24(unsigned a, unsigned b) { return __nvvm_mul24_ui(a, b); }
__GT int __mulhi(int a, int b) { return (long)a * b >> 32; }
__GT unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long)a * b >> 32; }
__GT long long __mul64hi(long long a, long long b) { return __nvvm_mulhi_ll(a, b); }
__GT unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __nvvm_mulhi_ull(a, b); }
__GT unsigned __sad(int a, int b, unsigned c) { return __nvvm_sad_i(a, b, c); }
__GT unsigned __usad(unsigned a, unsigned b, unsigned c) { return __nvvm_sad_ui(a, b, c); }
__GT int __hadd(int a, int b) { return ((long)a + b) >> 1; }
__GT int __rhadd(int a, int b) { return ((long)a + b + 1) >> 1; }
__GT unsigned __uhadd(unsigned a, unsigned b) { return ((long)a + b) >> 1; }
__GT unsigned __urhadd(unsigned a, unsigned b) { return ((long)a + b + 1) >> 1; }
__GT unsigned __byte_perm(unsigned a, unsigned b, unsigned selector) { return __nvvm_prmt(a, b, selector & 0x7777); }

#define __GT_OF_THREE(name, _T, opcode) \
    __GT _T name(_T a, _T b, _T c) { _T d; asm(opcode " %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c)); return d; }
__GT_OF_THREE(__funnelshift_l, unsigned, "shf.l.wrap.b32") __GT_OF_THREE(__funnelshift_lc, unsigned, "shf.l.clamp.b32")
__GT_OF_THREE(__funnelshift_r, unsigned, "shf.r.wrap.b32") __GT_OF_THREE(__funnelshift_rc, unsigned, "shf.r.clamp.b32")
__GT_OF_THREE(__dp4a, int, "dp4a.s32.s32") __GT_OF_THREE(__dp4a, unsigned, "dp4a.u32.u32")
__GT_OF_THREE(__dp2a_lo, int, "dp2a.lo.s32.s32") __GT_OF_THREE(__dp2a_lo, unsigned, "dp2a.lo.u32.u32")
__GT_OF_THREE(__dp2a_hi, int, "dp2a.hi.s32.s32") __GT_OF_THREE(__dp2a_hi, unsigned, "dp2a.hi.u32.u32")
__GT int __dp4a(char4 a, char4 b, int c) { return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
__GT unsigned __dp4a(uchar4 a, uchar4 b, unsigned c) { return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
__GT int __dp2a_lo(short2 a, char4 b, int c) { return c + a.x * b.x + a.y * b.y; }
__GT int __dp2a_hi(short2 a, char4 b, int c) { return c + a.x * b.z + a.y * b.w; }
__GT unsigned __dp2a_lo(ushort2 a, uchar4 b, unsigned c) { return c + a.x * b.x + a.y * b.y; }
__GT unsigned __dp2a_hi(ushort2 a, uchar4 b, unsigned c) { return c + a.x * b.z + a.y * b.w; }

// SIMD in a word. Each is a template, which costs nothing to read until it is used.
template <int bits, bool is_signed, bool saturates, bool sums, class Operation>
__GT unsigned __gt_each_part(unsigned a, unsigned b, Operation operation)
{
    constexpr int mask = (1 << bits) - 1, low = is_signed ? -(mask / 2) - 1 : 0, high = low + mask;
    unsigned result = 0;
    for (int at = 0; at < 32; at += bits) {
        int part = operation((((int)(a >> at) - low) & mask) + low, (((int)(b >> at) - low) & mask) + low);
        if (saturates) part = part < low ? low : part > high ? high : part;
        result += sums ? part : (part & mask) << at;
    }
    return result;
}
#define __GT_SIMD_OF(name, bits, is_signed, saturates, sums, value) \
    template <int = 0> __GT unsigned name(unsigned x, unsigned y) { return __gt_each_part<bits, is_signed, saturates, sums>(x, y, [](int a, int b) { return value; }); }
#define __GT_SIMD(name, ...) __GT_SIMD_OF(__v##name##2, 16, __VA_ARGS__) __GT_SIMD_OF(__v##name##4, 8, __VA_ARGS__)
#define __GT_SIMD_OF_ONE(name, bits, saturates, value) \
    template <int = 0> __GT unsigned name(unsigned x) { return __gt_each_part<bits, true, saturates, false>(x, 0, [](int a, int) { return value; }); }
#define __GT_SIMD_UNARY(name, ...) __GT_SIMD_OF_ONE(__v##name##2, 16, __VA_ARGS__) __GT_SIMD_OF_ONE(__v##name##4, 8, __VA_ARGS__)
#define __GT_SIMD_BOTH(name, ...) __GT_SIMD(name##s, true, __VA_ARGS__) __GT_SIMD(name##u, false, __VA_ARGS__)
#define __GT_SIMD_ORDER(name, sign) __GT_SIMD_BOTH(cmp##name, 0, 0, -(a sign b)) __GT_SIMD_BOTH(set##name, 0, 0, +(a sign b))
__GT_SIMD(add, 0, 0, 0, a + b) __GT_SIMD(addss, 1, 1, 0, a + b) __GT_SIMD(addus, 0, 1, 0, a + b)
__GT_SIMD(sub, 0, 0, 0, a - b) __GT_SIMD(subss, 1, 1, 0, a - b) __GT_SIMD(subus, 0, 1, 0, a - b)
__GT_SIMD_UNARY(neg, 0, -a) __GT_SIMD_UNARY(negss, 1, -a) __GT_SIMD(haddu, 0, 0, 0, (a + b) / 2)
__GT_SIMD_UNARY(abs, 0, a < 0 ? -a : a) __GT_SIMD_UNARY(absss, 1, a < 0 ? -a : a)
__GT_SIMD(cmpeq, 0, 0, 0, -(a == b)) __GT_SIMD(cmpne, 0, 0, 0, -(a != b))
__GT_SIMD(seteq, 0, 0, 0, +(a == b)) __GT_SIMD(setne, 0, 0, 0, +(a != b))
__GT_SIMD_BOTH(max, 0, 0, a > b ? a : b) __GT_SIMD_BOTH(min, 0, 0, a < b ? a : b)
__GT_SIMD_BOTH(absdiff, 0, 0, a > b ? a - b : b - a) __GT_SIMD_BOTH(sad, 0, 1, a > b ? a - b : b - a)
__GT_SIMD_BOTH(avg, 0, 0, (a + b + (a + b >= 0)) >> 1)
__GT_SIMD_ORDER(lt, <) __GT_SIMD_ORDER(le, <=) __GT_SIMD_ORDER(gt, >) __GT_SIMD_ORDER(ge, >=)

#define __GT_CAST(name, To, From) __GT To name(From a) { return __builtin_bit_cast(To, a); }
__GT_CAST(__float_as_int, int, float) __GT_CAST(__float_as_uint, unsigned, float)
__GT_CAST(__int_as_float, float, int) __GT_CAST(__uint_as_float, float, unsigned)
__GT_CAST(__double_as_longlong, long long, double) __GT_CAST(__longlong_as_double, double, long long)
__GT int __double2hiint(double a) { return __double_as_longlong(a) >> 32; }
__GT int __double2loint(double a) { return __double_as_longlong(a); }
__GT double __hiloint2double(int high, int low) { return __longlong_as_double((long long)high << 32 | (unsigned)low); }

#define __GT_SPACE(name, number)                                                                         \
    __GT size_t __cvta_generic_to_##name(const void *a) { return (size_t)(const __attribute__((address_space(number))) void *)a; } \
    __GT void *__cvta_##name##_to_generic(size_t a) { return (void *)(__attribute__((address_space(number))) void *)a; }
__GT_SPACE(global, 1) __GT_SPACE(shared, 3) __GT_SPACE(constant, 4) __GT_SPACE(local, 5)
__GT unsigned __nvvm_get_smem_pointer(void *a) { return __cvta_generic_to_shared(a); }
__GT unsigned __isGlobal(const void *a) { return __nvvm_isspacep_global(a); }
__GT unsigned __isShared(const void *a) { return __nvvm_isspacep_shared(a); }
__GT unsigned __isLocal(const void *a) { return __nvvm_isspacep_local(a); }

// No cache is emulated. Only .cv, which must see other blocks' writes, and .nc, which need not, differ
// from a plain access.
template <class _T> struct __gt_same { typedef _T type; };
#define __GT_LOAD(name) template <class _T> __GT _T name(const _T *from) { return *from; }
#define __GT_STORE(name) template <class _T> __GT void name(_T *to, typename __gt_same<_T>::type value) { *to = value; }
__GT_LOAD(__ldca) __GT_LOAD(__ldcg) __GT_LOAD(__ldcs) __GT_LOAD(__ldlu)
__GT_STORE(__stwb) __GT_STORE(__stcg) __GT_STORE(__stcs) __GT_STORE(__stwt)
template <class _T> __GT _T __ldcv(const _T *from)
{
    if constexpr (__is_class(_T)) return *from;
    else return *(const volatile _T *)from;
}
template <class _T> __GT _T __ldg(const _T *from)
{
    static_assert(__is_arithmetic(_T) || sizeof(_T) == alignof(_T), "__ldg takes only numbers and CUDA's aligned vectors");
    constexpr int width = alignof(_T) < 16 ? alignof(_T) : 16;
    struct alignas(_T) { unsigned char bytes[sizeof(_T)]; } copy;
    for (int at = 0; at < sizeof(_T); at += width) {
        const char *source = (const char *)from + at;
        unsigned w[4];
        if constexpr (width == 16) asm volatile("ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(source));
        else if constexpr (width == 8) asm volatile("ld.global.nc.v2.b32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(source));
        else if constexpr (width == 4) asm volatile("ld.global.nc.b32 %0, [%1];" : "=r"(w[0]) : "l"(source));
        else if constexpr (width == 2) asm volatile("ld.global.nc.u16 %0, [%1];" : "=r"(w[0]) : "l"(source));
        else asm volatile("ld.global.nc.u8 %0, [%1];" : "=r"(w[0]) : "l"(source));
        __builtin_memcpy(copy.bytes + at, w, width);
    }
    return *(_T *)&copy;
}
