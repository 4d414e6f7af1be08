// The arrays and the indices that the code of an ElementwiseKernel works with.
#pragma once
#include "float16.cuh"

#define CUPY_FOR(i, n) \
    for (ptrdiff_t i = ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x; i < (n); i += ptrdiff_t(blockDim.x) * gridDim.x)

template <bool> struct __gt_index { typedef ptrdiff_t type; };
template <> struct __gt_index<true> { typedef int type; };

// Strides are in bytes.
template <class _T, int _ndim, bool _is_contiguous = false, bool _is_small = false> class CArray {
    _T *_data;
    ptrdiff_t _size, _shape[_ndim + !_ndim], _strides[_ndim + !_ndim];

    template <class _Index> __GT_MEMBER _T &_at(const _Index *_index) const
    {
        char *_place = (char *)_data;
        for (int _axis = 0; _axis < _ndim; ++_axis) _place += _strides[_axis] * _index[_axis];
        return *(_T *)_place;
    }
    __GT_MEMBER _T &_flat(ptrdiff_t _wide) const
    {
        index_t _i = _wide;
        if constexpr (_ndim == 0) return *_data;
        if constexpr (_is_contiguous) return _data[_i];
        char *_place = (char *)_data;
        for (int _axis = _ndim - 1; _axis > 0; --_axis) {
            _place += _strides[_axis] * (_i % index_t(_shape[_axis]));
            _i /= index_t(_shape[_axis]);
        }
        return *(_T *)(_place + _strides[0] * _i);
    }

public:
    static const int ndim = _ndim;
    static const bool c_contiguous = _is_contiguous, use_32bit_indexing = _is_small;
    typedef typename __gt_index<_is_small>::type index_t;
    typedef _T *iterator;

    __GT_MEMBER explicit CArray(_T *_start = nullptr) : _data(_start), _size(1) {}
    template <class _Extent, class _Stride>
    __GT_MEMBER CArray(_T *_start, const _Extent *_extents, const _Stride *_steps) : CArray(_start)
    {
        for (int _axis = 0; _axis < _ndim; ++_axis) {
            _size *= _shape[_axis] = _extents[_axis];
            _strides[_axis] = _steps[_axis];
        }
    }

    __GT_MEMBER ptrdiff_t size() const { return _size; }
    __GT_MEMBER const ptrdiff_t *shape() const { return _shape; }
    __GT_MEMBER const ptrdiff_t *strides() const { return _strides; }
    __GT_MEMBER _T *begin() const { static_assert(_is_contiguous, "gputool has no iterator over a strided array"); return _data; }
    __GT_MEMBER _T *end() const { return begin() + _size; }

    __GT_MEMBER _T &operator[](ptrdiff_t _i) { return _flat(_i); }
    __GT_MEMBER const _T &operator[](ptrdiff_t _i) const { return _flat(_i); }
    template <class _Index> __GT_MEMBER _T &operator[](const _Index (&_index)[_ndim + !_ndim]) { return _at(_index); }
    template <class _Index> __GT_MEMBER const _T &operator[](const _Index (&_index)[_ndim + !_ndim]) const { return _at(_index); }
};

template <int _ndim, bool _is_small = false> class CIndexer {
    ptrdiff_t _size, _shape[_ndim], _index[_ndim];

public:
    static const int ndim = _ndim;
    typedef ptrdiff_t index_t[_ndim];

    template <class _Extent> __GT_MEMBER explicit CIndexer(const _Extent *_extents) : _size(1)
    {
        for (int _axis = 0; _axis < _ndim; ++_axis) _size *= _shape[_axis] = _extents[_axis];
    }
    __GT_MEMBER ptrdiff_t size() const { return _size; }
    __GT_MEMBER const index_t &get() const { return _index; }
    __GT_MEMBER void set(ptrdiff_t _i)
    {
        for (int _axis = _ndim - 1; _axis > 0; --_axis) {
            _index[_axis] = _i % _shape[_axis];
            _i /= _shape[_axis];
        }
        _index[0] = _i;
    }
};

// Python's `//`, with 0 for a division by zero.
#define __GT_FLOOR_DIVIDE(T) \
    __GT T _floor_divide(T _a, T _b) { return _b ? _a / _b - (_a % _b && (_a < 0) != (_b < 0)) : 0; }
__GT_FLOOR_DIVIDE(int) __GT_FLOOR_DIVIDE(unsigned) __GT_FLOOR_DIVIDE(long long) __GT_FLOOR_DIVIDE(unsigned long long)
__GT float _floor_divide(float _a, float _b) { return floor(_a / _b); }
__GT double _floor_divide(double _a, double _b) { return floor(_a / _b); }
