// Watches the accesses of bulk copies, wgmma and tcgen05.mma. Their bytes move at once. Their
// records say that they may have done so at any time until someone has waited for them.
#include "engine.h"

// ---- Channels
static Record channel_record(Warp *warp, const Instruction *instruction, u32 channel)
{
    return (Record){
        .stamp = tick(warp->block),
        .thread = channel,
        .line = instruction->line,
        .manner = IN_CHANNEL,
    };
}

// A thread's bulk groups are a channel of its own.
static Record bulk_group_record(Warp *warp, const Instruction *instruction, u32 lane)
{
    Record record = channel_record(warp, instruction, 32 * warp->index + lane);
    record.manner = IN_BULK_GROUP;
    warp->bulk_lanes |= 1u << lane;
    return warp->last_bulk_read = record;
}

static u32 channel_for(Warp *warp, const Instruction *instruction, const Mbarrier *barrier)
{
    Block *block = warp->block;
    u32 index = 0;
    while (index < block->channel_count && block->channels[index] != barrier->place) ++index;
    if (index == BARRIER_CHANNELS) fault(warp, instruction, index = 0, EXHAUSTED, 0);
    else if (index == block->channel_count)
        block->channels[block->channel_count++] = barrier->place;
    return FIRST_BARRIER_CHANNEL + index;
}

// The clock that knows of this work, and of all before it in its channel.
static Clock completion_of(Warp *warp, Record record)
{
    u64 key = key_of(block_of(warp->launch, record.stamp), entry_of_work(record));
    return advanced(warp->host->ordering, 0, key, record.stamp + 1);
}

static void acquire(Warp *warp, Lanes lanes, Clock clock)
{
    FOR_LANES(lane, lanes)
        warp->views[lane].acquired =
            joined(warp->host->ordering, warp->views[lane].acquired, clock);
}

// All that comes before this instruction of these lanes.
static Clock release_of(Warp *warp, Lanes lanes)
{
    Clock clock = progress_of(warp, lanes), previous = 0;
    FOR_LANES(lane, lanes) {
        if (warp->views[lane].acquired == previous) continue;
        clock = joined(warp->host->ordering, clock, previous = warp->views[lane].acquired);
    }
    return clock;
}

// ---- Proxy fences. A clock has further branches, with the plain writes that such fences have
// passed on.
static void order_by_proxy_fence(Warp *warp, Lanes lanes, enum Space space)
{
    Ordering *ordering = warp->host->ordering;
    if (!warp->launch->has_asynchronous_work) return;
    Clock progress = progress_of(warp, lanes), before = 0, after = 0;
    FOR_LANES(lane, lanes) {
        Clock *acquired = &warp->views[lane].acquired;
        if (!after || *acquired != before) {
            Clock known = joined(ordering, before = *acquired, progress);
            if (!known) return;
            Clock writes = ordering->nodes[known].branch[0];
            ClockNode fenced = {.branch[PROXIED_GLOBAL] = space == SHARED ? 0 : writes,
                                .branch[PROXIED_SHARED] = space == GLOBAL ? 0 : writes};
            after = joined(ordering, before, new_clock(ordering, fenced));
        }
        *acquired = after;
    }
}

INLINE bool is_of_a_copy(Record write)
{
    return write.manner == PLAIN && write.is_fenced;
}

static void report_fragile(Warp *warp, Access access, u64 granule, Record write, enum Cause cause)
{
    Finding found = finding_on(warp, FRAGILE_WORK, access, granule, write);
    found.cause = cause;
    report(warp, access.lane, found);
}

static void check_proxy_fence(Warp *warp, Access access, u64 granule, Record write)
{
    const Ordering *ordering = warp->host->ordering;
    Clock acquired = warp->views[access.lane].acquired;
    u64 branch = access.region->role == IN_SHARED ? PROXIED_SHARED : PROXIED_GLOBAL;
    if (is_in_clock(warp, acquired, write, branch << BRANCH_BITS * ordering->top_level)) return;
    // CUTLASS's own kernels go from cp.async to wgmma with no fence.
    if (is_of_a_copy(write)) return report_fragile(warp, access, granule, write, NO_PROXY_FENCE);
    Finding found = finding_on(warp, MISSING_FENCE, access, granule, write);
    found.cause = NO_PROXY_FENCE;
    found.is_harmful = true;
    report(warp, access.lane, found);
}

// ---- Accesses
typedef struct {
    Record written, readers[PLANES];
} History;

// One piece of work's way over memory. Neighbours mostly have one history, which is judged once.
typedef struct {
    Record record;
    // The warps that must each come after what it conflicts with.
    Warp *warps;
    u32 warp_count;
    const Region *region;
    enum Action action;
    History before, after;
} Sweep;

INLINE History history_of(const Region *region, u64 granule)
{
    History history = {.written = region->written[granule]};
    for (enum Plane plane = LATEST; plane < PLANES; ++plane)
        history.readers[plane] = *place_in(region, READERS, plane, granule);
    return history;
}

static bool is_of_same_channel(Warp *warp, Record earlier, Record now)
{
    if (!earlier.stamp || earlier.manner != now.manner || earlier.thread != now.thread)
        return false;
    return block_of(warp->launch, earlier.stamp) == warp->block->id;
}

// A card's wgmma waits for its four warps, though the PTX ISA does not say so. CuTe's tutorial
// relies on that for its cp.async.
static bool is_copy_of_own_warpgroup(Warp *warp, Access access, Record write)
{
    if (access.instruction->flow != IN_WARPGROUP || !is_of_a_copy(write)) return false;
    return is_of_this_block(warp, access.region, write) && write.thread / 128 == warp->index / 4;
}

static void check_history(Warp *warp, Access access, u64 granule, Record now)
{
    // The products of tcgen05 follow each other, and tensor memory has no proxies.
    bool is_tensor_memory = access.region->address == TENSOR_MEMORY_ADDRESS;
    Record write = fetch_record(warp, &access.region->written[granule]);
    if (!is_ordered(warp, access, write)) {
        if (is_copy_of_own_warpgroup(warp, access, write))
            report_fragile(warp, access, granule, write, NO_BARRIER_IN_WARPGROUP);
        else if (!is_tensor_memory || !is_of_same_channel(warp, write, now))
            report_conflict(warp, access, granule, write);
    } else if (access.action == READS && is_current(warp, access.region, write)) {
        if (!is_asynchronous(write) && !is_tensor_memory)
            check_proxy_fence(warp, access, granule, write);
    }
    check_group(warp, access, UPDATERS, granule);
    if (access.action == READS) return;
    Record reader = member_of(warp, access.region, READERS, LATEST, granule);
    if (!is_tensor_memory || !is_of_same_channel(warp, reader, now))
        check_group(warp, access, READERS, granule);
    check_group(warp, access, POLLERS, granule);
}

// It takes the place of its channel's earlier read, as it cannot end before that one.
static void join_readers(Warp *warp, Access access, u64 granule, Record now)
{
    Region *region = access.region;
    region->is_used[READERS] = true;
    Record latest = member_of(warp, region, READERS, LATEST, granule);
    if (!is_of_same_channel(warp, latest, now)) {
        if (!is_of_same_channel(warp, member_of(warp, region, READERS, FARTHEST, granule), now))
            return join_group(warp, access, READERS, granule, now);
        put_record(place_in(region, READERS, FARTHEST, granule), latest);
    }
    put_record(place_in(region, READERS, LATEST, granule), now);
}

RARE void judge_granule(Warp *warp, Sweep *sweep, Access access, u64 granule)
{
    Region *region = access.region;
    Record now = sweep->record;
    now.action = sweep->action = access.action;
    sweep->before = history_of(region, granule);
    for (u32 i = 0; i < sweep->warp_count; ++i)
        check_history(&sweep->warps[i], access, granule, now);
    if (access.action == READS) {
        join_readers(warp, access, granule, now);
    } else {
        put_record(&region->written[granule], now);
        for (enum Group group = READERS; group < GROUPS; ++group)
            clear_group(warp, region, group, granule);
    }
    sweep->after = history_of(region, granule);
    sweep->region = has_strong_sharers(region) ? nullptr : region;
    region->watched_closely_in = warp->launch->first_page + 1;
}

// Does for `count` granules what was last done for one. False unless all have that one's history.
INLINE bool repeat_judgement(const Sweep *sweep, Region *region, u64 first, u32 count)
{
    u64 *written = (u64 *)region->written + first, differences = 0;
    for (u32 i = 0; i < count; ++i)
        differences |= written[i] ^ bits_of_record(sweep->before.written);
    for (enum Plane plane = LATEST; plane < PLANES; ++plane) {
        const u64 *readers = (const u64 *)place_in(region, READERS, plane, first);
        for (u32 i = 0; i < count; ++i)
            differences |= readers[i] ^ bits_of_record(sweep->before.readers[plane]);
    }
    if (differences) return false;
    if (sweep->action != READS)
        for (u32 i = 0; i < count; ++i) written[i] = bits_of_record(sweep->after.written);
    for (enum Plane plane = LATEST; plane < PLANES; ++plane) {
        u64 *readers = (u64 *)place_in(region, READERS, plane, first),
            after = bits_of_record(sweep->after.readers[plane]);
        if (after != bits_of_record(sweep->before.readers[plane]))
            for (u32 i = 0; i < count; ++i) readers[i] = after;
    }
    return true;
}

INLINE void watch_asynchronously(Warp *warp, Sweep *sweep, Access access)
{
    Region *region = access.region;
    if (sweep->action != access.action) sweep->region = nullptr;
    u64 granule = granule_of(access, 0), end = granule_of(access, access.size - 1) + 1;
    while (granule < end) {
        bool is_known = sweep->region == region;
        if (LIKELY(is_known && end - granule >= 4 && repeat_judgement(sweep, region, granule, 4))) {
            granule += 4;
            continue;
        }
        if (!is_known || !repeat_judgement(sweep, region, granule, 1))
            judge_granule(warp, sweep, copy_of(access), granule);
        ++granule;
    }
}
