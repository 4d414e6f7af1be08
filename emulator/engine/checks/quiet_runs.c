// The race check of neighbouring granules at once, where barriers and program order plainly put
// all earlier accesses first. It finds nothing: whatever is in doubt is left to races.c.
#include "engine.h"

// What is quick to ask of a record. It orders no more than `is_synchronised` does.
typedef struct {
    u32 launch_start, last_barrier, warp_sync;
    // So many stamps after the first are known to be this block's.
    u32 first_own, more_own;
} Horizon;

// The granules of some lanes that follow each other, and the same access by each of those lanes.
typedef struct {
    Region *region;
    u32 first, count;
    // Each lane has 2 to the power of this.
    u32 lane_bits;
    // That of the first lane.
    Record record;
} Run;

INLINE Horizon horizon_of(Warp *warp, const Region *region)
{
    const Block *block = warp->block;
    u32 first_own = region->role == IN_SHARED ? 0 : block->now >> PAGE_BITS << PAGE_BITS;
    return (Horizon){
        .launch_start = warp->launch->first_page << PAGE_BITS,
        .last_barrier = block->last_barrier,
        .warp_sync = warp->synced,
        .first_own = first_own,
        .more_own = block->now - first_own,
    };
}

// Records are handled as their bits here, and with no branch, so that the loops use vectors.
INLINE u64 bits_of_record(Record record)
{
    return __builtin_bit_cast(u64, record);
}

INLINE u64 record_for(Run run, u32 granule)
{
    u64 lane = granule >> run.lane_bits;
    return bits_of_record(run.record) + lane * bits_of_record((Record){.thread = 1});
}

INLINE bool comes_before(u64 earlier, u64 now, Horizon horizon)
{
    u32 stamp = earlier;
    u64 thread_bits = bits_of_record((Record){.thread = 1023});
    u64 warp_bits = bits_of_record((Record){.thread = 1023 & ~31});
    bool is_own = stamp - horizon.first_own <= horizon.more_own;
    bool is_same_thread = !((earlier ^ now) & thread_bits);
    bool is_same_warp = !((earlier ^ now) & warp_bits);
    bool is_synced = (stamp < horizon.last_barrier) | (is_same_warp & (stamp < horizon.warp_sync));
    return (stamp < horizon.launch_start) | (is_own & (is_synced | is_same_thread));
}

INLINE bool all_come_before(const Record *plane, Run run, Horizon horizon)
{
    const u64 *records = (const u64 *)plane + run.first;
    u64 later = 0;
    for (u32 i = 0; i < run.count; ++i)
        later |= !comes_before(records[i], record_for(run, i), horizon);
    return !later;
}

INLINE void put_records(Record *plane, Run run)
{
    u64 *records = (u64 *)plane + run.first;
    for (u32 i = 0; i < run.count; ++i) records[i] = record_for(run, i);
}

INLINE Record plain_record(Warp *warp, const Request *request, u32 lane)
{
    return (Record){
        .stamp = warp->block->now,
        .thread = warp->index * 32 + lane,
        .line = request->instruction->line,
        .action = request->action,
        .is_fenced = (request->instruction->flags & IS_COPY) != 0,
    };
}

// Of `lanes` lanes, from the one that `record` names. No access is narrower than a granule.
INLINE Run run_of(const Request *request, Record record, u32 lanes)
{
    u32 granule_bits = request->region->granule_bits;
    u32 lane_bits = __builtin_ctz(request->size) - granule_bits;
    u32 first = request->offsets[record.thread % 32] >> granule_bits;
    return (Run){request->region, first, lanes << lane_bits, lane_bits, record};
}

INLINE bool is_one_run(const Request *request)
{
    return request->is_contiguous && request->size >> request->region->granule_bits;
}

INLINE bool has_strong_sharers(const Region *region)
{
    return region->is_used[POLLERS] || region->is_used[UPDATERS];
}

// ---- Reads
INLINE bool follows_its_writes(Warp *warp, const Request *request)
{
    const Region *region = request->region;
    Horizon horizon = horizon_of(warp, region);
    if (is_one_run(request)) {
        Record record = plain_record(warp, request, first_lane(request->lanes));
        Run run = run_of(request, record, __builtin_popcount(request->lanes));
        return all_come_before(region->written, run, horizon);
    }
    u32 granules = MAX(request->size >> region->granule_bits, 1);
    bool follows = true;
    FOR_LANES(lane, request->lanes) {
        const Record *records = region->written + (request->offsets[lane] >> region->granule_bits);
        u64 now = bits_of_record(plain_record(warp, request, lane));
        for (u32 i = 0; i < granules; ++i)
            follows &= comes_before(bits_of_record(records[i]), now, horizon);
    }
    return follows;
}

// False if an earlier reader must be kept, and then it does nothing.
INLINE bool join_readers_quietly(Warp *warp, const Request *request, Record record)
{
    if (!is_one_run(request)) return false;
    Region *region = request->region;
    Run run = run_of(request, record, __builtin_popcount(request->lanes));
    Record *latest = place_in(region, READERS, LATEST, 0);
    if (!region->is_used[READERS]) region->is_used[READERS] = true;
    if (!all_come_before(latest, run, horizon_of(warp, region))) return false;
    put_records(latest, run);
    return true;
}

// ---- Writes
INLINE bool follows_all_accesses(Run run, Horizon horizon)
{
    const Region *region = run.region;
    if (!all_come_before(region->written, run, horizon)) return false;
    if (!region->is_used[READERS]) return true;
    return all_come_before(place_in(region, READERS, LATEST, 0), run, horizon) &&
           all_come_before(place_in(region, READERS, FARTHEST, 0), run, horizon);
}

#define KEEPS_A_VALUE(type)             \
    for (u32 i = 0; i < run.count; ++i) \
    keeps |= (origins[i] == CLEAN) & (((const type *)old)[i] == ((const type *)new)[i])

// Whether the write leaves some granule as it was.
INLINE bool keeps_a_value(Run run, const u8 *new)
{
    const Region *region = run.region;
    const u8 *origins = region->origins + run.first;
    const u8 *old = region->bytes + ((u64)run.first << region->granule_bits);
    u8 keeps = 0;
    if (region->granule_bits == 2) KEEPS_A_VALUE(Unaligned32);
    else if (region->granule_bits == 1) KEEPS_A_VALUE(Unaligned16);
    else KEEPS_A_VALUE(u8);
    return keeps;
}

// Each granule that keeps its value counts as read, as in `watch_same_value`. Before the bytes
// are in, so only for a launch on one thread of the host, or for shared memory. True if any
// changes.
static bool record_mixed_write(Run run, const u8 *new)
{
    bool changes_any = false;
    Region *region = run.region;
    u64 *written = (u64 *)region->written + run.first;
    u64 *latest = (u64 *)place_in(region, READERS, LATEST, run.first);
    u64 same_value = bits_of_record((Record){.manner = SAME_VALUE});
    region->is_used[READERS] = true;
    for (u32 i = 0; i < run.count; ++i) {
        Run granule = {.region = region, .first = run.first + i, .count = 1};
        bool keeps = keeps_a_value(granule, new + (i << region->granule_bits));
        if (keeps) latest[i] = record_for(run, i) | same_value;
        else written[i] = record_for(run, i);
        changes_any |= !keeps;
    }
    return changes_any;
}
