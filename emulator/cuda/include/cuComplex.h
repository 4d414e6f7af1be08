#pragma once

#define __GT_COMPLEX(Name, T, f)                                                                   \
    typedef T##2 Name;                                                                             \
    static __GT_BOTH Name make_##Name(T _real, T _imag) { return {_real, _imag}; }                 \
    static __GT_BOTH T cuCreal##f(Name _a) { return _a.x; }                                        \
    static __GT_BOTH T cuCimag##f(Name _a) { return _a.y; }                                        \
    static __GT_BOTH Name cuConj##f(Name _a) { return {_a.x, -_a.y}; }                             \
    static __GT_BOTH Name cuCadd##f(Name _a, Name _b) { return {_a.x + _b.x, _a.y + _b.y}; }       \
    static __GT_BOTH Name cuCsub##f(Name _a, Name _b) { return {_a.x - _b.x, _a.y - _b.y}; }       \
    static __GT_BOTH Name cuCmul##f(Name _a, Name _b) { return {_a.x * _b.x - _a.y * _b.y, _a.x * _b.y + _a.y * _b.x}; } \
    static __GT_BOTH Name cuCfma##f(Name _a, Name _b, Name _c) { return cuCadd##f(cuCmul##f(_a, _b), _c); } \
    __GT T cuCabs##f(Name _a) { return hypot(_a.x, _a.y); }                                        \
    __GT Name cuCdiv##f(Name _a, Name _b)                                                          \
    {                                                                                              \
        T _size = cuCabs##f(_b);                                                                   \
        return cuCmul##f({_a.x / _size, _a.y / _size}, {_b.x / _size, -_b.y / _size});             \
    }
__GT_COMPLEX(cuFloatComplex, float, f)
__GT_COMPLEX(cuDoubleComplex, double, )

typedef cuFloatComplex cuComplex;
static __GT_BOTH cuComplex make_cuComplex(float _real, float _imag) { return {_real, _imag}; }
static __GT_BOTH cuDoubleComplex cuComplexFloatToDouble(cuComplex _a) { return {_a.x, _a.y}; }
static __GT_BOTH cuComplex cuComplexDoubleToFloat(cuDoubleComplex _a) { return {(float)_a.x, (float)_a.y}; }
