// CuPy's complex numbers, which it keeps in Thrust's namespace. The functions are the textbook
// formulas, so near overflow and on branch cuts they may differ from a card's.
#pragma once

namespace thrust {

template <class _T> struct __align__(2 * sizeof(_T)) complex {
    typedef _T value_type;
    __GT_BOTH constexpr complex(_T _x = 0, _T _y = 0) : _real(_x), _imag(_y) {}
    template <class _U> __GT_BOTH constexpr complex(const complex<_U> &_z) : _real(_z.real()), _imag(_z.imag()) {}

    __GT_BOTH constexpr _T real() const { return _real; }
    __GT_BOTH constexpr _T imag() const { return _imag; }
    __GT_BOTH void real(_T _x) { _real = _x; }
    __GT_BOTH void imag(_T _y) { _imag = _y; }

    __GT_MEMBER complex &operator+=(complex _z) { return *this = *this + _z; }
    __GT_MEMBER complex &operator-=(complex _z) { return *this = *this - _z; }
    __GT_MEMBER complex &operator*=(complex _z) { return *this = *this * _z; }
    __GT_MEMBER complex &operator/=(complex _z) { return *this = *this / _z; }

private:
    _T _real, _imag;
};

#define __GT_Z complex<_T>
#define __GT_OF_ONE(Result, name, ...)                                       \
    template <class _T> __GT Result name(const __GT_Z &_z)                   \
    {                                                                        \
        const _T _x = _z.real(), _y = _z.imag();                             \
        const __GT_Z _one(1), _i(0, 1);                                      \
        return __VA_ARGS__;                                                  \
    }
#define __GT_OF_TWO(Result, name, ...)                                                            \
    template <class _T> __GT Result name(const __GT_Z &_z, const __GT_Z &_w)                      \
    {                                                                                             \
        const _T _x = _z.real(), _y = _z.imag(), _u = _w.real(), _v = _w.imag();                  \
        return __VA_ARGS__;                                                                       \
    }
#define __GT_WITH_REAL(Result, name, on_the_right, on_the_left)                                   \
    template <class _T> __GT Result name(const __GT_Z &_z, const _T &_a) { return on_the_right; } \
    template <class _T> __GT Result name(const _T &_a, const __GT_Z &_z) { return on_the_left; }
#define __GT_RELATION_OF_TWO(sign, ...)           \
    __GT_OF_TWO(bool, operator sign, __VA_ARGS__) \
    __GT_WITH_REAL(bool, operator sign, _z sign __GT_Z(_a), __GT_Z(_a) sign _z)

// Scaled, so that the divisor's square does not overflow.
template <class _T> __GT __GT_Z __gt_quotient(_T _x, _T _y, _T _u, _T _v, _T _scale)
{
    _x /= _scale, _y /= _scale, _u /= _scale, _v /= _scale;
    return __GT_Z((_x * _u + _y * _v) / (_u * _u + _v * _v), (_y * _u - _x * _v) / (_u * _u + _v * _v));
}
// `_larger` is the root's larger part.
template <class _T> __GT __GT_Z __gt_root(_T _x, _T _y, _T _larger)
{
    const _T _smaller = _larger ? ::fabs(_y) / (2 * _larger) : 0;
    return _x < 0 ? __GT_Z(_smaller, ::copysign(_larger, _y)) : __GT_Z(_larger, ::copysign(_smaller, _y));
}

__GT_OF_TWO(__GT_Z, operator+, {_x + _u, _y + _v})
__GT_OF_TWO(__GT_Z, operator-, {_x - _u, _y - _v})
__GT_OF_TWO(__GT_Z, operator*, {_x * _u - _y * _v, _x * _v + _y * _u})
__GT_OF_TWO(__GT_Z, operator/, __gt_quotient(_x, _y, _u, _v, ::fabs(_u) + ::fabs(_v)))
__GT_WITH_REAL(__GT_Z, operator+, __GT_Z(_z.real() + _a, _z.imag()), _z + _a)
__GT_WITH_REAL(__GT_Z, operator-, __GT_Z(_z.real() - _a, _z.imag()), __GT_Z(_a - _z.real(), -_z.imag()))
__GT_WITH_REAL(__GT_Z, operator*, __GT_Z(_z.real() * _a, _z.imag() * _a), _z * _a)
__GT_WITH_REAL(__GT_Z, operator/, __GT_Z(_z.real() / _a, _z.imag() / _a), __GT_Z(_a) / _z)
// Ordered as NumPy orders them: by the real part, and then by the imaginary one.
__GT_RELATION_OF_TWO(==, _x == _u && _y == _v) __GT_RELATION_OF_TWO(!=, !(_z == _w))
__GT_RELATION_OF_TWO(<, _x == _u ? _y < _v : _x < _u) __GT_RELATION_OF_TWO(>, _w < _z)
__GT_RELATION_OF_TWO(<=, _z < _w || _z == _w) __GT_RELATION_OF_TWO(>=, _w <= _z)

__GT_OF_ONE(__GT_Z, operator+, _z) __GT_OF_ONE(__GT_Z, operator-, {-_x, -_y})
__GT_OF_ONE(_T, real, _x) __GT_OF_ONE(_T, imag, _y) __GT_OF_ONE(__GT_Z, conj, {_x, -_y})
__GT_OF_ONE(_T, abs, ::hypot(_x, _y)) __GT_OF_ONE(_T, arg, ::atan2(_y, _x)) __GT_OF_ONE(_T, norm, _x * _x + _y * _y)
template <class _T> __GT __GT_Z polar(const _T &_length, const _T &_angle = 0) { return {_length * ::cos(_angle), _length * ::sin(_angle)}; }
__GT_OF_ONE(__GT_Z, exp, polar(::exp(_x), _y))
__GT_OF_ONE(__GT_Z, log, {::log(abs(_z)), arg(_z)})
__GT_OF_ONE(__GT_Z, log10, log(_z) / _T(M_LN10))
__GT_OF_ONE(__GT_Z, sqrt, __gt_root(_x, _y, ::sqrt((::fabs(_x) + abs(_z)) / 2)))
__GT_OF_TWO(__GT_Z, pow, _z == _T(0) ? __GT_Z(_w == _T(0)) : exp(log(_z) * _w))
__GT_WITH_REAL(__GT_Z, pow, pow(_z, __GT_Z(_a)), pow(__GT_Z(_a), _z))
__GT_OF_ONE(__GT_Z, sin, {::sin(_x) * ::cosh(_y), ::cos(_x) * ::sinh(_y)})
__GT_OF_ONE(__GT_Z, cos, {::cos(_x) * ::cosh(_y), -::sin(_x) * ::sinh(_y)})
__GT_OF_ONE(__GT_Z, sinh, {::sinh(_x) * ::cos(_y), ::cosh(_x) * ::sin(_y)})
__GT_OF_ONE(__GT_Z, cosh, {::cosh(_x) * ::cos(_y), ::sinh(_x) * ::sin(_y)})
__GT_OF_ONE(__GT_Z, tan, sin(_z) / cos(_z)) __GT_OF_ONE(__GT_Z, tanh, sinh(_z) / cosh(_z))
__GT_OF_ONE(__GT_Z, asinh, _x < 0 ? -log(sqrt(_z * _z + _one) - _z) : log(_z + sqrt(_z * _z + _one)))
__GT_OF_ONE(__GT_Z, acosh, log(_z + sqrt(_z + _one) * sqrt(_z - _one)))
__GT_OF_ONE(__GT_Z, atanh, (log(_one + _z) - log(_one - _z)) / _T(2))
__GT_OF_ONE(__GT_Z, asin, -_i * asinh(_i * _z)) __GT_OF_ONE(__GT_Z, atan, -_i * atanh(_i * _z))
__GT_OF_ONE(__GT_Z, acos, _T(M_PI_2) - asin(_z))

} // namespace thrust

using thrust::complex;
__GT_OF_ONE(bool, isnan, isnan(_x) || isnan(_y)) __GT_OF_ONE(bool, isinf, isinf(_x) || isinf(_y))
__GT_OF_ONE(bool, isfinite, isfinite(_x) && isfinite(_y)) __GT_OF_ONE(__GT_Z, rint, {rint(_x), rint(_y)})
__GT_OF_ONE(__GT_Z, log1p, log(_z + _one)) __GT_OF_ONE(__GT_Z, expm1, exp(_z) - _one) __GT_OF_ONE(__GT_Z, log2, log(_z) / _T(M_LN2))
__GT_OF_TWO(__GT_Z, min, isnan(_z) || _w < _z ? _w : _z) __GT_OF_TWO(__GT_Z, max, isnan(_z) || _w > _z ? _w : _z)

#undef __GT_Z
#undef __GT_OF_ONE
#undef __GT_OF_TWO
#undef __GT_WITH_REAL
#undef __GT_RELATION_OF_TWO
