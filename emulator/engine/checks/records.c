// Remembers the accesses to each granule: its last write, and its groups of unordered sharers.
//
// A group keeps its latest member, and the one farthest from that. Where only whole warps and
// whole blocks are ever ordered, what comes after those two comes after all. Other kernels keep
// the rest too, in a list.
//
// Threads of the host share records without a lock: two that meet in the same instant may miss a
// race, but never invent one.
#include "engine.h"

// How far another thread is from this one. The farther, the less likely the two are to be ordered.
enum Distance { SYNCHRONISED, SAME_WARP, SAME_BLOCK, OTHER_BLOCK };

// It lies in the plane SPILLED, in place of a record.
typedef struct {
    u32 stamp, first;
} SpillList;

INLINE Record fetch_record(Warp *warp, const Record *from)
{
    u64 bits = __atomic_load_n((const u64 *)from, __ATOMIC_ACQUIRE);
    bool is_current = is_of_this_launch(warp->launch, __builtin_bit_cast(Record, bits).stamp);
    return __builtin_bit_cast(Record, is_current ? bits : 0);
}

INLINE void put_record(Record *to, Record record)
{
    __atomic_store_n((u64 *)to, __builtin_bit_cast(u64, record), __ATOMIC_RELEASE);
}

INLINE Record *place_in(const Region *region, enum Group group, enum Plane plane, u64 granule)
{
    return &region->groups[group][plane * region->granules + granule];
}

// Its stamp is zero if the group has none.
INLINE Record member_of(Warp *warp, const Region *region, enum Group group, enum Plane plane,
                        u64 granule)
{
    if (!region->is_used[group]) return (Record){};
    return fetch_record(warp, place_in(region, group, plane, granule));
}

INLINE enum Distance distance(Warp *warp, Access access, Record record)
{
    if (is_synchronised(warp, access, record)) return SYNCHRONISED;
    if (!is_of_this_block(warp, access.region, record)) return OTHER_BLOCK;
    return record.thread / 32 == warp->index ? SAME_WARP : SAME_BLOCK;
}

// ---- Lists. Where blocks cannot be ordered, each keeps its own, and only until its next barrier.
INLINE SpillPool *pool_for(Warp *warp, const Region *region)
{
    bool spans_blocks =
        region->role == IN_SHARED ? warp->launch->has_ranks : warp->launch->has_signals;
    return spans_blocks ? &warp->host->ordering->spills : &warp->block->spills;
}

static u32 first_spill(Warp *warp, const Region *region, enum Group group, u64 granule)
{
    Record entry = member_of(warp, region, group, SPILLED, granule);
    if (!is_current(warp, region, entry)) return 0;
    if (pool_for(warp, region) == &warp->block->spills) {
        bool is_recent = entry.stamp >= warp->block->last_barrier;
        if (!is_recent || !is_of_this_block(warp, region, entry)) return 0;
    }
    return __builtin_bit_cast(SpillList, entry).first;
}

INLINE Record record_in(Spill spill, u32 lane)
{
    spill.record.thread |= lane;
    return spill.record;
}

RARE void spill(Warp *warp, Access access, enum Group group, u64 granule, Record record)
{
    SpillPool *pool = pool_for(warp, access.region);
    if (pool == &warp->block->spills && !is_of_this_block(warp, access.region, record)) return;
    u32 first = first_spill(warp, access.region, group, granule);
    Lanes lane = 1u << record.thread % 32;
    record.thread &= ~31u;
    // After asynchronous work, many granules may have one list.
    bool is_its_own = first && !is_watched_closely(warp->launch, access.region);
    if (is_its_own && is_same_record(pool->spills[first].record, record)) {
        pool->spills[first].lanes |= lane;
        if (warp->block->settled_spills == first) warp->block->settled_spills = 0;
        return;
    }
    u32 index = add_entry((void **)&pool->spills, &pool->count, &pool->room, sizeof(Spill));
    if (!index) {
        fault(warp, access.instruction, access.lane, EXHAUSTED, 0);
        return;
    }
    pool->spills[index] = (Spill){record, lane, first};
    SpillList list = {warp->block->now, index};
    put_record(place_in(access.region, group, SPILLED, granule), __builtin_bit_cast(Record, list));
}

// ---- Groups
// An atomic of narrow scope conflicts with more than one of wide scope.
INLINE u32 worth_keeping(enum Distance away, Record record)
{
    return 2 * away + record.is_block_scoped;
}

INLINE void join_group(Warp *warp, Access access, enum Group group, u64 granule, Record record)
{
    Region *region = access.region;
    if (!region->is_used[group]) region->is_used[group] = true;
    Record latest = member_of(warp, region, group, LATEST, granule);
    put_record(place_in(region, group, LATEST, granule), record);
    enum Distance away = distance(warp, access, latest);
    if (away == SYNCHRONISED && !latest.is_block_scoped) return;

    Record farthest = member_of(warp, region, group, FARTHEST, granule), dropped = latest;
    enum Distance farthest_away = distance(warp, access, farthest);
    if (worth_keeping(away, latest) >= worth_keeping(farthest_away, farthest)) {
        put_record(place_in(region, group, FARTHEST, granule), latest);
        dropped = farthest;
        away = farthest_away;
    }
    if (warp->launch->orders_partly && away != SYNCHRONISED)
        spill(warp, copy_of(access), group, granule, dropped);
}

// For an access that comes after all of them.
RARE void clear_group(Warp *warp, Region *region, enum Group group, u64 granule)
{
    for (enum Plane plane = LATEST; plane < PLANES; ++plane)
        if (member_of(warp, region, group, plane, granule).stamp)
            put_record(place_in(region, group, plane, granule), (Record){});
}

// Whether a strong read of the granule comes before this access.
RARE bool follows_a_poll(Warp *warp, Access access, u64 granule)
{
    for (enum Plane plane = LATEST; plane <= FARTHEST; ++plane) {
        Record poll = member_of(warp, access.region, POLLERS, plane, granule);
        if (poll.stamp && is_ordered(warp, access, poll)) return true;
    }
    const Spill *spills = pool_for(warp, access.region)->spills;
    for (u32 i = first_spill(warp, access.region, POLLERS, granule); i; i = spills[i].next)
        FOR_LANES(lane, spills[i].lanes)
            if (is_ordered(warp, access, record_in(spills[i], lane))) return true;
    return false;
}
