// Pinned and managed memory, which the host writes unseen.
#include "engine.h"

// So that the host can be kept from it until it has waited for the launch.
INLINE void note_touch(LaunchState *launch, Region *region, enum Action action)
{
    u8 bit = 1 << action;
    if (LIKELY(region->actions & bit)) return;
    if (__atomic_fetch_or(&region->actions, bit, __ATOMIC_RELAXED)) return;
    u32 place = __atomic_fetch_add(&launch->touched_count, 1, __ATOMIC_RELAXED);
    launch->touched[place] = region - launch->allocations;
}

// One word could have that value by chance, so a neighbour must have it too. Memory that starts
// unwritten has such words before and after it.
INLINE bool is_as_allocated(const Region *region, u64 offset)
{
    const u32 *word = (const u32 *)region->bytes + offset / 4;
    return *word == UNWRITTEN_WORD && (word[-1] == UNWRITTEN_WORD || word[1] == UNWRITTEN_WORD);
}

INLINE void notice_host_writes(const Region *region, u64 offset, u32 size)
{
    u32 bits = region->granule_bits;
    for (u64 granule = offset >> bits; granule <= (offset + size - 1) >> bits; ++granule) {
        if (region->origins[granule] != CLEAN && !is_as_allocated(region, granule << bits))
            region->origins[granule] = CLEAN;
    }
}

static void on_request_to_host_memory(Warp *warp, const Request *request)
{
    Region *region = request->region;
    note_touch(warp->launch, region, request->action);
    if (request->is_contiguous)
        notice_host_writes(region, request->start, request->end - request->start);
    else
        FOR_LANES(lane, request->lanes)
            notice_host_writes(region, request->offsets[lane], request->size);
}

static void on_access_to_host_memory(Warp *warp, Access access)
{
    note_touch(warp->launch, access.region, access.action);
    notice_host_writes(access.region, access.offset, access.size);
}
