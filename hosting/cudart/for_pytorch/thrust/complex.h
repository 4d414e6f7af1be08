// PyTorch's headers name these in every .cu file. To compute with them, name a copy of CCCL.
#pragma once
#if __has_include_next(<thrust/complex.h>)
#include_next <thrust/complex.h>
#else
namespace thrust {

template <class T> struct complex {
    T real_part, imaginary_part;
    __host__ __device__ complex(T real = 0, T imaginary = 0) : real_part(real), imaginary_part(imaginary) {}
    __host__ __device__ T real() const { return real_part; }
    __host__ __device__ T imag() const { return imaginary_part; }
};

#define __GT_DECLARED(name) template <class T> __host__ __device__ complex<T> name(const complex<T> &);
__GT_DECLARED(exp) __GT_DECLARED(log) __GT_DECLARED(log10) __GT_DECLARED(sqrt) __GT_DECLARED(proj)
__GT_DECLARED(sin) __GT_DECLARED(cos) __GT_DECLARED(tan) __GT_DECLARED(sinh) __GT_DECLARED(cosh) __GT_DECLARED(tanh)
__GT_DECLARED(asin) __GT_DECLARED(acos) __GT_DECLARED(atan) __GT_DECLARED(asinh) __GT_DECLARED(acosh) __GT_DECLARED(atanh)
template <class T> __host__ __device__ T abs(const complex<T> &a) { return hypot(a.real(), a.imag()); }
template <class T> __host__ __device__ T arg(const complex<T> &a) { return atan2(a.imag(), a.real()); }
template <class T> __host__ __device__ complex<T> polar(const T &, const T &);
template <class A, class B> __host__ __device__ complex<double> pow(const A &, const B &);

} // namespace thrust
#endif
