// Cooperative groups, with their reductions, scans and copies.
#pragma once
#include "cuda_pipeline_primitives.h"

namespace cooperative_groups {
__GT unsigned __lane() { return __nvvm_read_ptx_sreg_laneid(); }
__GT unsigned __rank_in_block() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
__GT unsigned __block_threads() { return blockDim.x * blockDim.y * blockDim.z; }

struct thread_block {
    __GT void sync() { __barrier_sync(0); }
    __GT unsigned thread_rank() { return __rank_in_block(); }
    __GT unsigned num_threads() { return __block_threads(); }
    __GT unsigned size() { return __block_threads(); }
    __GT dim3 group_index() { return blockIdx; }
    __GT dim3 thread_index() { return threadIdx; }
    __GT dim3 group_dim() { return blockDim; }
    __GT dim3 dim_threads() { return blockDim; }
};
template <unsigned _Threads = 1024, unsigned = 0> struct block_tile_memory {};
__GT thread_block this_thread_block() { return {}; }
template <class _Memory> __GT thread_block this_thread_block(_Memory &) { return {}; }

struct cluster_group {
    struct arrival_token {};
    __GT arrival_token barrier_arrive() { __cluster_barrier_arrive(); return {}; }
    __GT void barrier_wait(arrival_token && = {}) { __cluster_barrier_wait(); }
    __GT void sync() { barrier_wait(barrier_arrive()); }
    __GT unsigned block_rank() { return __clusterRelativeBlockRank(); }
    __GT unsigned num_blocks() { return __clusterSizeInBlocks(); }
    __GT unsigned thread_rank() { return block_rank() * __block_threads() + __rank_in_block(); }
    __GT unsigned num_threads() { return num_blocks() * __block_threads(); }
    __GT unsigned size() { return num_threads(); }
    __GT dim3 block_index() { return __clusterRelativeBlockIdx(); }
    __GT dim3 dim_blocks() { return __clusterDim(); }
    __GT dim3 dim_threads() { return {dim_blocks().x * blockDim.x, dim_blocks().y * blockDim.y, dim_blocks().z * blockDim.z}; }
    __GT unsigned query_shared_rank(const void *_at) { return __cluster_query_shared_rank(_at); }
    template <class _T> __GT _T *map_shared_rank(_T *_own, int _rank) { return (_T *)__cluster_map_shared_rank((const void *)_own, _rank); }
};
__GT cluster_group this_cluster() { return {}; }

// Arrivals at the grid's barrier. Each sync adds 2^31 in all, so that the top bit tells the phase.
static __device__ unsigned __grid_arrivals;

struct grid_group {
    __GT bool is_valid() { return true; }
    __GT unsigned long long block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + (unsigned long long)gridDim.y * blockIdx.z); }
    __GT unsigned long long num_blocks() { return (unsigned long long)gridDim.x * gridDim.y * gridDim.z; }
    __GT unsigned long long thread_rank() { return block_rank() * __block_threads() + __rank_in_block(); }
    __GT unsigned long long num_threads() { return num_blocks() * __block_threads(); }
    __GT unsigned long long size() { return num_threads(); }
    __GT dim3 block_index() { return blockIdx; }
    __GT dim3 dim_blocks() { return gridDim; }
    __GT dim3 group_dim() { return gridDim; }
    __GT dim3 dim_clusters() { return __clusterGridDimInClusters(); }
    __GT dim3 cluster_index() { return __clusterIdx(); }
    __GT unsigned long long num_clusters() { return num_blocks() / __clusterSizeInBlocks(); }
    __GT unsigned long long cluster_rank() { return cluster_index().x + dim_clusters().x * (cluster_index().y + (unsigned long long)dim_clusters().y * cluster_index().z); }
    __GT void sync()
    {
        __barrier_sync(0);
        if (!__rank_in_block()) {
            __threadfence();
            unsigned _before = atomicAdd(&__grid_arrivals, block_rank() ? 1 : 0x80000000u - (unsigned)num_blocks() + 1);
            while (!((*(volatile unsigned *)&__grid_arrivals ^ _before) >> 31)) {}
            __threadfence();
        }
        __barrier_sync(0);
    }
};
__GT grid_group this_grid() { return {}; }

// Any lanes of one warp. `_Size` is their number where they are an aligned tile, and else 0.
template <unsigned _Size> struct __lanes {
    unsigned __mask, __group_rank, __group_count;

    __GT_MEMBER void sync() const { __syncwarp(__mask); }
    __GT_MEMBER unsigned thread_rank() const { return _Size ? __lane() & (_Size - 1) : __popc(__mask & __nvvm_read_ptx_sreg_lanemask_lt()); }
    __GT_MEMBER unsigned meta_group_rank() const { return __group_rank; }
    __GT_MEMBER unsigned meta_group_size() const { return __group_count; }
    __GT_MEMBER unsigned __count() const { return _Size ? _Size : __popc(__mask); }

    // A rank that the group does not have stands for the caller's own.
    template <class _T> __GT_MEMBER _T __from(_T _value, unsigned _rank) const
    {
        unsigned _source = _rank >= __count() ? __lane() : _Size ? (__lane() & -_Size) + _rank : __fns(__mask, 0, _rank + 1);
        if constexpr (sizeof(_T) == 4 && __is_trivially_copyable(_T)) {
            return __builtin_bit_cast(_T, __shfl_sync(__mask, __builtin_bit_cast(int, _value), _source));
        } else {
            int _words[(sizeof(_T) + 3) / 4] = {};
            __builtin_memcpy(_words, (void *)&_value, sizeof(_T));
            for (int &_word : _words) _word = __shfl_sync(__mask, _word, _source);
            __builtin_memcpy((void *)&_value, _words, sizeof(_T));
            return _value;
        }
    }
    template <class _T> __GT_MEMBER _T shfl(_T _value, unsigned _rank) const { return __from(_value, _rank % __count()); }
    template <class _T> __GT_MEMBER _T shfl_up(_T _value, unsigned _by) const { return __from(_value, thread_rank() - _by); }
    template <class _T> __GT_MEMBER _T shfl_down(_T _value, unsigned _by) const { return __from(_value, thread_rank() + _by); }
    template <class _T> __GT_MEMBER _T shfl_xor(_T _value, unsigned _by) const { return __from(_value, thread_rank() ^ _by); }

    // From a bit for each lane to a bit for each rank.
    __GT_MEMBER unsigned __by_rank(unsigned _bits) const
    {
        if (_Size) return (_bits & __mask) >> (__lane() & -_Size);
        unsigned _ranks = 0;
        for (unsigned _rank = 0; _rank < __count(); ++_rank) _ranks |= (_bits >> __fns(__mask, 0, _rank + 1) & 1) << _rank;
        return _ranks;
    }
    __GT_MEMBER unsigned ballot(int _vote) const { return __by_rank(__ballot_sync(__mask, _vote)); }
    __GT_MEMBER int any(int _vote) const { return __any_sync(__mask, _vote); }
    __GT_MEMBER int all(int _vote) const { return __all_sync(__mask, _vote); }
    template <class _T> __GT_MEMBER unsigned match_any(_T _value) const { return __by_rank(__match_any_sync(__mask, _value)); }
    template <class _T> __GT_MEMBER unsigned match_all(_T _value, int &_all) const { return __by_rank(__match_all_sync(__mask, _value, &_all)); }
};

struct coalesced_group : __lanes<0> {
    __GT_MEMBER unsigned num_threads() const { return __count(); }
    __GT_MEMBER unsigned size() const { return __count(); }
};
__GT coalesced_group coalesced_threads() { return {{__activemask(), 0, 1}}; }

// A tile of several warps has a barrier of its own, and passes values through shared memory.
template <unsigned _Size> struct __warps {
    unsigned __mask, __group_rank, __group_count;

    // No two tiles, of any sizes, have the same middle warp.
    __GT void sync()
    {
        unsigned _barrier = 16 + (__rank_in_block() / _Size * _Size + _Size / 2) / 32;
        asm volatile("barrier.gputool_private.sync %0, %1;" ::"r"(_barrier), "r"(_Size) : "memory");
    }
    __GT unsigned thread_rank() { return __rank_in_block() % _Size; }
    __GT_MEMBER unsigned meta_group_rank() const { return __group_rank; }
    __GT_MEMBER unsigned meta_group_size() const { return __group_count; }
    template <class _T> __GT _T __from(_T _value, unsigned _rank)
    {
        __shared__ __align__(16) char _memory[1024 * sizeof(_T)];
        _T *_own = (_T *)_memory + __rank_in_block();
        *_own = _value;
        sync();
        if (_rank < _Size) _value = (_own - thread_rank())[_rank];
        sync();
        return _value;
    }
    template <class _T> __GT _T shfl(_T _value, unsigned _rank) { return __from(_value, _rank % _Size); }
};

template <unsigned _Size, bool = (_Size > 32)> struct __tile_base { typedef __lanes<_Size> type; };
template <unsigned _Size> struct __tile_base<_Size, true> { typedef __warps<_Size> type; };

template <unsigned _Size, class _Parent = void> struct thread_block_tile : __tile_base<_Size>::type {
    __GT_MEMBER thread_block_tile(unsigned _rank, unsigned _count)
        : __tile_base<_Size>::type{_Size >= 32 ? ~0u : ((1u << _Size % 32) - 1) << (__lane() & -_Size), _rank, _count} {}
    template <class _Other> __GT_MEMBER thread_block_tile(const thread_block_tile<_Size, _Other> &_tile) : __tile_base<_Size>::type(_tile) {}
    __GT constexpr unsigned num_threads() { return _Size; }
    __GT constexpr unsigned size() { return _Size; }
};
template <unsigned _Size, class _Parent> __GT thread_block_tile<_Size, _Parent> tiled_partition(const _Parent &_parent)
{
    return {(unsigned)_parent.thread_rank() / _Size, ((unsigned)_parent.size() + _Size - 1) / _Size};
}
__GT thread_block_tile<1> this_thread() { return {0, 1}; }

// A block, where its mask is 0, or some lanes of a warp.
struct thread_group {
    coalesced_group __own;
    __GT_MEMBER thread_group(const thread_block &) : __own{} {}
    template <unsigned _Size> __GT_MEMBER thread_group(const __lanes<_Size> &_group) : __own{{_group.__mask, 0, 1}} {}
    __GT_MEMBER void sync() const { __own.__mask ? __own.sync() : thread_block::sync(); }
    __GT_MEMBER unsigned thread_rank() const { return __own.__mask ? __own.thread_rank() : __rank_in_block(); }
    __GT_MEMBER unsigned size() const { return __own.__mask ? __own.size() : __block_threads(); }
    __GT_MEMBER unsigned num_threads() const { return size(); }
};

template <unsigned _Size, class _Label> __GT coalesced_group labeled_partition(const __lanes<_Size> &_group, _Label _label)
{
    return {{__match_any_sync(_group.__mask, _label), 0, 1}};
}
template <unsigned _Size> __GT coalesced_group binary_partition(const __lanes<_Size> &_group, bool _side)
{
    return {{labeled_partition(_group, _side).__mask, _side, 2}};
}
__GT coalesced_group tiled_partition(const thread_group &_parent, unsigned _size)
{
    unsigned _rank = _parent.thread_rank() / _size, _among = _parent.__own.__mask ? _parent.__own.__mask : ~0u;
    return {{__match_any_sync(_among, _rank), _rank, (_parent.size() + _size - 1) / _size}};
}

template <class _Group> __GT void sync(const _Group &_group) { _group.sync(); }
template <class _Group> __GT void synchronize(const _Group &_group) { _group.sync(); }
template <class _Group> __GT auto thread_rank(const _Group &_group) { return _group.thread_rank(); }
template <class _Group> __GT auto group_size(const _Group &_group) { return _group.size(); }
template <class _Group, class _Function, class... _All> __GT void invoke_one(const _Group &_group, _Function &&_function, _All &&..._all)
{
    if (!_group.thread_rank()) _function(_all...);
}

#define __GT_FUNCTOR(name, value) template <class _T> struct name { __GT_MEMBER _T operator()(_T _a, _T _b) const { return value; } };
__GT_FUNCTOR(plus, _a + _b) __GT_FUNCTOR(less, _b < _a ? _b : _a) __GT_FUNCTOR(greater, _a < _b ? _b : _a)
__GT_FUNCTOR(bit_and, _a & _b) __GT_FUNCTOR(bit_or, _a | _b) __GT_FUNCTOR(bit_xor, _a ^ _b)

template <class _Group, class _T, class _Operation = plus<_T>> __GT _T inclusive_scan(const _Group &_group, _T _value, _Operation _operation = {})
{
    for (unsigned _step = 1, _rank = _group.thread_rank(); _step < _group.size(); _step *= 2) {
        _T _earlier = _group.__from(_value, _rank - _step);
        if (_rank >= _step) _value = _operation(_earlier, _value);
    }
    return _value;
}
template <class _Group, class _T, class _Operation = plus<_T>> __GT _T exclusive_scan(const _Group &_group, _T _value, _Operation _operation = {})
{
    _T _before = _group.__from(inclusive_scan(_group, _value, _operation), _group.thread_rank() - 1);
    return _group.thread_rank() ? _before : _T{};
}
template <class _Group, class _T, class _Operation> __GT _T reduce(const _Group &_group, _T _value, _Operation _operation)
{
    return _group.__from(inclusive_scan(_group, _value, _operation), _group.size() - 1);
}

template <class _Group, class _Size> __GT void memcpy_async(const _Group &_group, void *_to, const void *_from, _Size _bytes)
{
    __gt_copy_share(_to, _from, _bytes, _group.thread_rank(), _group.size());
    __pipeline_commit();
}
template <class _Group, class _T> __GT void memcpy_async(const _Group &_group, _T *_to, size_t _room, const _T *_from, size_t _count)
{
    memcpy_async(_group, _to, _from, sizeof(_T) * (_room < _count ? _room : _count));
}
template <unsigned _Left, class _Group> __GT void wait_prior(const _Group &_group) { __pipeline_wait_prior(_Left); _group.sync(); }
template <class _Group> __GT void wait(const _Group &_group) { wait_prior<0>(_group); }
}
