// Happens-before, as the PTX ISA has it: whether an earlier access is known to come before what a
// thread does now. Barriers are followed by times in each warp, and fences by vector clocks.
#include "engine.h"

// ---- Time
static u32 new_page(Block *block)
{
    LaunchState *launch = block->host->launch;
    u32 page = __atomic_fetch_add(&launch->pages_used, 1, __ATOMIC_RELAXED);
    if (page >= launch->pages) {
        fault(block->warps, launch->instructions, 0, EXHAUSTED, 0);
        return block->now;
    }
    launch->owners[page] = block->id;
    block->now = (launch->first_page + page) << PAGE_BITS;
    return block->now;
}

static u32 tick(Block *block)
{
    bool is_page_full = (block->now + 1) % (1 << PAGE_BITS) == 0;
    return is_page_full ? new_page(block) : ++block->now;
}

// An earlier launch comes before all of this one.
INLINE bool is_of_this_launch(const LaunchState *launch, u32 stamp)
{
    return stamp >> PAGE_BITS >= launch->first_page;
}

INLINE u32 block_of(const LaunchState *launch, u32 stamp)
{
    return launch->owners[(stamp >> PAGE_BITS) - launch->first_page];
}

// ---- Questions
// Shared memory still has the records of the block that last used its place on the host.
INLINE bool is_current(Warp *warp, const Region *region, Record record)
{
    return record.stamp >= (region->role == IN_SHARED ? warp->block->leader->first_stamp : 1);
}

INLINE bool is_of_this_block(Warp *warp, const Region *region, Record record)
{
    if (region->role == IN_SHARED &&
        (LIKELY(!warp->launch->has_ranks) || !is_current(warp, region, record)))
        return true;
    return block_of(warp->launch, record.stamp) == warp->block->id;
}

INLINE bool is_asynchronous(Record record)
{
    return record.manner == IN_CHANNEL || record.manner == IN_BULK_GROUP;
}

INLINE u32 entry_of_work(Record record)
{
    if (record.manner == IN_CHANNEL) return FIRST_CHANNEL_ENTRY + record.thread;
    return FIRST_BULK_ENTRY + 2 * record.thread + (record.action != READS);
}

// Whether a stamp alone may not tell that an access to it has ended.
INLINE bool is_watched_closely(const LaunchState *launch, const Region *region)
{
    if (LIKELY(!launch->has_clocks)) return false;
    if (launch->has_ranks && region->role == IN_SHARED) return true;
    return region->watched_closely_in == launch->first_page + 1;
}

// By program order and barriers alone.
INLINE bool is_synchronised(Warp *warp, Access access, Record record)
{
    if (!record.stamp) return true;
    if (!LIKELY(!is_asynchronous(record))) return !is_current(warp, access.region, record);
    if (!is_of_this_block(warp, access.region, record)) return false;
    if (record.stamp < warp->block->last_barrier) return true;
    u32 other_warp = record.thread / 32, other_lane = record.thread % 32;
    if (other_warp != warp->index) return record.stamp < warp->known[other_warp];
    if (other_lane == access.lane) return true;
    return record.stamp < warp->synced || record.stamp < warp->joined[access.lane][other_lane];
}

// `half` is added to each key.
static bool is_in_clock(Warp *warp, Clock clock, Record record, u64 half)
{
    const Ordering *ordering = warp->host->ordering;
    u32 block = block_of(warp->launch, record.stamp);
    if (is_asynchronous(record))
        return record.stamp < time_in(ordering, clock, key_of(block, entry_of_work(record)));
    u32 entries[] = {BLOCK_ENTRY, FIRST_WARP_ENTRY + record.thread / 32, record.thread};
    for (u32 i = 0; i < 3; ++i)
        if (record.stamp < time_in(ordering, clock, half + key_of(block, entries[i]))) return true;
    return false;
}

INLINE bool is_same_record(Record first, Record second)
{
    return __builtin_bit_cast(u64, first) == __builtin_bit_cast(u64, second);
}

static __attribute__((noinline)) bool covers(Warp *warp, Clock clock, Record record)
{
    if (!clock) return false;
    if (clock == warp->covering && is_same_record(record, warp->covered)) return true;
    if (!is_in_clock(warp, clock, record, 0)) return false;
    warp->covering = clock;
    warp->covered = record;
    return true;
}

INLINE bool is_ordered(Warp *warp, Access access, Record record)
{
    if (LIKELY(is_synchronised(warp, access, record))) return true;
    return covers(warp, warp->views[access.lane].acquired, record);
}

// Whether a fence, if the thread had one now, would order it.
static bool awaits_acquire(Warp *warp, u32 lane, Record record)
{
    const Clock *seen = warp->views[lane].seen;
    return covers(warp, seen[DEVICE_WIDE], record) || covers(warp, seen[BLOCK_WIDE], record);
}

// Whether the thread has seen a signal that had a fence before it in this block.
static bool has_release_from(Warp *warp, u32 lane, u32 block)
{
    Clock seen = warp->views[lane].seen[DEVICE_WIDE];
    return seen && time_in(warp->host->ordering, seen, key_of(block, BLOCK_ENTRY));
}

// ---- Fences and atomics
static void check_room(Warp *warp, const Instruction *instruction)
{
    if (warp->host->ordering->is_full) fault(warp, instruction, 0, EXHAUSTED, 0);
}

// The accesses of their own block that come before this instruction of these lanes.
static Clock progress_of(Warp *warp, Lanes lanes)
{
    Ordering *ordering = warp->host->ordering;
    Block *block = warp->block;
    u32 now = tick(block);
    Clock clock = advanced(ordering, 0, key_of(block->id, BLOCK_ENTRY), block->last_barrier);
    for (u32 other = 0; other < block->warp_count; ++other) {
        u32 known = warp->known[other];
        if (other == warp->index) known = lanes == warp->live ? now : warp->synced;
        if (known > block->last_barrier)
            clock = advanced(ordering, clock, key_of(block->id, FIRST_WARP_ENTRY + other), known);
    }
    if (lanes == warp->live) return clock;
    FOR_LANES(other, warp->present) {
        u32 known = has_lane(lanes, other) ? now : warp->joined[first_lane(lanes)][other];
        if (known > MAX(warp->synced, block->last_barrier))
            clock = advanced(ordering, clock, key_of(block->id, 32 * warp->index + other), known);
    }
    return clock;
}

INLINE enum Scope scope_of(const Instruction *instruction)
{
    return instruction->flags & BLOCK_SCOPE ? BLOCK_WIDE : DEVICE_WIDE;
}

static void order_by_fence(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    Ordering *ordering = warp->host->ordering;
    if (!ordering) return;
    enum Scope widest = scope_of(instruction);
    if (instruction->flags & ACQUIRES) {
        for (enum Scope scope = BLOCK_WIDE; scope <= widest; ++scope) {
            FOR_LANES(lane, lanes) {
                View *view = &warp->views[lane];
                view->acquired = joined(ordering, view->acquired, view->seen[scope]);
            }
        }
    }
    if (instruction->flags & RELEASES) {
        Clock progress = progress_of(warp, lanes), published[32];
        FOR_LANES(lane, lanes)
            published[lane] = joined(ordering, warp->views[lane].acquired, progress);
        for (enum Scope scope = BLOCK_WIDE; scope <= widest; ++scope) {
            FOR_LANES(lane, lanes) {
                Clock *fenced = &warp->views[lane].fenced[scope];
                *fenced = joined(ordering, *fenced, published[lane]);
            }
        }
    }
    check_room(warp, instruction);
}

// For a write that releases by itself. Unlike a fence, it does nothing for later writes.
static void start_release(Warp *warp, Lanes lanes)
{
    if (warp->host->ordering) warp->releasing = progress_of(warp, lanes);
}

// The widest scope at which an access can signal or be signalled.
INLINE enum Scope reach_of(Access access)
{
    return access.region->role == IN_SHARED ? BLOCK_WIDE : scope_of(access.instruction);
}

INLINE u32 audience_of(Warp *warp, enum Scope scope)
{
    return scope == BLOCK_WIDE ? warp->block->leader->id + 1 : 0;
}

// For a strong read.
RARE void receive_signal(Warp *warp, Access access)
{
    Ordering *ordering = warp->host->ordering;
    View *view = &warp->views[access.lane];
    for (enum Scope scope = BLOCK_WIDE; scope <= reach_of(access); ++scope) {
        Clock signal = signal_at(ordering, access.address, audience_of(warp, scope));
        view->seen[scope] = joined(ordering, view->seen[scope], signal);
        if (access.instruction->flags & ACQUIRES)
            view->acquired = joined(ordering, view->acquired, signal);
    }
    check_room(warp, access.instruction);
}

// For a strong write. An atomic update passes on the signals before it, and a store ends them.
RARE void send_signal(Warp *warp, Access access)
{
    Ordering *ordering = warp->host->ordering;
    const View *view = &warp->views[access.lane];
    Clock released = 0;
    if (access.instruction->flags & RELEASES)
        released = joined(ordering, view->acquired, warp->releasing);
    for (enum Scope scope = BLOCK_WIDE; scope <= reach_of(access); ++scope) {
        u32 audience = audience_of(warp, scope);
        Clock before = signal_at(ordering, access.address, audience);
        Clock after = joined(ordering, view->fenced[scope], released);
        if (access.action == UPDATES) after = joined(ordering, before, after);
        if (after != before) set_signal(ordering, access.address, audience, after);
    }
    check_room(warp, access.instruction);
}

// ---- Barriers
static void join_view(Ordering *ordering, View *view, const View *other)
{
    view->acquired = joined(ordering, view->acquired, other->acquired);
    for (enum Scope scope = BLOCK_WIDE; scope < SCOPES; ++scope) {
        view->seen[scope] = joined(ordering, view->seen[scope], other->seen[scope]);
        view->fenced[scope] = joined(ordering, view->fenced[scope], other->fenced[scope]);
    }
}

static void gather_views(Warp *warp, Lanes lanes, View *all)
{
    const View *previous = nullptr;
    FOR_LANES(lane, lanes) {
        const View *view = &warp->views[lane];
        if (!previous || __builtin_memcmp(view, previous, sizeof *view))
            join_view(warp->host->ordering, all, view);
        previous = view;
    }
}

// Orders what these lanes did before with what they do next.
static void order_lanes(Warp *warp, Lanes lanes)
{
    u32 now = tick(warp->block), merged[32] = {};
    if (warp->host->ordering) {
        View all = {};
        gather_views(warp, lanes, &all);
        FOR_LANES(lane, lanes) warp->views[lane] = all;
    }
    if (lanes == warp->live) {
        warp->synced = now;
        return;
    }
    FOR_LANES(member, lanes) {
        const u32 *joined = warp->joined[member];
        EACH_LANE merged[lane] = has_lane(lanes, lane) ? now : MAX(merged[lane], joined[lane]);
    }
    FOR_LANES(member, lanes) __builtin_memcpy(warp->joined[member], merged, sizeof merged);
}

static void order_arrival(Warp *warp, Barrier *barrier)
{
    // A warp knows of another's accesses in this way only after a barrier of some of the warps.
    if (warp->launch->orders_partly)
        for (u32 other = 0; other < 32; ++other)
            barrier->known[other] = MAX(barrier->known[other], warp->known[other]);
    barrier->known[warp->index] = warp->synced = tick(warp->block);
    if (warp->host->ordering) gather_views(warp, warp->present, &barrier->view);
}

static void order_waiting_warps(Block *block, const Barrier *barrier)
{
    u32 now = tick(block);
    bool is_whole_block =
        !(block->live_warps & ~barrier->waiting) && barrier->waiting == barrier->arrived;
    if (is_whole_block) {
        block->last_barrier = now;
        block->spills.count = 0;
    }
    if (is_whole_block && !block->host->ordering) return;
    FOR_LANES(index, barrier->waiting) {
        Warp *warp = &block->warps[index];
        if (!is_whole_block)
            for (u32 other = 0; other < 32; ++other)
                warp->known[other] = MAX(warp->known[other], barrier->known[other]);
        // It has the warp's own views in it.
        if (block->host->ordering) EACH_LANE warp->views[lane] = barrier->view;
    }
}
