// CuPy's type for NumPy's float16. It computes as a float, and rounds when it is stored.
#pragma once
#include "../cuda_fp16.h"

class float16 {
    __half _value;

public:
    float16() = default;
    __GT_MEMBER float16(float _a) : _value(_a) {}
    __GT_MEMBER explicit float16(const __half &_a) : _value(_a) {}
    __GT_MEMBER explicit float16(const __half_raw &_a) : _value(_a) {}
    template <class _T, class = typename __gt_if<__is_arithmetic(_T), int>::type>
    __GT_MEMBER explicit float16(_T _a) : _value(_a) {}
    __GT_MEMBER operator float() const { return __half2float(_value); }

    template <class _T> __GT_MEMBER float16 &operator=(const _T &_a) { return *this = float16(_a); }
    template <class _T> __GT_MEMBER float16 &operator+=(const _T &_a) { return *this = *this + _a; }
    template <class _T> __GT_MEMBER float16 &operator-=(const _T &_a) { return *this = *this - _a; }
    template <class _T> __GT_MEMBER float16 &operator*=(const _T &_a) { return *this = *this * _a; }
    template <class _T> __GT_MEMBER float16 &operator/=(const _T &_a) { return *this = *this / _a; }
    __GT_MEMBER float16 operator-() const { return from_bits(to_bits() ^ 0x8000); }

    __GT_MEMBER unsigned short to_bits() const { return __half_as_ushort(_value); }
    __GT float16 from_bits(unsigned short _bits) { return float16(__ushort_as_half(_bits)); }
};

__GT float16 min(float16 _a, float16 _b) { return fminf(_a, _b); }
__GT float16 max(float16 _a, float16 _b) { return fmaxf(_a, _b); }
__GT float16 fmin(float16 _a, float16 _b) { return fminf(_a, _b); }
__GT float16 fmax(float16 _a, float16 _b) { return fmaxf(_a, _b); }
__GT int iszero(float16 _a) { return float(_a) == 0; }
