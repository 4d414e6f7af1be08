#pragma once

__GT void __pipeline_memcpy_async(void *_to, const void *_from, size_t _bytes, size_t _zeros = 0)
{
    unsigned _target = __cvta_generic_to_shared(_to), _count = _bytes - _zeros;
#define __GT_COPY(bytes) asm volatile("cp.async.ca.shared.global [%0], [%1], " #bytes ", %2;" ::"r"(_target), "l"(_from), "r"(_count) : "memory")
    if (_bytes == 16) __GT_COPY(16);
    else if (_bytes == 8) __GT_COPY(8);
    else __GT_COPY(4);
}
__GT void __pipeline_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
__GT void __pipeline_wait_prior(size_t _left)
{
#define __GT_WAIT(count) if (_left == count) asm volatile("cp.async.wait_group " #count ";" ::: "memory")
    _left = _left < 8 ? _left : 8;
    __GT_WAIT(0); __GT_WAIT(1); __GT_WAIT(2); __GT_WAIT(3); __GT_WAIT(4); __GT_WAIT(5); __GT_WAIT(6); __GT_WAIT(7); __GT_WAIT(8);
}

// Unless the user's CCCL has it.
#if !__has_include(<nv/target>)
namespace cuda {
template <size_t _Alignment> struct aligned_size_t {
    static constexpr size_t align = _Alignment;
    size_t value;
    __GT_BOTH constexpr explicit aligned_size_t(size_t _bytes) : value(_bytes) {}
    __GT_BOTH constexpr operator size_t() const { return value; }
};
}
#endif
// The alignment that the type of a size promises. A card takes that on trust.
template <class _Size, class = void> struct __gt_promise { static constexpr size_t __bytes = 1; };
template <class _Size> struct __gt_promise<_Size, decltype((void)_Size::align)> { static constexpr size_t __bytes = _Size::align < 16 ? _Size::align : 16; };

// One thread's share of a copy by a group, in the widest pieces that it is aligned for.
template <class _Size> __GT void __gt_copy_share(void *_to, const void *_from, _Size _size, unsigned _rank, unsigned _threads)
{
    size_t _bytes = _size, _all = (size_t)_to | (size_t)_from | _bytes | 16, _step = _all & -_all;
    if (_step < __gt_promise<_Size>::__bytes) _step = __gt_promise<_Size>::__bytes;
    bool _is_async = _step >= 4 && __isShared(_to) && __isGlobal(_from);
    for (size_t _at = _rank * _step; _at < _bytes; _at += _threads * _step) {
        if (_is_async) __pipeline_memcpy_async((char *)_to + _at, (const char *)_from + _at, _step);
        else for (size_t _i = _at; _i < _at + _step; ++_i) ((char *)_to)[_i] = ((const char *)_from)[_i];
    }
}
