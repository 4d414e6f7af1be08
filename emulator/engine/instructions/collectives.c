// Instructions that the lanes of a warp carry out together. The first slot of each is the mask.
//
// The lanes may be waiting at different instructions, so each has its own operands.
#include "engine.h"

INLINE u32 operand_origin(Warp *warp, u32 lane, u32 index)
{
    const Instruction *instruction = instruction_of(warp, lane);
    return origin_of(warp, instruction, instruction->slot[index], 1u << lane);
}

INLINE void set_result(Warp *warp, u32 lane, u32 index, u64 value, u32 origin)
{
    set(warp, instruction_of(warp, lane)->slot[index], lane, value, origin);
}

static Lanes partners_of(Warp *warp, u32 lane)
{
    return (operand(warp, lane, 0) | 1u << lane) & warp->live;
}

// Whether lanes at these two instructions take part in one collective.
INLINE bool are_alike(const Instruction *first, const Instruction *second)
{
    if (first == second) return true;
    bool is_same_mode = first->shuffle == second->shuffle && first->vote == second->vote;
    return first->run == second->run && is_same_mode && !(first->flags & ALIGNED);
}

// Those among `waiting` that take part in the same collective as the first of them.
static Lanes group_of(Warp *warp, Lanes waiting, Lanes partners)
{
    const Instruction *instruction = instruction_of(warp, first_lane(waiting));
    Lanes arrived = partners & waiting, group = 0;
    if (are_together(warp, arrived) && is_uniform(warp, instruction->slot[0], arrived) &&
        !(arrived & ~operand(warp, first_lane(arrived), 0)))
        return arrived;
    FOR_LANES(lane, arrived) {
        bool joins = are_alike(instruction, instruction_of(warp, lane)) &&
                     partners_of(warp, lane) == partners;
        group |= (u32)joins << lane;
    }
    return group;
}

// Runs each collective for which every live lane of the mask has arrived.
static void settle_collectives(Warp *warp)
{
    for (Lanes left = warp->in_collective; left;) {
        const Instruction *instruction = instruction_of(warp, first_lane(left));
        Lanes partners = partners_of(warp, first_lane(left)),
              group = group_of(warp, left, partners);
        left &= ~group;
        if (group != partners) continue;
        if (on_collective(warp, instruction, group)) instruction->run(warp, instruction, group);
        advance_lanes(warp, group);
        warp->in_collective &= ~group;
    }
}

static void enter_collective(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    on_collective_arrival(warp, instruction, lanes);
    warp->in_collective |= lanes;
    settle_collectives(warp);
}

// Slots: the mask.
HANDLER(sync_warp)
{
    on_warp_sync(warp, lanes);
}

// The lane that this one reads, as the PTX ISA defines shfl. Negative if that is out of range.
INLINE s32 shuffle_source(enum Shuffle mode, s32 lane, s32 step, s32 bounds)
{
    s32 segment = bounds >> 8 & 31, lowest = lane & segment,
        limit = lowest | (bounds & 31 & ~segment);
    if (mode == UP) return lane - step >= limit ? lane - step : -1;
    s32 source = lowest | (step & ~segment);
    if (mode == DOWN) source = lane + step;
    if (mode == BUTTERFLY) source = lane ^ step;
    return source <= limit ? source : -1;
}

// False unless the lanes are at one instruction, and each reads a clean value from one of them.
static bool shuffle_together(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    const Slot *slot = instruction->slot;
    Lanes poisoned = poison_of(warp, slot[3])->lanes | poison_of(warp, slot[4])->lanes;
    if (poisoned & lanes || (slot[3] | slot[4] | slot[5]) & WIDE) return false;
    if (!are_together(warp, lanes)) return false;
    const u32 *steps = warp->value[slot[4]], *bounds = warp->value[slot[5]];
    LINED_UP u32 sources[32], is_in_range[32];
    Lanes read = 0;
    EACH_LANE {
        s32 found = shuffle_source(instruction->shuffle, lane, steps[lane] & 31, bounds[lane]);
        sources[lane] = found < 0 ? lane : (u32)found;
        is_in_range[lane] = found >= 0;
        read |= (u32)has_lane(lanes, lane) << sources[lane];
    }
    if (read & ~lanes) return false;
    Each_u32 values = *(Each_u32 *)warp->value[slot[3]];
    Each_u32 results = __builtin_shufflevector(values, *(Each_u32 *)sources);
    put_words(warp, slot[1], lanes, (const u32 *)&results);
    put_words(warp, slot[2], lanes, is_in_range);
    return true;
}

// Slots: the mask, the result, whether the source was in range, the value, the lane, and its
// bounds.
HANDLER(shuffle)
{
    if (shuffle_together(warp, instruction, lanes)) return;
    u32 values[32], origins[32];
    FOR_LANES(lane, lanes) {
        values[lane] = operand(warp, lane, 3);
        origins[lane] = operand_origin(warp, lane, 3);
    }
    FOR_LANES(lane, lanes) {
        s32 found = shuffle_source(instruction->shuffle, lane, operand(warp, lane, 4) & 31,
                                   operand(warp, lane, 5));
        u32 source = found < 0 ? lane : (u32)found;
        u32 origin = either_origin(operand_origin(warp, lane, 4),
                                   has_lane(lanes, source) ? origins[source] : CLEAN);
        if (has_lane(lanes, source)) set_result(warp, lane, 1, values[source], origin);
        else set_result(warp, lane, 1, ~0u, on_absent_lane(warp, lane, source));
        set_result(warp, lane, 2, found >= 0, CLEAN);
    }
}

static u32 any_origin(Warp *warp, Lanes lanes, u32 index)
{
    FOR_LANES(lane, lanes) {
        u32 origin = operand_origin(warp, lane, index);
        if (origin != CLEAN) return origin;
    }
    return CLEAN;
}

// Of a vote in which `yes` of so many `voters` agreed.
static u32 tally(enum Vote vote, u32 yes, u32 voters)
{
    switch (vote) {
    case ALL: return yes == voters;
    case ANY: return yes != 0;
    case UNIFORM: return yes == 0 || yes == voters;
    default: return yes;
    }
}

// Slots: the mask, the result, and the predicate.
HANDLER(vote)
{
    Lanes yes = 0;
    FOR_LANES(lane, lanes) yes |= (u32)(operand(warp, lane, 2) != 0) << lane;
    u32 result = yes, origin = any_origin(warp, lanes, 2);
    if (instruction->vote != BALLOT)
        result = tally(instruction->vote, __builtin_popcount(yes), __builtin_popcount(lanes));
    FOR_LANES(lane, lanes) set_result(warp, lane, 1, result, origin);
}

// Slots: the mask, the result, whether all match, and the value.
HANDLER(match)
{
    u64 values[32];
    u32 origin = any_origin(warp, lanes, 3);
    FOR_LANES(lane, lanes) values[lane] = operand(warp, lane, 3);
    FOR_LANES(lane, lanes) {
        Lanes same = 0;
        FOR_LANES(other, lanes) same |= (u32)(values[other] == values[lane]) << other;
        set_result(warp, lane, 1, instruction->vote == ANY || same == lanes ? same : 0, origin);
        set_result(warp, lane, 2, same == lanes, origin);
    }
}

// Slots: the mask, the result, and the value.
HANDLER(reduce)
{
    u32 first = first_lane(lanes), total = operand(warp, first, 2),
        origin = any_origin(warp, lanes, 2);
    FOR_LANES(lane, lanes & ~(1u << first))
        total = instruction->combine(total, operand(warp, lane, 2), 0);
    FOR_LANES(lane, lanes) set_result(warp, lane, 1, total, origin);
}

// These two wait for nobody. Slots: the result.
HANDLER(active_lanes)
{
    FOR_LANES(lane, lanes) set(warp, instruction->slot[0], lane, lanes, CLEAN);
}

// Time passes a good deal faster than on a card, so that a loop which waits for it soon ends.
HANDLER(read_clock)
{
    FOR_LANES(lane, lanes) set(warp, instruction->slot[0], lane, warp->host->steps * 64, CLEAN);
}
