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

static void open_if_complete(Block *block, Barrier *barrier)
{
    if (!is_complete(block, barrier)) return;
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

// False if the live lanes wait at different barriers.
static bool count_votes(Warp *warp, u32 id, u32 *votes)
{
    const Instruction *instruction = instruction_of(warp, first_lane(warp->live));
    const Slot *slot = instruction->slot;
    if (are_together(warp, warp->live) && is_uniform(warp, slot[BARRIER_ID], warp->live)) {
        if (instruction->vote != NO_VOTE)
            *votes = __builtin_popcount(warp->live & lanes_of(warp, slot[BARRIER_VOTE]));
        return true;
    }
    FOR_LANES(lane, warp->live) {
        if (operand(warp, lane, BARRIER_ID) % BARRIERS != id) return false;
        *votes += operand(warp, lane, BARRIER_VOTE) != 0;
    }
    return true;
}

// A warp arrives once all its live lanes are at the same barrier.
static void settle_barrier(Warp *warp)
{
    if (!warp->live || warp->at_barrier != warp->live) return;
    u32 first = first_lane(warp->live), id = operand(warp, first, BARRIER_ID) % BARRIERS, votes = 0;
    Barrier *barrier = &warp->block->barriers[id];
    if (has_lane(barrier->waiting, warp->index) || !count_votes(warp, id, &votes)) return;
    warp->block->barriers_in_use |= (u64)1 << id;
    if (!barrier->arrived) barrier->pc = warp->pc[first];
    barrier->expected = operand(warp, first, BARRIER_THREADS);
    barrier->votes += votes;
    barrier->voters += __builtin_popcount(warp->live);
    barrier->arrived |= 1u << warp->index;
    on_barrier_arrival(warp, barrier);
    if (instruction_of(warp, first)->flags & ONLY_ARRIVES) pass_barrier(warp);
    else barrier->waiting |= 1u << warp->index;
    open_if_complete(warp->block, barrier);
}

static void enter_barrier(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    on_barrier_vote(warp, instruction, instruction->slot[BARRIER_VOTE], lanes);
    u32 first = first_lane(lanes), id = get(warp, instruction->slot[BARRIER_ID], first);
    u32 threads = get(warp, instruction->slot[BARRIER_THREADS], first);
    if ((id >= CARD_BARRIERS && !(instruction->flags & PRIVATE_BARRIER)) || threads % 32)
        fault(warp, instruction, first, BAD_BARRIER, (u64)threads << 32 | id);
    warp->at_barrier |= lanes;
    settle_barrier(warp);
}

// Those who waited for these lanes need wait no longer.
static void exit_lanes(Warp *warp, Lanes lanes)
{
    Block *block = warp->block;
    warp->live &= ~lanes;
    block->has_exits = true;
    settle_collectives(warp);
    settle_barrier(warp);
    if (warp->live) return;
    block->live_warps &= ~(1u << warp->index);
    for (u64 left = block->barriers_in_use; left; left &= left - 1)
        open_if_complete(block, &block->barriers[__builtin_ctzll(left)]);
}
