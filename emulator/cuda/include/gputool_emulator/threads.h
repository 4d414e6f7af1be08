// Built-in variables, barriers, fences, and what the lanes of a warp do together.
#define __GT_AXIS(source, axis)                                              \
    __declspec(property(get = get_##axis)) unsigned axis;                    \
    __GT unsigned get_##axis() { return __nvvm_read_ptx_sreg_##source##_##axis(); }
#define __GT_BUILT_IN(name, source)                                          \
    struct __gt_##name {                                                     \
        __GT_AXIS(source, x) __GT_AXIS(source, y) __GT_AXIS(source, z)       \
        __GT_MEMBER operator dim3() const { return {x, y, z}; }              \
        __GT_MEMBER operator uint3() const { return {x, y, z}; }             \
    };                                                                       \
    static constexpr __device__ __gt_##name name{};
__GT_BUILT_IN(threadIdx, tid)
__GT_BUILT_IN(blockIdx, ctaid)
__GT_BUILT_IN(blockDim, ntid)
__GT_BUILT_IN(gridDim, nctaid)
#ifdef __HIPCC__
static constexpr __device__ int warpSize = 32;
#else
// CUDA's is no constant expression. With the cast this is none either, and clang still folds it.
static const __device__ int warpSize = (long)(char *)32;
#endif

__GT int __syncthreads_count(int vote) { int n; asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; bar.red.popc.u32 %0, 0, p; }" : "=r"(n) : "r"(vote) : "memory"); return n; }
__GT int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
__GT int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
__GT void __barrier_sync(unsigned id) { __nvvm_barrier_sync(id); }
__GT void __barrier_sync_count(unsigned id, unsigned count) { __nvvm_barrier_sync_cnt(id, count); }
__GT void __syncwarp(unsigned mask = 0xffffffff) { __nvvm_bar_warp_sync(mask); }
__GT void __threadfence_block() { __nvvm_membar_cta(); }
__GT void __threadfence() { __nvvm_membar_gl(); }
__GT void __threadfence_system() { __nvvm_membar_sys(); }
__GT void __nanosleep(unsigned) {}
__GT void __prof_trigger(int) {}
__GT __attribute__((noreturn)) void __trap() { __builtin_trap(); }
__GT void __brkpt() { __builtin_trap(); }
__GT long clock() { return __nvvm_read_ptx_sreg_clock(); }
__GT long long clock64() { return __nvvm_read_ptx_sreg_clock64(); }

__GT unsigned __activemask() { return __nvvm_activemask(); }
__GT unsigned __ballot_sync(unsigned mask, int vote) { return __nvvm_vote_ballot_sync(mask, vote); }
__GT int __all_sync(unsigned mask, int vote) { return __nvvm_vote_all_sync(mask, vote); }
__GT int __any_sync(unsigned mask, int vote) { return __nvvm_vote_any_sync(mask, vote); }
__GT int __uni_sync(unsigned mask, int vote) { return __nvvm_vote_uni_sync(mask, vote); }

#define __GT_MATCH(T, Bits, width)                                                               \
    __GT unsigned __match_any_sync(unsigned mask, T value) { return __nvvm_match_any_sync_i##width(mask, __builtin_bit_cast(Bits, value)); } \
    __GT unsigned __match_all_sync(unsigned mask, T value, int *all) { return __nvvm_match_all_sync_i##width##p(mask, __builtin_bit_cast(Bits, value), all); }
__GT_MATCH(int, int, 32) __GT_MATCH(unsigned, int, 32) __GT_MATCH(float, int, 32) __GT_MATCH(double, long, 64)
__GT_MATCH(long, long, 64) __GT_MATCH(unsigned long, long, 64) __GT_MATCH(long long, long, 64) __GT_MATCH(unsigned long long, long, 64)

#define __GT_SHUFFLE_64(name, T, Lane)                                                           \
    __GT T name(unsigned mask, T value, Lane lane, int width = 32)                               \
    {                                                                                            \
        long bits = __builtin_bit_cast(long, value);                                             \
        long low = name(mask, (unsigned)bits, lane, width), high = name(mask, (int)(bits >> 32), lane, width); \
        return __builtin_bit_cast(T, high << 32 | low);                                          \
    }
#define __GT_SHUFFLE(name, mode, Lane, limit)                                                    \
    __GT int name(unsigned mask, int value, Lane lane, int width = 32) { return __nvvm_shfl_sync_##mode##_i32(mask, value, lane, (32 - width) << 8 | limit); } \
    __GT unsigned name(unsigned mask, unsigned value, Lane lane, int width = 32) { return __nvvm_shfl_sync_##mode##_i32(mask, value, lane, (32 - width) << 8 | limit); } \
    __GT float name(unsigned mask, float value, Lane lane, int width = 32) { return __nvvm_shfl_sync_##mode##_f32(mask, value, lane, (32 - width) << 8 | limit); } \
    __GT_SHUFFLE_64(name, long, Lane) __GT_SHUFFLE_64(name, unsigned long, Lane) __GT_SHUFFLE_64(name, double, Lane) \
    __GT_SHUFFLE_64(name, long long, Lane) __GT_SHUFFLE_64(name, unsigned long long, Lane)
__GT_SHUFFLE(__shfl_sync, idx, int, 31)
__GT_SHUFFLE(__shfl_xor_sync, bfly, int, 31)
__GT_SHUFFLE(__shfl_down_sync, down, unsigned, 31)
__GT_SHUFFLE(__shfl_up_sync, up, unsigned, 0)

#define __GT_REDUCE(name, T, operation) \
    __GT T __reduce_##name##_sync(unsigned mask, T value) { return __nvvm_redux_sync_##operation(value, mask); }
__GT_REDUCE(add, int, add) __GT_REDUCE(min, int, min) __GT_REDUCE(max, int, max)
__GT_REDUCE(add, unsigned, add) __GT_REDUCE(min, unsigned, umin) __GT_REDUCE(max, unsigned, umax)
__GT_REDUCE(and, unsigned, and) __GT_REDUCE(or, unsigned, or) __GT_REDUCE(xor, unsigned, xor)
