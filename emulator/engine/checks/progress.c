// Tells a block that waits for another from one that can never get on.
#include "engine.h"

// A block in which memory has not changed for so many rounds is looked at for a cycle.
enum { QUIET_ROUNDS = 16 };

// A warp that reads the same value again and again is waiting for another to change it.
INLINE void note_poll(Warp *warp, Access access, u64 value)
{
    if (access.lane != first_lane(access.lanes)) return;
    u64 *seen = &warp->polled[(access.instruction - warp->launch->instructions) % 4];
    u64 now = access.address * 31 + value;
    warp->idle_polls += *seen == now;
    *seen = now;
}

INLINE void note_change(Warp *warp)
{
    ++warp->host->changes;
}

// A launch that changes no byte of global memory would do the very same again.
INLINE void note_new_value(Warp *warp, const Region *region)
{
    if (!LIKELY(warp->launch->has_changed_memory) && region->role != IN_SHARED)
        warp->launch->has_changed_memory = true;
}

INLINE u64 mixed(u64 hash, u64 word)
{
    return (hash ^ word ^ hash >> 29) * 0x9e3779b97f4a7c15;
}

// Null once all of a cluster's blocks have exited.
INLINE Block *first_live_block(Block *leader)
{
    FOR_BLOCKS(block, leader)
        if (block->live_warps) return block;
    return nullptr;
}

// Equal for equal states of the block's threads.
static u64 fingerprint(const Block *block, u64 hash)
{
    for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; ++warp) {
        const u64 *words = (const u64 *)warp->value;
        for (u64 i = 0; i < 16 * (u64)warp->launch->slots; ++i) hash = mixed(hash, words[i]);
        // After a yield, lanes may be waiting for the rest that this count will bring.
        hash = mixed(hash, warp->turns);
        FOR_LANES(lane, warp->live) hash = mixed(hash, warp->pc[lane]);
    }
    return hash;
}

// For a cluster. If its threads are as they once were, and memory has not changed, it cannot get on
// by itself.
static void look_for_cycle(Block *block)
{
    if (block->changes_seen != block->host->changes) {
        block->changes_seen = block->host->changes;
        block->quiet_rounds = 0;
        block->is_stuck = false;
    }
    if (++block->quiet_rounds % QUIET_ROUNDS || block->is_stuck) return;
    // Brent's method: each sample is compared with the one at the last power of two.
    u32 samples = block->quiet_rounds / QUIET_ROUNDS;
    u64 now = 0;
    FOR_BLOCKS(member, block) now = fingerprint(member, now);
    block->is_stuck = samples > 1 && now == block->fingerprint;
    if (__builtin_popcount(samples) == 1) block->fingerprint = now;
}

// Of a list of blocks.
static bool all_stuck(const Block *block)
{
    for (; block; block = block->next)
        if (!block->is_stuck || block->changes_seen != block->host->changes) return false;
    return true;
}

// One that can run, if there is one, or else one that waits in a collective.
static Warp *most_telling_warp(Block *block)
{
    FOR_LANES(index, block->live_warps)
        if (ready_lanes(&block->warps[index])) return &block->warps[index];
    FOR_LANES(index, block->live_warps)
        if (block->warps[index].in_collective) return &block->warps[index];
    return &block->warps[first_lane(block->live_warps)];
}

// Names a thread that waits at another instruction, or with another mask, than this lane.
static void add_other_waiter(Finding *found, Warp *warp, u32 lane)
{
    Lanes mask = found->address, warps = mask ? 1u << warp->index : warp->block->live_warps;
    FOR_LANES(index, warps) {
        Warp *other = &warp->block->warps[index];
        FOR_LANES(other_lane, other->live) {
            bool is_elsewhere = other->pc[other_lane] != warp->pc[lane];
            if (!is_elsewhere && (!mask || operand(other, other_lane, 0) == mask)) continue;
            found->other_line = instruction_of(other, other_lane)->line;
            found->other_thread = 32 * index + other_lane;
            return;
        }
    }
}

static void report_standstill(Block *leader, enum Kind kind)
{
    Warp *warp = most_telling_warp(first_live_block(leader));
    Lanes lanes = ready_lanes(warp);
    if (!lanes) lanes = warp->in_collective ? warp->in_collective : warp->live;
    u32 lane = first_lane(lanes);
    Finding found = {.kind = kind, .line = instruction_of(warp, lane)->line, .is_harmful = true};
    if (has_lane(warp->in_collective, lane)) found.address = operand(warp, lane, 0);
    const LaunchState *launch = warp->launch;
    if (kind == ENDLESS_LOOP && launch->polls && launch->next_block < launch->blocks_to_run)
        found.size = launch->resident_blocks;
    if (kind == DEADLOCK) add_other_waiter(&found, warp, lane);
    report(warp, lane, found);
}
