// cuda::barrier, cuda::pipeline and cuda::memcpy_async for shared memory.
// A copy of libcu++ in the user's `include` takes their place.
#pragma once
#include <cooperative_groups.h>

namespace cuda {
enum thread_scope { thread_scope_system, thread_scope_device, thread_scope_block, thread_scope_thread };

// One that several blocks can use is a word of memory: its phase, the arrivals that each phase
// needs, and those that are still due.
template <thread_scope _Scope> struct barrier {
    typedef unsigned long long arrival_token;
    mutable arrival_token __state;

    friend __GT_MEMBER void init(barrier *_own, ptrdiff_t _count) { _own->__state = (arrival_token)_count << 32 | _count; }
    __GT_MEMBER arrival_token __arrive(arrival_token _count, arrival_token _dropped)
    {
        __threadfence();
        arrival_token _left = atomicAdd(&__state, -(_dropped << 32 | _count)) - (_dropped << 32 | _count);
        __threadfence();
        if (!(unsigned)_left) atomicAdd(&__state, 1ull << 63 | (_left >> 32 & 0x7fffffff));
        return _left;
    }
    __GT_MEMBER arrival_token arrive(ptrdiff_t _count = 1) { return __arrive(_count, 0); }
    __GT_MEMBER void wait(arrival_token _token) const
    {
        while (!((atomicAdd(&__state, 0ull) ^ _token) >> 63)) {}
        __threadfence();
    }
    __GT_MEMBER void wait_parity(bool _phase) const { wait((arrival_token)_phase << 63); }
    __GT_MEMBER void arrive_and_wait() { wait(arrive()); }
    __GT_MEMBER void arrive_and_drop() { __arrive(1, 1); }
    __GT_MEMBER void __take_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
};

template <> struct barrier<thread_scope_block> {
    typedef unsigned long long arrival_token;
    arrival_token __state;

    friend __GT_MEMBER void init(barrier *_own, ptrdiff_t _count) { asm volatile("mbarrier.init.b64 [%0], %1;" ::"l"(_own), "r"((int)_count) : "memory"); }
    __GT_MEMBER arrival_token arrive(ptrdiff_t _count = 1)
    {
        arrival_token _token;
        asm volatile("mbarrier.arrive.b64 %0, [%1], %2;" : "=l"(_token) : "l"(this), "r"((int)_count) : "memory");
        return _token;
    }
    __GT_MEMBER void wait(arrival_token _token) const
    {
        for (int _done = 0; !_done;)
            asm volatile("{ .reg .pred p; mbarrier.test_wait.b64 p, [%1], %2; selp.s32 %0, 1, 0, p; }" : "=r"(_done) : "l"(this), "l"(_token) : "memory");
    }
    __GT_MEMBER void wait_parity(bool _phase) const { wait((arrival_token)_phase << 63); }
    __GT_MEMBER void arrive_and_wait() { wait(arrive()); }
    __GT_MEMBER void arrive_and_drop() { asm volatile("mbarrier.arrive_drop.b64 _, [%0];" ::"l"(this) : "memory"); }
    __GT_MEMBER void __take_copies() { asm volatile("cp.async.mbarrier.arrive.b64 [%0];" ::"l"(this) : "memory"); }
};

enum class pipeline_role { producer, consumer };
struct __stage { barrier<thread_scope_block> __filled, __emptied; };
template <thread_scope _Scope, unsigned char _Stages> struct pipeline_shared_state {
    __stage __stages[_Stages];
    unsigned __producers;
};

// Among the threads of a block. Each stage has a barrier for being filled, and one for being emptied.
template <thread_scope _Scope> struct pipeline {
    __stage *__stages;
    unsigned __count, __head, __tail;

    __GT_MEMBER void producer_acquire() { __stages[__head % __count].__emptied.wait_parity(!(__head / __count % 2)); }
    __GT_MEMBER void producer_commit()
    {
        __stages[__head % __count].__filled.__take_copies();
        __stages[__head++ % __count].__filled.arrive();
    }
    __GT_MEMBER void consumer_wait() { __stages[__tail % __count].__filled.wait_parity(__tail / __count % 2); }
    __GT_MEMBER void consumer_release() { __stages[__tail++ % __count].__emptied.arrive(); }
    __GT_MEMBER bool quit() { return false; }
    __GT_MEMBER void __take_copies() {}
};

template <> struct pipeline<thread_scope_thread> {
    unsigned __head, __tail;

    __GT_MEMBER void producer_acquire() {}
    __GT_MEMBER void producer_commit() { __pipeline_commit(); ++__head; }
    __GT_MEMBER void consumer_wait() { __pipeline_wait_prior(__head - (__tail += __tail < __head)); }
    __GT_MEMBER void consumer_release() {}
    __GT_MEMBER bool quit() { return true; }
    __GT_MEMBER void __take_copies() {}
};
template <unsigned char _Left> __GT void pipeline_consumer_wait_prior(pipeline<thread_scope_thread> &_own)
{
    __pipeline_wait_prior(_Left);
    _own.__tail = _own.__head - _Left;
}
template <thread_scope _Scope> __GT void pipeline_producer_commit(pipeline<thread_scope_thread> &, barrier<_Scope> &_barrier) { _barrier.__take_copies(); }

__GT pipeline<thread_scope_thread> make_pipeline() { return {}; }
// With no producers named, every thread both fills and empties.
template <class _Group, thread_scope _Scope, unsigned char _Stages>
__GT pipeline<_Scope> make_pipeline(const _Group &_group, pipeline_shared_state<_Scope, _Stages> *_state, size_t _producers = 0)
{
    if (!_group.thread_rank())
        for (__stage &_stage : _state->__stages) {
            init(&_stage.__filled, _producers ? _producers : _group.size());
            init(&_stage.__emptied, _group.size() - _producers);
        }
    _group.sync();
    return {_state->__stages, _Stages, 0, 0};
}
template <class _Group, thread_scope _Scope, unsigned char _Stages>
__GT pipeline<_Scope> make_pipeline(const _Group &_group, pipeline_shared_state<_Scope, _Stages> *_state, pipeline_role _role)
{
    if (!_group.thread_rank()) _state->__producers = 0;
    _group.sync();
    atomicAdd(&_state->__producers, _role == pipeline_role::producer);
    _group.sync();
    return make_pipeline(_group, _state, (size_t)_state->__producers);
}

template <class _Group, class _Size, class _Until> __GT void memcpy_async(const _Group &_group, void *_to, const void *_from, _Size _bytes, _Until &_until)
{
    __gt_copy_share(_to, _from, _bytes, _group.thread_rank(), _group.size());
    _until.__take_copies();
}
template <class _Size, class _Until> __GT void memcpy_async(void *_to, const void *_from, _Size _bytes, _Until &_until)
{
    memcpy_async(cooperative_groups::this_thread(), _to, _from, _bytes, _until);
}
}

#include "bulk_copies.h"
