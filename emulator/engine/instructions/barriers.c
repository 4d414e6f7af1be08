// The barriers of a block, and the exits that they must allow for.
#include "engine.h"

// The slots of a barrier instruction. THREADS is 0 for the whole block.
enum { BARRIER_ID, BARRIER_THREADS, BARRIER_RESULT, BARRIER_VOTE };

static void pass_barrier(Warp *warp)
{
    advance_lanes(warp, warp->at_barrier);
    warp->at_barrier = 0;
}

// Threads that have exited count as having arrived, as they do on a card.
static bool is_complete(const Block *block, const Barrier *barrier)
{
    if (!barrier->arrived) return false;
    if (!(block->live_warps & ~barrier->arrived)) return true;
    return barrier->expected && 32u * __builtin_popcount(barrier->arrived) >= barrier->expected;
}

static void open_barrier(Block *block, Barrier *barrier)
{
    on_barrier_opening(block, barrier);
    FOR_LANES(index, barrier->waiting) {
        Warp *warp = &block->warps[index];
        enum Vote vote = instruction_of(warp, first_lane(warp->at_barrier))->vote;
        if (vote != NO_VOTE) {
            u32 result = tally(vote, barrier->votes, barrier->voters);
            FOR_LANES(lane, warp->at_barrier) set_result(warp, lane, BARRIER_RESULT, result, CLEAN);
        }
        pass_barrier(warp);
    }
    *barrier = (Barrier){};
    block->barriers_in_use &= ~((u64)1 << (barrier - block->barriers));
}

// `instruction` is that of the warp's first live lane, and `votes` of its lanes vote yes.
INLINE void arrive(Warp *warp, const Instruction *instruction, u32 id, u32 threads, u32 votes)
{
    Block *block = warp->block;
    Barrier *barrier = &block->barriers[id];
    if (has_lane(barrier->waiting, warp->index)) return;
    block->barriers_in_use |= (u64)1 << id;
    if (!barrier->arrived) barrier->pc = instruction - warp->launch->instructions;
    barrier->expected = threads;
    barrier->votes += votes;
    barrier->voters += __builtin_popcount(warp->live);
    barrier->arrived |= 1u << warp->index;
    on_barrier_arrival(warp, instruction, barrier);
    if (instruction->flags & ONLY_ARRIVES) pass_barrier(warp);
    else barrier->waiting |= 1u << warp->index;
    if (is_complete(block, barrier)) open_barrier(block, barrier);
}

// A warp arrives once all its live lanes are at the same barrier.
static void settle_barrier(Warp *warp)
{
    if (!warp->live || warp->at_barrier != warp->live || warp->at_product) return;
    u32 first = first_lane(warp->live), id = operand(warp, first, BARRIER_ID) % BARRIERS, votes = 0;
    FOR_LANES(lane, warp->live) {
        if (operand(warp, lane, BARRIER_ID) % BARRIERS != id) return;
        votes += operand(warp, lane, BARRIER_VOTE) != 0;
    }
    arrive(warp, instruction_of(warp, first), id, operand(warp, first, BARRIER_THREADS), votes);
}

static void enter_barrier(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    const Slot *slot = instruction->slot;
    bool has_vote = instruction->vote != NO_VOTE;
    if (has_vote) on_barrier_vote(warp, instruction, slot[BARRIER_VOTE], lanes);
    u32 first = first_lane(lanes), id = get(warp, slot[BARRIER_ID], first);
    u32 threads = get(warp, slot[BARRIER_THREADS], first);
    if ((id >= CARD_BARRIERS && !(instruction->flags & PRIVATE_BARRIER)) || threads % 32)
        fault(warp, instruction, first, BAD_BARRIER, (u64)threads << 32 | id);
    warp->at_barrier |= lanes;
    bool is_plain =
        lanes == warp->live && !has_vote && !id && is_uniform(warp, slot[BARRIER_ID], lanes);
    if (LIKELY(is_plain)) arrive(warp, instruction, 0, threads, 0);
    else settle_barrier(warp);
}

// Those who waited for these lanes need wait no longer.
static void exit_lanes(Warp *warp, Lanes lanes)
{
    Block *block = warp->block;
    warp->live &= ~lanes;
    block->has_exits = true;
    settle_collectives(warp);
    settle_barrier(warp);
    if (!warp->live) block->live_warps &= ~(1u << warp->index);
    on_exit(warp, lanes);
    if (warp->live) return;
    for (u64 left = block->barriers_in_use; left; left &= left - 1) {
        Barrier *barrier = &block->barriers[__builtin_ctzll(left)];
        if (is_complete(block, barrier)) open_barrier(block, barrier);
    }
}
