// Happens-before: whether an earlier access is known to come before what a thread does now.
#include "engine.h"

enum { ANY_LOCATION = LOCATIONS, SIGNALS_KEPT = 8 };

// Stamps come from one count for the whole launch, a page at a time, so a stamp tells its block.
static u32 new_page(Block *block)
{
    Launch *launch = block->worker->launch;
    u32 page = __atomic_add_fetch(&launch->next_page, 1, __ATOMIC_RELAXED);
    if (page >= launch->pages) {
        fault(block->warps, launch->rows, 0, EXHAUSTED, 0);
        return block->now;
    }
    launch->owners[page] = block->id;
    return block->now = page << PAGE_BITS;
}

static u32 tick(Block *block)
{
    return (block->now + 1) % (1 << PAGE_BITS) ? ++block->now : new_page(block);
}

INLINE u32 block_of(const Launch *launch, Access access) { return launch->owners[access.stamp >> PAGE_BITS]; }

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

static bool knows(const Clock *clock, const Event *signal)
{
    if (signal->signal <= (signal->location == ANY_LOCATION ? clock->newest : clock->floor)) return true;
    for (int i = 0; i < CLOCK_ENTRIES; ++i)
        if (clock->entry[i].location == signal->location && clock->entry[i].signal >= signal->signal) return true;
    return false;
}

// Whether what these lanes did at `stamp` comes before a later event of their block.
static bool precedes(u32 stamp, u32 warp, Lanes lanes, const Event *later)
{
    return stamp < later->barrier || (warp == later->warp && (stamp < later->synced || lanes & later->lanes));
}

// The access must come before a fence, and that before a signal which this warp has seen.
static bool is_published(Warp *warp, Access access, u32 block)
{
    for (Event *signal = warp->launch->events[block]; signal && signal->stamp > access.stamp; signal = signal->earlier) {
        if (!signal->signal || !knows(&warp->clock, signal)) continue;
        for (Event *fence = signal->earlier; fence && fence->stamp > access.stamp; fence = fence->earlier)
            if (!fence->signal && (!fence->block_scope || block == warp->block->id) &&
                precedes(access.stamp, access.thread / 32, 1u << access.thread % 32, fence) &&
                precedes(fence->stamp, fence->warp, fence->lanes, signal))
                return true;
    }
    return false;
}

INLINE bool is_of_this_block(Warp *warp, const Region *region, Access access)
{
    return region->role == IN_SHARED || block_of(warp->launch, access) == warp->block->id;
}

// By program order and barriers alone.
INLINE bool is_synchronised(Warp *warp, u32 lane, const Region *region, Access access)
{
    if (!access.stamp) return true;
    if (!is_of_this_block(warp, region, access)) return false;
    if (access.stamp < warp->block->last_barrier) return true;
    if (access.thread / 32 != warp->index) return access.stamp < warp->known[access.thread / 32];
    u32 other = access.thread % 32;
    return other == lane || access.stamp < warp->synced || access.stamp < warp->joined[lane][other];
}

INLINE bool is_ordered(Warp *warp, u32 lane, const Region *region, Access access)
{
    return is_synchronised(warp, lane, region, access) ||
           (warp->clock.newest && is_published(warp, access, block_of(warp->launch, access)));
}

static Event *add_event(Warp *warp, const Row *row, Lanes lanes)
{
    Block *block = warp->block;
    Event *event = calloc(1, sizeof *event), **latest = &warp->launch->events[block->id];
    if (!event) {
        fault(warp, row, 0, EXHAUSTED, 0);
        return nullptr;
    }
    u32 barrier = block->last_barrier;
    for (u32 other = 0; other < block->warp_count; ++other) barrier = MAX(barrier, warp->known[other]);
    *event = (Event){*latest, block->now, barrier, warp->last_sync, lanes, .warp = warp->index};
    return *latest = event;
}

HANDLER(fence)
{
    if (!warp->launch->events) return;
    tick(warp->block);
    warp->block->has_fence = true;
    warp->signals = 0;
    Event *event = add_event(warp, row, lanes);
    if (event) event->block_scope = row->flags & BLOCK_SCOPE;
}

// Locations that hash alike share a clock, which can only hide a race.
static u32 location_of(Warp *warp, const Region *region, u64 address)
{
    u64 key = address / 4 + (region->role == IN_SHARED ? (u64)warp->block->id << 44 : 0);
    return key * 0x9e3779b97f4a7c15 >> 48;
}

// The documented idioms have no fence on the reader's side, so every atomic read acquires.
static void acquire(Warp *warp, const Region *region, u64 address)
{
    join(&warp->clock, &warp->launch->clocks[location_of(warp, region, address)]);
}

static void release(Warp *warp, const Row *row, u32 lane, const Region *region, u64 address)
{
    Launch *launch = warp->launch;
    u32 location = location_of(warp, region, address);
    join(&launch->clocks[location], &warp->clock);
    if (!warp->block->has_fence) return;
    learn(&launch->clocks[location], location, ++launch->signals);
    Event *event = launch->events[warp->block->id];
    if (event && event->signal && event->warp == warp->index && event->stamp == warp->block->now && event->location == location) {
        event->lanes |= 1u << lane;
    } else if (warp->signals <= SIGNALS_KEPT) {
        // A histogram after a fence would log without end, so the last event stands for the rest.
        bool is_last = warp->signals++ == SIGNALS_KEPT;
        if (!(event = add_event(warp, row, is_last ? ALL_LANES : 1u << lane))) return;
        event->signal = launch->signals;
        event->location = is_last ? ANY_LOCATION : location;
    }
}

// Orders what these lanes did before with what they do next. Slots: the mask.
HANDLER(sync_warp)
{
    u32 now = warp->last_sync = tick(warp->block), merged[32] = {};
    warp->signals = 0;
    if (lanes == warp->live) {
        warp->synced = now;
        return;
    }
    FOR_LANES(member, lanes) EACH_LANE merged[lane] = lanes >> lane & 1 ? now : MAX(merged[lane], warp->joined[member][lane]);
    FOR_LANES(member, lanes) __builtin_memcpy(warp->joined[member], merged, sizeof merged);
}
