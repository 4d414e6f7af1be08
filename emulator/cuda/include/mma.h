// wmma, over clang's builtins for its instructions.
#pragma once
#include "cuda_bf16.h"

namespace nvcuda::wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision { struct tf32; }
// CUTLASS names these. There are no loads or products for them.
namespace experimental {
namespace precision { struct s4; struct u4; struct b1; }
enum bmmaBitOp { bmmaBitOpXOR = 1, bmmaBitOpAND };
enum bmmaAccumulateOp { bmmaAccumulateOpPOPC = 1 };
}
template <class... _All> __device__ void bmma_sync(_All &&...);
enum layout_t { mem_row_major, mem_col_major };

template <class _T> struct __stored { typedef _T type; };
template <> struct __stored<precision::tf32> { typedef float type; };
template <> struct __stored<experimental::precision::s4> { typedef int type; };
template <> struct __stored<experimental::precision::u4> { typedef unsigned type; };
template <> struct __stored<experimental::precision::b1> { typedef unsigned type; };

template <class _Use, int _M, int _N, int _K, class _T, class _Layout = void> struct __align__(8) fragment {
    typedef _T element_type;
    typedef typename __stored<_T>::type storage_element_type;
    static constexpr int num_elements = __is_same(_Use, accumulator) ? _M * _N / 32
                                        : __is_same(_T, __half)      ? 16
                                                                     : (__is_same(_Use, matrix_a) ? _M : _N) * _K / 32;
    static constexpr int num_storage_elements = num_elements;
    storage_element_type x[num_elements];
};

template <class _Fragment> __GT void fill_fragment(_Fragment &_f, const typename _Fragment::storage_element_type &_value)
{
    _Pragma("unroll") for (int _i = 0; _i < _Fragment::num_elements; ++_i) _f.x[_i] = _value;
}
__GT float __float_to_tf32(float _a) { return __int_as_float(__nvvm_f2tf32_rna(_a)); }

#define __GT_FACTOR(use, T, Word, builtin, ...)                                                   \
    template <class _Layout>                                                                      \
    __GT void load_matrix_sync(fragment<use, __VA_ARGS__, T, _Layout> &_f, const __stored<T>::type *_from, unsigned _stride) \
    {                                                                                             \
        builtin((Word *)_f.x, (const Word *)_from, _stride, __is_same(_Layout, col_major));       \
    }
#define __GT_ACCUMULATOR(T, Word, load, store, ...)                                               \
    __GT void load_matrix_sync(fragment<accumulator, __VA_ARGS__, T> &_f, const T *_from, unsigned _stride, layout_t _layout) \
    {                                                                                             \
        if (_layout == mem_row_major) load((Word *)_f.x, (const Word *)_from, _stride, 0);        \
        else load((Word *)_f.x, (const Word *)_from, _stride, 1);                                 \
    }                                                                                             \
    __GT void store_matrix_sync(T *_to, const fragment<accumulator, __VA_ARGS__, T> &_f, unsigned _stride, layout_t _layout) \
    {                                                                                             \
        if (_layout == mem_row_major) store((Word *)_to, (Word *)_f.x, _stride, 0);               \
        else store((Word *)_to, (Word *)_f.x, _stride, 1);                                        \
    }
// The layouts only matter as the factors are loaded, so every product is taken as row by column.
#define __GT_PRODUCT(T, Word, D, DWord, C, CWord, builtin, saturating, ...)                       \
    template <class _A, class _B>                                                                 \
    __GT void mma_sync(fragment<accumulator, __VA_ARGS__, D> &_d, const fragment<matrix_a, __VA_ARGS__, T, _A> &_a, \
                       const fragment<matrix_b, __VA_ARGS__, T, _B> &_b, const fragment<accumulator, __VA_ARGS__, C> &_c, bool _saturates = false) \
    {                                                                                             \
        if (_saturates) builtin((DWord *)_d.x, (const Word *)_a.x, (const Word *)_b.x, (const CWord *)_c.x, 1, saturating); \
        else builtin((DWord *)_d.x, (const Word *)_a.x, (const Word *)_b.x, (const CWord *)_c.x, 1, 0); \
    }
#define __GT_FACTORS(T, Word, stem, suffix, ...) \
    __GT_FACTOR(matrix_a, T, Word, stem##_ld_a##suffix, __VA_ARGS__) __GT_FACTOR(matrix_b, T, Word, stem##_ld_b##suffix, __VA_ARGS__)
#define __GT_SHAPE(shape, ...)                                                                    \
    __GT_FACTORS(__half, int, __hmma_##shape, , __VA_ARGS__)                                      \
    __GT_FACTORS(__nv_bfloat16, int, __mma_bf16_##shape, , __VA_ARGS__)                           \
    __GT_FACTORS(signed char, int, __imma_##shape, _s8, __VA_ARGS__)                              \
    __GT_FACTORS(unsigned char, int, __imma_##shape, _u8, __VA_ARGS__)                            \
    __GT_ACCUMULATOR(__half, int, __hmma_##shape##_ld_c_f16, __hmma_##shape##_st_c_f16, __VA_ARGS__) \
    __GT_ACCUMULATOR(float, float, __hmma_##shape##_ld_c_f32, __hmma_##shape##_st_c_f32, __VA_ARGS__) \
    __GT_ACCUMULATOR(int, int, __imma_##shape##_ld_c, __imma_##shape##_st_c_i32, __VA_ARGS__)     \
    __GT_PRODUCT(__half, int, __half, int, __half, int, __hmma_##shape##_mma_f16f16, 0, __VA_ARGS__) \
    __GT_PRODUCT(__half, int, float, float, __half, int, __hmma_##shape##_mma_f32f16, 0, __VA_ARGS__) \
    __GT_PRODUCT(__half, int, __half, int, float, float, __hmma_##shape##_mma_f16f32, 0, __VA_ARGS__) \
    __GT_PRODUCT(__half, int, float, float, float, float, __hmma_##shape##_mma_f32f32, 0, __VA_ARGS__) \
    __GT_PRODUCT(__nv_bfloat16, int, float, float, float, float, __mma_bf16_##shape##_mma_f32, 0, __VA_ARGS__) \
    __GT_PRODUCT(signed char, int, int, int, int, int, __imma_##shape##_mma_s8, 1, __VA_ARGS__)   \
    __GT_PRODUCT(unsigned char, int, int, int, int, int, __imma_##shape##_mma_u8, 1, __VA_ARGS__)

__GT_SHAPE(m16n16k16, 16, 16, 16)
__GT_SHAPE(m32n8k16, 32, 8, 16)
__GT_SHAPE(m8n32k16, 8, 32, 16)
__GT_FACTORS(precision::tf32, int, __mma_tf32_m16n16k8, , 16, 16, 8)
__GT_ACCUMULATOR(float, float, __mma_tf32_m16n16k8_ld_c, __mma_m16n16k8_st_c_f32, 16, 16, 8)
__GT_PRODUCT(precision::tf32, int, float, float, float, float, __mma_tf32_m16n16k8_mma_f32, 0, 16, 16, 8)
__GT_FACTORS(double, double, __dmma_m8n8k4, , 8, 8, 4)
__GT_ACCUMULATOR(double, double, __dmma_m8n8k4_ld_c, __dmma_m8n8k4_st_c_f64, 8, 8, 4)
__GT_PRODUCT(double, double, double, double, double, double, __dmma_m8n8k4_mma_f64, 0, 8, 8, 4)
}
