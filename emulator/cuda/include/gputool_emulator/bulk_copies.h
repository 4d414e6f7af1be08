// The part of <cuda/barrier> that is for TMA.
#pragma once
#include "tensor_map.h"

namespace cuda::device {
typedef barrier<thread_scope_block> __mbarrier;
__GT unsigned __in_shared(const void *_at) { return __cvta_generic_to_shared(_at); }

__GT uint64_t *barrier_native_handle(__mbarrier &_barrier) { return (uint64_t *)&_barrier; }
__GT void barrier_expect_tx(__mbarrier &_barrier, ptrdiff_t _bytes) { asm volatile("mbarrier.expect_tx.b64 [%0], %1;" ::"l"(&_barrier), "r"((int)_bytes) : "memory"); }
__GT __mbarrier::arrival_token barrier_arrive_tx(__mbarrier &_barrier, ptrdiff_t _count, ptrdiff_t _bytes)
{
    barrier_expect_tx(_barrier, _bytes);
    return _barrier.arrive(_count);
}

namespace experimental {
__GT void fence_proxy_async_shared_cta() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
__GT void cp_async_bulk_commit_group() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
template <int _Left> __GT void cp_async_bulk_wait_group_read() { asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(_Left) : "memory"); }

__GT void cp_async_bulk_global_to_shared(void *_to, const void *_from, unsigned _bytes, __mbarrier &_barrier)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(__in_shared(_to)), "l"(_from), "r"(_bytes), "r"(__in_shared(&_barrier)) : "memory");
}
__GT void cp_async_bulk_shared_to_global(void *_to, const void *_from, unsigned _bytes)
{
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(_to), "r"(__in_shared(_from)), "r"(_bytes) : "memory");
}

// The last arguments declare the coordinates, which are the operands from %3 on.
#define __GT_CORNER(...) __VA_ARGS__
#define __GT_BOX_COPIES(axes, corner, given, ...)                                                                 \
    __GT void cp_async_bulk_tensor_##axes##_global_to_shared(void *_to, const CUtensorMap *_map, __VA_ARGS__, __mbarrier &_barrier) \
    {                                                                                                             \
        asm volatile("cp.async.bulk.tensor." #axes ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {" corner "}], [%2];" \
                     ::"r"(__in_shared(_to)), "l"(_map), "r"(__in_shared(&_barrier)), __GT_CORNER given : "memory"); \
    }                                                                                                             \
    __GT void cp_async_bulk_tensor_##axes##_shared_to_global(const CUtensorMap *_map, __VA_ARGS__, const void *_from) \
    {                                                                                                             \
        asm volatile("cp.async.bulk.tensor." #axes ".global.shared::cta.bulk_group [%1, {" corner "}], [%0];"     \
                     ::"r"(__in_shared(_from)), "l"(_map), "n"(0), __GT_CORNER given : "memory");                 \
    }
__GT_BOX_COPIES(1d, "%3", ("r"(_a)), int _a)
__GT_BOX_COPIES(2d, "%3, %4", ("r"(_a), "r"(_b)), int _a, int _b)
__GT_BOX_COPIES(3d, "%3, %4, %5", ("r"(_a), "r"(_b), "r"(_c)), int _a, int _b, int _c)
__GT_BOX_COPIES(4d, "%3, %4, %5, %6", ("r"(_a), "r"(_b), "r"(_c), "r"(_d)), int _a, int _b, int _c, int _d)
__GT_BOX_COPIES(5d, "%3, %4, %5, %6, %7", ("r"(_a), "r"(_b), "r"(_c), "r"(_d), "r"(_e)), int _a, int _b, int _c, int _d, int _e)
}

template <class _Size> __GT void memcpy_async_tx(void *_to, const void *_from, _Size _bytes, __mbarrier &_barrier)
{
    experimental::cp_async_bulk_global_to_shared(_to, _from, (size_t)_bytes, _barrier);
}
}
