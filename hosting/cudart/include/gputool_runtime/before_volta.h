// The warp functions with no mask, which nvcc has unless it builds for sm_70 or later.
#define __GT_WITHOUT_A_MASK(name, Lane) \
    template <class _T> __GT _T name(_T _value, Lane _lane, int _width = 32) { return name##_sync(__activemask(), _value, _lane, _width); }
__GT_WITHOUT_A_MASK(__shfl, int) __GT_WITHOUT_A_MASK(__shfl_xor, int)
__GT_WITHOUT_A_MASK(__shfl_up, unsigned) __GT_WITHOUT_A_MASK(__shfl_down, unsigned)
__GT int __any(int _predicate) { return __any_sync(__activemask(), _predicate); }
__GT int __all(int _predicate) { return __all_sync(__activemask(), _predicate); }
__GT unsigned __ballot(int _predicate) { return __ballot_sync(__activemask(), _predicate); }
