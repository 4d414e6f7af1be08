// Happens-before: whether an earlier access is known to come before what a thread does now.
#include "engine.h"

enum { ANY_LOCATION = LOCATIONS, SIGNALS_KEPT = 8 };

// ---- Time. Each block takes its stamps a page at a time, so a stamp tells its block.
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

INLINE u32 block_of(const LaunchState *launch, Record record)
{
    return launch->owners[(record.stamp >> PAGE_BITS) - launch->first_page];
}

// ---- Clocks
static void learn(Clock *clock, u32 location, u32 signal)
{
    int oldest = 0;
    clock->newest = MAX(clock->newest, signal);
    for (int i = 0; i < CLOCK_ENTRIES; ++i) {
        if (clock->entry[i].signal && clock->entry[i].location == location) {
            clock->entry[i].signal = MAX(clock->entry[i].signal, signal);
            return;
        }
        if (clock->entry[i].signal < clock->entry[oldest].signal) oldest = i;
    }
    clock->floor = MAX(clock->floor, clock->entry[oldest].signal);
    clock->entry[oldest].location = location;
    clock->entry[oldest].signal = signal;
}

static void join(Clock *clock, const Clock *other)
{
    if (!other->newest) return;
    clock->floor = MAX(clock->floor, other->floor);
    for (int i = 0; i < CLOCK_ENTRIES; ++i)
        if (other->entry[i].signal) learn(clock, other->entry[i].location, other->entry[i].signal);
}

static bool knows(const Clock *clock, const Event *event)
{
    u32 known_everywhere = event->location == ANY_LOCATION ? clock->newest : clock->floor;
    if (event->signal <= known_everywhere) return true;
    for (int i = 0; i < CLOCK_ENTRIES; ++i)
        if (clock->entry[i].location == event->location && clock->entry[i].signal >= event->signal)
            return true;
    return false;
}

// ---- Questions
// Whether what these lanes did at `stamp` comes before a later event of their block.
static bool precedes(u32 stamp, u32 warp, Lanes lanes, const Event *later)
{
    if (stamp < later->barrier) return true;
    return warp == later->warp && (stamp < later->synced || lanes & later->lanes);
}

// Whether a fence of wide enough scope lies between an access and a signal.
static bool is_fenced(Record record, const Event *signal, bool is_same_block)
{
    for (Event *fence = signal->earlier; fence && fence->stamp > record.stamp;
         fence = fence->earlier) {
        if (fence->signal || (fence->block_scope && !is_same_block)) continue;
        if (precedes(record.stamp, record.thread / 32, 1u << record.thread % 32, fence) &&
            precedes(fence->stamp, fence->warp, fence->lanes, signal))
            return true;
    }
    return false;
}

// The access must come before a fence, and that before a signal which this warp has seen.
static bool is_published(Warp *warp, Record record)
{
    u32 block = block_of(warp->launch, record);
    Event *event = warp->launch->events[block];
    for (; event && event->stamp > record.stamp; event = event->earlier)
        if (event->signal && knows(&warp->clock, event) &&
            is_fenced(record, event, block == warp->block->id))
            return true;
    return false;
}

INLINE bool is_of_this_block(Warp *warp, const Region *region, Record record)
{
    return region->role == IN_SHARED || block_of(warp->launch, record) == warp->block->id;
}

// By program order and barriers alone.
INLINE bool is_synchronised(Warp *warp, Access access, Record record)
{
    if (!record.stamp) return true;
    if (!is_of_this_block(warp, access.region, record)) return false;
    if (record.stamp < warp->block->last_barrier) return true;
    u32 other_warp = record.thread / 32, other_lane = record.thread % 32;
    if (other_warp != warp->index) return record.stamp < warp->known[other_warp];
    if (other_lane == access.lane) return true;
    return record.stamp < warp->synced || record.stamp < warp->joined[access.lane][other_lane];
}

INLINE bool is_ordered(Warp *warp, Access access, Record record)
{
    return is_synchronised(warp, access, record) ||
           (warp->clock.newest && is_published(warp, record));
}

// ---- Fences and atomics
static Event *add_event(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    Block *block = warp->block;
    Event *event = calloc(1, sizeof *event);
    if (!event) {
        fault(warp, instruction, 0, EXHAUSTED, 0);
        return nullptr;
    }
    *event = (Event){
        .earlier = warp->launch->events[block->id],
        .stamp = block->now,
        .barrier = block->last_barrier,
        .synced = warp->last_sync,
        .lanes = lanes,
        .warp = warp->index,
    };
    for (u32 other = 0; other < block->warp_count; ++other)
        event->barrier = MAX(event->barrier, warp->known[other]);
    warp->launch->events[block->id] = event;
    return event;
}

// Once all the host's threads are done.
EXPORT void end_launch(LaunchState *launch)
{
    for (u32 block = 0; launch->events && block < launch->blocks; ++block) {
        while (launch->events[block]) {
            Event *event = launch->events[block];
            launch->events[block] = event->earlier;
            free(event);
        }
    }
}

static void order_by_fence(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    if (!warp->launch->events) return;
    tick(warp->block);
    warp->block->has_fence = true;
    warp->signals = 0;
    Event *event = add_event(warp, instruction, lanes);
    if (event) event->block_scope = instruction->flags & BLOCK_SCOPE;
}

// Locations that hash alike share a clock, which can only hide a race.
static u32 location_of(Warp *warp, const Region *region, u64 address)
{
    u64 key = address / 4 + (region->role == IN_SHARED ? (u64)warp->block->id << 44 : 0);
    return key * 0x9e3779b97f4a7c15 >> 48;
}

// The documented idioms have no fence on the reader's side, so every atomic read acquires.
INLINE void acquire(Warp *warp, Access access)
{
    Clock *clocks = warp->launch->clocks;
    if (clocks) join(&warp->clock, &clocks[location_of(warp, access.region, access.address)]);
}

static void add_signal(Warp *warp, const Instruction *instruction, u32 lane, u32 location)
{
    LaunchState *launch = warp->launch;
    learn(&launch->clocks[location], location, ++launch->signals);
    Event *event = launch->events[warp->block->id];
    bool is_same_moment = event && event->warp == warp->index && event->stamp == warp->block->now;
    if (is_same_moment && event->signal && event->location == location) {
        event->lanes |= 1u << lane;
        return;
    }
    if (warp->signals > SIGNALS_KEPT) return;
    // A histogram after a fence would log without end, so the last event stands for the rest.
    bool is_last = warp->signals++ == SIGNALS_KEPT;
    event = add_event(warp, instruction, is_last ? ALL_LANES : 1u << lane);
    if (!event) return;
    event->signal = launch->signals;
    event->location = is_last ? ANY_LOCATION : location;
}

INLINE void release(Warp *warp, Access access)
{
    if (!warp->launch->clocks) return;
    u32 location = location_of(warp, access.region, access.address);
    join(&warp->launch->clocks[location], &warp->clock);
    if (warp->block->has_fence) add_signal(warp, access.instruction, access.lane, location);
}

// ---- Barriers
// Orders what these lanes did before with what they do next.
static void order_lanes(Warp *warp, Lanes lanes)
{
    u32 now = tick(warp->block), merged[32] = {};
    warp->last_sync = now;
    warp->signals = 0;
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
    for (u32 other = 0; other < 32; ++other)
        barrier->known[other] = MAX(barrier->known[other], warp->known[other]);
    barrier->known[warp->index] = warp->synced = warp->last_sync = tick(warp->block);
    join(&barrier->clock, &warp->clock);
}

static void order_waiting_warps(Block *block, const Barrier *barrier)
{
    u32 now = tick(block);
    bool is_whole_block =
        !(block->live_warps & ~barrier->waiting) && barrier->waiting == barrier->arrived;
    if (is_whole_block) block->last_barrier = now;
    FOR_LANES(index, barrier->waiting) {
        Warp *warp = &block->warps[index];
        if (!is_whole_block)
            for (u32 other = 0; other < 32; ++other)
                warp->known[other] = MAX(warp->known[other], barrier->known[other]);
        join(&warp->clock, &barrier->clock);
        warp->signals = 0;
    }
}
