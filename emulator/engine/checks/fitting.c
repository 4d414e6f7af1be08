// Has an allocation's shadow memory made at its first use, and split once a narrow access needs it.
// Shadow memory moves when it is split, so the host's other threads first stand aside.
#include "engine.h"

#ifdef _WIN32
#define YIELD()
#else
int sched_yield(void);
#define YIELD() sched_yield()
#endif

// `extent` has the bits of both the size and the offset of an access.
INLINE u32 granule_bits_for(const LaunchState *launch, u32 extent)
{
    return MAX((u32)__builtin_ctz(extent), launch->global_granule_bits);
}

INLINE bool is_shadow_fit(const LaunchState *launch, const Region *region, u32 extent)
{
    if (!region->is_watched) return true;
    return region->groups[launch->groups - 1] &&
           region->granule_bits <= granule_bits_for(launch, extent);
}

INLINE bool is_refitting(const LaunchState *launch)
{
    return __atomic_load_n(&launch->is_refitting, __ATOMIC_SEQ_CST);
}

static void stop_using_shadow(LaunchState *launch)
{
    __atomic_fetch_sub(&launch->shadow_users, 1, __ATOMIC_SEQ_CST);
}

static void start_using_shadow(LaunchState *launch)
{
    for (;;) {
        __atomic_fetch_add(&launch->shadow_users, 1, __ATOMIC_SEQ_CST);
        if (!is_refitting(launch)) return;
        stop_using_shadow(launch);
        while (is_refitting(launch)) YIELD();
    }
}

INLINE void let_shadow_be_fitted(LaunchState *launch)
{
    if (LIKELY(!is_refitting(launch))) return;
    stop_using_shadow(launch);
    start_using_shadow(launch);
}

// Returns CLEAN, or the finding for which the access must be dropped.
RARE u32 fit_shadow(Warp *warp, Access access)
{
    LaunchState *launch = warp->launch;
    stop_using_shadow(launch);
    while (__atomic_exchange_n(&launch->is_refitting, true, __ATOMIC_SEQ_CST)) YIELD();
    while (__atomic_load_n(&launch->shadow_users, __ATOMIC_SEQ_CST)) YIELD();
    u32 granule_bits = granule_bits_for(launch, access.size | access.offset);
    bool is_fit =
        launch->fit_shadow(access.region - launch->allocations, granule_bits, launch->groups);
    __atomic_store_n(&launch->is_refitting, false, __ATOMIC_SEQ_CST);
    start_using_shadow(launch);
    return is_fit ? CLEAN : fault(warp, access.instruction, access.lane, EXHAUSTED, 0);
}
