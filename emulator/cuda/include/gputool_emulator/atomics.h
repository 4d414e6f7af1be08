// Atomic functions, each for the device, for the block and for the system. Each takes only the
// types that CUDA has it for: there is no atomicAdd of a long long.
#define __GT_ATOMIC_IN(name, scope, operation, T, in)                                             \
    __GT T name(T *at, T value)                                                                   \
    {                                                                                             \
        T old;                                                                                    \
        asm volatile("atom" scope operation " %0, [%1], %2;" : "=" in(old) : "l"(at), in(value) : "memory"); \
        return old;                                                                               \
    }
#define __GT_SWAP_IN(name, scope, operation, T, in)                                               \
    __GT T name(T *at, T expected, T value)                                                       \
    {                                                                                             \
        T old;                                                                                    \
        asm volatile("atom" scope operation " %0, [%1], %2, %3;" : "=" in(old) : "l"(at), in(expected), in(value) : "memory"); \
        return old;                                                                               \
    }
#define __GT_SCOPES(DEFINE, name, ...) \
    DEFINE(name, "", __VA_ARGS__) DEFINE(name##_block, ".cta", __VA_ARGS__) DEFINE(name##_system, ".sys", __VA_ARGS__)
#define __GT_ATOMIC(...) __GT_SCOPES(__GT_ATOMIC_IN, __VA_ARGS__)
#define __GT_ORDERS_AND_BITS(T, type, bits, in)                                                   \
    __GT_ATOMIC(atomicMin, ".min" type, T, in) __GT_ATOMIC(atomicMax, ".max" type, T, in)         \
    __GT_ATOMIC(atomicAnd, ".and" bits, T, in) __GT_ATOMIC(atomicOr, ".or" bits, T, in)           \
    __GT_ATOMIC(atomicXor, ".xor" bits, T, in)
#define __GT_WHOLE_ATOMICS(T, type, bits, in)                                                     \
    __GT_ORDERS_AND_BITS(T, type, bits, in) __GT_ATOMIC(atomicExch, ".exch" bits, T, in)          \
    __GT_ATOMIC(atomicAdd, ".add" type, T, in) __GT_SCOPES(__GT_SWAP_IN, atomicCAS, ".cas" bits, T, in)
#define __GT_SUBTRACTIONS(T)                                                                      \
    __GT T atomicSub(T *at, T value) { return atomicAdd(at, -value); }                            \
    __GT T atomicSub_block(T *at, T value) { return atomicAdd_block(at, -value); }                \
    __GT T atomicSub_system(T *at, T value) { return atomicAdd_system(at, -value); }

__GT_WHOLE_ATOMICS(int, ".s32", ".b32", "r") __GT_WHOLE_ATOMICS(unsigned, ".u32", ".b32", "r")
__GT_WHOLE_ATOMICS(unsigned long long, ".u64", ".b64", "l") __GT_ORDERS_AND_BITS(long long, ".s64", ".b64", "l")
__GT_SUBTRACTIONS(int) __GT_SUBTRACTIONS(unsigned)
__GT_ATOMIC(atomicAdd, ".add.f32", float, "f") __GT_ATOMIC(atomicAdd, ".add.f64", double, "d")
__GT_ATOMIC(atomicInc, ".inc.u32", unsigned, "r") __GT_ATOMIC(atomicDec, ".dec.u32", unsigned, "r")
__GT_ATOMIC(atomicExch, ".exch.b32", float, "f") __GT_SWAP_IN(atomicCAS, "", ".cas.b16", unsigned short, "h")
