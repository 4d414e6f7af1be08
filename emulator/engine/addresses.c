// Finds what an address points to.
#include "engine.h"

INLINE u64 window_of(u64 address)
{
    return address >> WINDOW_BITS;
}

// The last that starts at or before an address, if there is one.
static const HostRange *host_range_at(const LaunchState *launch, u64 address)
{
    u32 low = 0, high = launch->host_range_count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (launch->host_ranges[middle].floor <= address) low = middle + 1;
        else high = middle;
    }
    return low ? &launch->host_ranges[low - 1] : nullptr;
}

INLINE u32 rank_in(u64 address)
{
    return (u32)address >> RANK_BIT;
}

INLINE u64 with_rank(u64 address, u32 rank)
{
    return (address & ~((u64)0xff << RANK_BIT)) | (u64)rank << RANK_BIT;
}

// The block whose shared memory a flat address is in. Null if its cluster has no such rank.
INLINE Block *owner_of(Warp *warp, u64 address)
{
    if (!warp->launch->has_ranks) return warp->block;
    u32 rank = rank_in(address);
    return rank < warp->launch->cluster_size ? warp->block->leader->members[rank] : nullptr;
}

// The one that a flat address is in, or else the one that it is nearest to.
static Region *variable_at(Warp *warp, u64 address)
{
    Block *owner = owner_of(warp, address);
    Region *nearest = nullptr;
    u64 offset = address & low_bits(RANK_BIT), least = ~(u64)0;
    for (u32 i = 0; owner && i < warp->launch->shared_count; ++i) {
        Region *region = &owner->shared[i];
        u64 within = offset - region->address;
        if (within < region->size) return region;
        u64 distance = MIN(within - region->size, -within);
        if (distance < least) least = distance, nearest = region;
    }
    return nearest;
}

// Sets the region of an access, and its offset there, from its address.
INLINE void locate(Warp *warp, Access *access)
{
    const LaunchState *launch = warp->launch;
    u64 window = window_of(access->address), within = access->address & low_bits(WINDOW_BITS);
    if (window - launch->first_window < launch->allocation_count) {
        access->region = &launch->allocations[window - launch->first_window];
        access->offset = within - ((u64)1 << (WINDOW_BITS - 1)) - access->region->start;
        return;
    }
    u64 variable = (within >> VARIABLE_BITS) - 1;
    access->offset = (within & low_bits(VARIABLE_BITS)) - (1 << (VARIABLE_BITS - 1));
    access->region = nullptr;
    if (window != SHARED_WINDOW && window != LOCAL_WINDOW) {
        const HostRange *range = host_range_at(launch, access->address);
        if (!range) return;
        access->region = &launch->allocations[range->allocation];
        access->offset = access->address - range->start;
        return;
    }
    if (access->space == GLOBAL) return;
    if (window == SHARED_WINDOW && !LIKELY(!launch->has_flat_addresses)) {
        access->region = within >> 32 ? nullptr : variable_at(warp, within);
        if (access->region)
            access->offset = (within & low_bits(RANK_BIT)) - access->region->address;
    } else if (window == SHARED_WINDOW && variable < launch->shared_count) {
        access->region = &warp->block->shared[variable];
    }
    if (window == LOCAL_WINDOW && variable < launch->local_count)
        access->region = (Region *)&launch->locals[variable];
}

INLINE bool is_inside(Access access, u32 size)
{
    const Region *region = access.region;
    return region && access.offset < region->size && size <= region->size - access.offset;
}

// The granule of shadow memory that covers byte `at` of an access.
INLINE u64 granule_of(Access access, u32 at)
{
    return (access.offset + at) >> access.region->granule_bits;
}

// A thread's local memory is slots like its registers, so that most accesses to it are moves.
// Each granule has a slot of its own, and so its own poison.
INLINE Slot local_slot(Access access, u32 at)
{
    return FRAME + access.region->start / 4 + granule_of(access, at);
}

INLINE u8 *local_byte(Warp *warp, Access access, u32 at)
{
    u32 within = (access.offset + at) & low_bits(access.region->granule_bits);
    return (u8 *)&warp->value[local_slot(access, at)][access.lane] + within;
}
