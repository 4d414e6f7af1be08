// PyTorch's headers name these in every .cu file. To compute with them, name a copy of CCCL.
#pragma once
#if __has_include_next(<thrust/complex.h>)
#include_next <thrust/complex.h>
#else
namespace thrust {

template <class _T> struct complex {
    _T real_part, imaginary_part;
    __host__ __device__ complex(_T real = 0, _T imaginary = 0) : real_part(real), imaginary_part(imaginary) {}
    __host__ __device__ _T real() const { return real_part; }
    __host__ __device__ _T imag() const { return imaginary_part; }
};

#define __GT_DECLARED(name) template <class _T> __host__ __device__ complex<_T> name(const complex<_T> &);
__GT_DECLARED(exp) __GT_DECLARED(log) __GT_DECLARED(log10) __GT_DECLARED(sqrt) __GT_DECLARED(proj)
__GT_DECLARED(sin) __GT_DECLARED(cos) __GT_DECLARED(tan) __GT_DECLARED(sinh) __GT_DECLARED(cosh) __GT_DECLARED(tanh)
__GT_DECLARED(asin) __GT_DECLARED(acos) __GT_DECLARED(atan) __GT_DECLARED(asinh) __GT_DECLARED(acosh) __GT_DECLARED(atanh)
template <class _T> __host__ __device__ _T abs(const complex<_T> &a) { return hypot(a.real(), a.imag()); }
template <class _T> __host__ __device__ _T arg(const complex<_T> &a) { return atan2(a.imag(), a.real()); }
template <class _T> __host__ __device__ complex<_T> polar(const _T &, const _T &);
template <class _A, class _B> __host__ __device__ complex<double> pow(const _A &, const _B &);

} // namespace thrust
#endif
