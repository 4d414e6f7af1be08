// The 16 barriers of a block. Slots: the barrier, its threads or 0 for all, a result, and a vote.
#include "engine.h"

static void report_divergence(Warp *warp, u32 lane, u32 other_pc)
{
    Finding found = {.kind = DIVERGENT_BARRIER, .line = row_of(warp, lane)->line, .is_harmful = true};
    found.other_line = warp->launch->rows[other_pc].line;
    report(warp, lane, found);
}

static void pass_barrier(Warp *warp)
{
    FOR_LANES(lane, warp->at_barrier) ++warp->pc[lane];
    warp->at_barrier = 0;
}

// Threads that have exited count as having arrived, as they do on a card.
static void open_if_complete(Block *block, Barrier *barrier)
{
    bool has_all = !(block->live_warps & ~barrier->arrived);
    if (!barrier->arrived || !(has_all || (barrier->expected && 32 * __builtin_popcount(barrier->arrived) >= barrier->expected))) return;
    u32 now = tick(block);
    if (has_all && barrier->waiting == barrier->arrived) block->last_barrier = now;
    FOR_LANES(index, barrier->waiting) {
        Warp *warp = &block->warps[index];
        if (block->last_barrier != now) EACH_LANE warp->known[lane] = MAX(warp->known[lane], barrier->known[lane]);
        join(&warp->clock, &barrier->clock);
        warp->signals = 0;
        const Row *row = row_of(warp, __builtin_ctz(warp->at_barrier));
        if (block->has_exits && !barrier->expected) note(warp, row, 0, BARRIER_AFTER_EXIT, 0);
        u32 result = row->variant == ALL ? barrier->votes == barrier->voters : row->variant == ANY ? barrier->votes != 0 : barrier->votes;
        if (row->variant != WAIT) FOR_LANES(lane, warp->at_barrier) give(warp, lane, 2, result, CLEAN);
        pass_barrier(warp);
    }
    *barrier = (Barrier){};
}

// A warp arrives once all its live lanes are at the same barrier.
static void settle_barrier(Warp *warp)
{
    if (!warp->live || warp->at_barrier != warp->live) return;
    u32 first = __builtin_ctz(warp->live), id = operand(warp, first, 0) % 16, pc = warp->pc[first], votes = 0;
    const Row *row = row_of(warp, first);
    Barrier *barrier = &warp->block->barriers[id];
    if (barrier->waiting >> warp->index & 1) return;
    FOR_LANES(lane, warp->live) {
        if (operand(warp, lane, 0) % 16 != id) return;
        if (warp->pc[lane] != pc && row->flags & ALIGNED) report_divergence(warp, lane, pc);
        votes += operand(warp, lane, 3) != 0;
    }
    barrier->expected = operand(warp, first, 1);
    if (!barrier->arrived) barrier->pc = pc;
    else if (barrier->pc != pc && !barrier->expected && row->flags & warp->launch->rows[barrier->pc].flags & ALIGNED)
        report_divergence(warp, first, barrier->pc);
    barrier->votes += votes;
    barrier->voters += __builtin_popcount(warp->live);
    barrier->arrived |= 1u << warp->index;
    EACH_LANE barrier->known[lane] = MAX(barrier->known[lane], warp->known[lane]);
    barrier->known[warp->index] = warp->synced = warp->last_sync = tick(warp->block);
    join(&barrier->clock, &warp->clock);
    if (row->variant == ARRIVE) pass_barrier(warp);
    else barrier->waiting |= 1u << warp->index;
    open_if_complete(warp->block, barrier);
}

static void enter_barrier(Warp *warp, const Row *row, Lanes lanes)
{
    require_values(warp, row, row->slot[3], lanes);
    warp->at_barrier |= lanes;
    settle_barrier(warp);
}

// Those who waited for these lanes need wait no longer.
static void leave(Warp *warp, Lanes lanes)
{
    Block *block = warp->block;
    if (warp->suspect) settle_suspect(warp, true);
    warp->live &= ~lanes;
    block->has_exits = true;
    settle_collectives(warp);
    settle_barrier(warp);
    if (warp->live) return;
    block->live_warps &= ~(1u << warp->index);
    for (int id = 0; id < 16; ++id) open_if_complete(block, &block->barriers[id]);
}
