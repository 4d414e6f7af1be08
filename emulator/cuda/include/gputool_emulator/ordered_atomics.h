// The `__nv_atomic_` functions, which take a memory order and a scope.
enum { __NV_ATOMIC_RELAXED, __NV_ATOMIC_CONSUME, __NV_ATOMIC_ACQUIRE, __NV_ATOMIC_RELEASE, __NV_ATOMIC_ACQ_REL, __NV_ATOMIC_SEQ_CST };
enum { __NV_THREAD_SCOPE_THREAD, __NV_THREAD_SCOPE_BLOCK, __NV_THREAD_SCOPE_CLUSTER, __NV_THREAD_SCOPE_DEVICE, __NV_THREAD_SCOPE_SYSTEM };

namespace __gt_atomic {
enum Operation { load, store, exchange, swap, add, bits_and, bits_or, bits_xor, least, greatest };
enum Order { relaxed, acquire, release, acq_rel };
enum Scope { cta, gpu, sys };

// An instruction's text, put together at compile time.
struct Text {
    char letters[80] = {};
    size_t length = 0;
    constexpr const char *data() const { return letters; }
    constexpr size_t size() const { return length; }
    constexpr Text operator+(const char *more) const
    {
        Text longer = *this;
        while (*more) longer.letters[longer.length++] = *more++;
        return longer;
    }
};

template <class _T> constexpr Text instruction(Operation operation, Order order, Scope scope)
{
    const char *orders[] = {".relaxed", ".acquire", ".release", ".acq_rel"}, *scopes[] = {".cta", ".gpu", ".sys"};
    const char *names[] = {"", "", ".exch", ".cas", ".add", ".and", ".or", ".xor", ".min", ".max"};
    bool is_arithmetic = operation == add || operation == least || operation == greatest;
    const char *kind = !is_arithmetic ? ".b" : __is_floating_point(_T) ? ".f" : __is_signed(_T) ? ".s" : ".u";
    const char *bits = sizeof(_T) == 8 ? "64" : sizeof(_T) == 4 ? "32" : sizeof(_T) == 2 ? "16" : "8";
    Text modifiers = Text{} + scopes[scope] + names[operation] + kind + bits;
    if (operation == load) return Text{} + "ld" + orders[order & acquire] + modifiers.letters + " %0, [%1];";
    if (operation == store) return Text{} + "st" + orders[order & release] + modifiers.letters + " [%1], %2;";
    return Text{} + "atom" + orders[order] + modifiers.letters + (operation == swap ? " %0, [%1], %2, %3;" : " %0, [%1], %2;");
}

template <Operation operation, Order order, Scope scope, class _T, class Bits> __GT Bits issue(_T *at, Bits a, Bits b)
{
    constexpr Text text = instruction<_T>(operation, order, scope);
    Bits old = 0;
    if constexpr (sizeof(Bits) == 8) asm volatile((text) : "+l"(old) : "l"(at), "l"(a), "l"(b) : "memory");
    else if constexpr (sizeof(Bits) == 4) asm volatile((text) : "+r"(old) : "l"(at), "r"(a), "r"(b) : "memory");
    else asm volatile((text) : "+h"(old) : "l"(at), "h"(a), "h"(b) : "memory");
    return old;
}

// A card with no clusters widens that scope to the device.
template <Operation operation, Order order, class _T, class Bits> __GT Bits in_scope(int scope, _T *at, Bits a, Bits b)
{
    if (scope <= __NV_THREAD_SCOPE_BLOCK) return issue<operation, order, cta>(at, a, b);
    if (scope <= __NV_THREAD_SCOPE_DEVICE) return issue<operation, order, gpu>(at, a, b);
    return issue<operation, order, sys>(at, a, b);
}

#define __GT_FENCE(order)                                                                       \
    if (scope <= __NV_THREAD_SCOPE_BLOCK) asm volatile("fence" order ".cta;" ::: "memory");       \
    else if (scope <= __NV_THREAD_SCOPE_DEVICE) asm volatile("fence" order ".gpu;" ::: "memory"); \
    else asm volatile("fence" order ".sys;" ::: "memory");
__GT void sequential_fence(int scope) { __GT_FENCE(".sc") }
__GT void acq_rel_fence(int scope) { __GT_FENCE(".acq_rel") }

template <int bytes> struct Unsigned;
template <> struct Unsigned<1> { typedef unsigned char exact; typedef unsigned short in_register; };
template <> struct Unsigned<2> { typedef unsigned short exact, in_register; };
template <> struct Unsigned<4> { typedef unsigned exact, in_register; };
template <> struct Unsigned<8> { typedef unsigned long long exact, in_register; };
template <class _T> __GT typename Unsigned<sizeof(_T)>::in_register bits_of(const _T &value)
{
    return __builtin_bit_cast(typename Unsigned<sizeof(_T)>::exact, value);
}

// Returns the value that was in memory.
template <Operation operation, class _T> __GT _T access(int order, int scope, _T *at, _T first = _T(), _T second = _T())
{
    auto a = bits_of(first), b = bits_of(second), old = a;
    if (order == __NV_ATOMIC_SEQ_CST) sequential_fence(scope);
    if (order == __NV_ATOMIC_RELAXED) old = in_scope<operation, relaxed>(scope, at, a, b);
    else if (order <= __NV_ATOMIC_ACQUIRE) old = in_scope<operation, acquire>(scope, at, a, b);
    else if (order == __NV_ATOMIC_RELEASE) old = in_scope<operation, release>(scope, at, a, b);
    else old = in_scope<operation, acq_rel>(scope, at, a, b);
    return __builtin_bit_cast(_T, (typename Unsigned<sizeof(_T)>::exact)old);
}

// One instruction serves success and failure, so it has the order of both.
template <class _T> __GT bool compare_exchange(_T *at, _T *expected, _T desired, int success, int failure, int scope)
{
    bool needs_both = success == __NV_ATOMIC_RELEASE && failure && failure <= __NV_ATOMIC_ACQUIRE;
    int order = needs_both ? __NV_ATOMIC_ACQ_REL : success > failure ? success : failure;
    _T old = access<swap>(order, scope, at, *expected, desired);
    if (bits_of(old) == bits_of(*expected)) return true;
    *expected = old;
    return false;
}
}

// As in CUDA, the order and the scope must be constants.
#define __GT_SCOPED(is_allowed) \
    int scope = __NV_THREAD_SCOPE_SYSTEM) __attribute__((enable_if(order >= 0 && scope >= 0 && (is_allowed), "the order or the scope is not a constant that it takes"))
#define __GT_ORDERED int order, __GT_SCOPED(true)
#define __GT_LOADING int order, __GT_SCOPED(order != __NV_ATOMIC_RELEASE && order != __NV_ATOMIC_ACQ_REL)
#define __GT_STORING int order, __GT_SCOPED(order == __NV_ATOMIC_RELAXED || order == __NV_ATOMIC_RELEASE || order == __NV_ATOMIC_SEQ_CST)
#define __GT_WHERE(...) template <class _T, class = typename __gt_if<(__VA_ARGS__), _T>::type> __GT
#define __GT_VALUE typename __gt_if<true, _T>::type
#define __GT_IS_WORD (__is_integral(_T) && sizeof(_T) >= 4)
#define __GT_IS_SUMMED (__is_floating_point(_T) || (__GT_IS_WORD && (sizeof(_T) == 4 || __is_unsigned(_T))))
#define __GT_FETCHING(name, operation, operand, is_allowed)                                                \
    __GT_WHERE(is_allowed) _T __nv_atomic_fetch_##name(_T *at, __GT_VALUE value, __GT_ORDERED) { return __gt_atomic::access<__gt_atomic::operation>(order, scope, at, operand); } \
    __GT_WHERE(is_allowed) void __nv_atomic_##name(_T *at, __GT_VALUE value, __GT_ORDERED) { __gt_atomic::access<__gt_atomic::operation>(order, scope, at, operand); }
__GT_FETCHING(add, add, value, __GT_IS_SUMMED) __GT_FETCHING(sub, add, -value, __GT_IS_SUMMED)
__GT_FETCHING(and, bits_and, value, __GT_IS_WORD) __GT_FETCHING(or, bits_or, value, __GT_IS_WORD)
__GT_FETCHING(xor, bits_xor, value, __GT_IS_WORD)
__GT_FETCHING(min, least, value, __GT_IS_WORD) __GT_FETCHING(max, greatest, value, __GT_IS_WORD)

__GT_WHERE(__is_integral(_T) && !__is_const(_T)) _T __nv_atomic_load_n(_T *at, __GT_LOADING) { return __gt_atomic::access<__gt_atomic::load>(order, scope, at); }
__GT_WHERE(true) void __nv_atomic_load(_T *at, _T *result, __GT_LOADING) { *result = __gt_atomic::access<__gt_atomic::load>(order, scope, at); }
__GT_WHERE(__is_integral(_T)) void __nv_atomic_store_n(_T *at, __GT_VALUE value, __GT_STORING) { __gt_atomic::access<__gt_atomic::store>(order, scope, at, value); }
__GT_WHERE(true) void __nv_atomic_store(_T *at, _T *value, __GT_STORING) { __gt_atomic::access<__gt_atomic::store>(order, scope, at, *value); }
__GT_WHERE(__GT_IS_WORD) _T __nv_atomic_exchange_n(_T *at, __GT_VALUE value, __GT_ORDERED) { return __gt_atomic::access<__gt_atomic::exchange>(order, scope, at, value); }
__GT_WHERE(sizeof(_T) >= 4) void __nv_atomic_exchange(_T *at, _T *value, _T *result, __GT_ORDERED) { *result = __gt_atomic::access<__gt_atomic::exchange>(order, scope, at, *value); }
__GT_WHERE(__is_integral(_T) && sizeof(_T) >= 2) bool __nv_atomic_compare_exchange_n(_T *at, _T *expected, __GT_VALUE desired, bool, int success, __GT_ORDERED)
{
    return __gt_atomic::compare_exchange(at, expected, desired, success, order, scope);
}
__GT_WHERE(sizeof(_T) >= 2) bool __nv_atomic_compare_exchange(_T *at, _T *expected, _T *desired, bool, int success, __GT_ORDERED)
{
    return __gt_atomic::compare_exchange(at, expected, *desired, success, order, scope);
}
__GT void __nv_atomic_thread_fence(__GT_ORDERED)
{
    if (order == __NV_ATOMIC_SEQ_CST) __gt_atomic::sequential_fence(scope);
    else if (order != __NV_ATOMIC_RELAXED) __gt_atomic::acq_rel_fence(scope);
}
