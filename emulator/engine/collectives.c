// Instructions that the lanes of a warp carry out together. The first slot of each is the mask.
//
// The lanes may be waiting at different instructions, so each has its own row.
#include "engine.h"

INLINE const Row *row_of(Warp *warp, u32 lane) { return &warp->launch->rows[warp->pc[lane]]; }
INLINE u64 operand(Warp *warp, u32 lane, u32 index) { return get(warp, row_of(warp, lane)->slot[index], lane); }
INLINE u32 operand_origin(Warp *warp, u32 lane, u32 index) { return origin_of(warp, row_of(warp, lane), row_of(warp, lane)->slot[index], 1u << lane); }
INLINE void give(Warp *warp, u32 lane, u32 index, u64 value, u32 origin) { set(warp, row_of(warp, lane)->slot[index], lane, value, origin); }

static Lanes partners_of(Warp *warp, u32 lane) { return (operand(warp, lane, 0) | 1u << lane) & warp->live; }

// Runs each collective for which every live lane of the mask has arrived.
static void settle_collectives(Warp *warp)
{
    for (Lanes left = warp->in_collective; left;) {
        u32 first = __builtin_ctz(left);
        const Row *row = row_of(warp, first);
        Lanes partners = partners_of(warp, first), group = 0;
        FOR_LANES(lane, partners & left) {
            const Row *own = row_of(warp, lane);
            bool is_alike = own == row || (own->run == row->run && own->variant == row->variant && !(row->flags & ALIGNED));
            group |= (u32)(is_alike && partners_of(warp, lane) == partners) << lane;
        }
        left &= ~group;
        if (group != partners) continue;
        if (row->flags & ALIGNED && group != ALL_LANES) fault(warp, row, first, PARTIAL_WARP, group);
        else row->run(warp, row, group);
        FOR_LANES(lane, group) ++warp->pc[lane];
        warp->in_collective &= ~group;
    }
}

static void enter_collective(Warp *warp, const Row *row, Lanes lanes)
{
    require_values(warp, row, row->slot[0], lanes);
    FOR_LANES(lane, lanes) {
        Lanes mask = get(warp, row->slot[0], lane);
        if (!(mask >> lane & 1)) fault(warp, row, lane, OWN_LANE_MISSING, mask);
    }
    warp->in_collective |= lanes;
    settle_collectives(warp);
}

// Slots: the mask, the result, whether the source was in range, the value, the lane, and its bounds.
HANDLER(shuffle)
{
    u32 value[32], origin[32];
    FOR_LANES(lane, lanes) {
        value[lane] = operand(warp, lane, 3);
        origin[lane] = operand_origin(warp, lane, 3);
    }
    FOR_LANES(lane, lanes) {
        s32 step = operand(warp, lane, 4) & 31, bounds = operand(warp, lane, 5), segment = bounds >> 8 & 31;
        s32 own = lane, lowest = own & segment, limit = lowest | (bounds & 31 & ~segment);
        s32 source = row->variant == UP          ? own - step
                     : row->variant == DOWN      ? own + step
                     : row->variant == BUTTERFLY ? own ^ step
                                                 : lowest | (step & ~segment);
        bool is_in_range = row->variant == UP ? source >= limit : source <= limit;
        if (!is_in_range) source = own;
        if (lanes >> source & 1) give(warp, lane, 1, value[source], origin[source]);
        else give(warp, lane, 1, ~0u, note(warp, row_of(warp, lane), lane, ABSENT_LANE, operand(warp, lane, 0) << 8 | source));
        give(warp, lane, 2, is_in_range, CLEAN);
    }
}

static u32 any_origin(Warp *warp, Lanes lanes, u32 index)
{
    FOR_LANES(lane, lanes) {
        u32 origin = operand_origin(warp, lane, index);
        if (origin) return origin;
    }
    return CLEAN;
}

// Slots: the mask, the result, and the predicate. A ballot's doubtful bits may be masked off later.
HANDLER(vote)
{
    Lanes yes = 0;
    FOR_LANES(lane, lanes) yes |= (u32)(operand(warp, lane, 2) != 0) << lane;
    u32 result = row->variant == ALL ? yes == lanes : row->variant == ANY ? yes != 0 : row->variant == UNIFORM ? !yes || yes == lanes : yes;
    u32 origin = row->variant == COUNT ? CLEAN : any_origin(warp, lanes, 2);
    FOR_LANES(lane, lanes) give(warp, lane, 1, result, origin);
}

// Slots: the mask, the result, whether all match, and the value.
HANDLER(match)
{
    u64 value[32];
    FOR_LANES(lane, lanes) value[lane] = operand(warp, lane, 3);
    FOR_LANES(lane, lanes) {
        Lanes same = 0;
        FOR_LANES(other, lanes) same |= (u32)(value[other] == value[lane]) << other;
        u32 origin = operand_origin(warp, lane, 3);
        give(warp, lane, 1, row->variant == ANY || same == lanes ? same : 0, origin);
        give(warp, lane, 2, same == lanes, origin);
    }
}

// Slots: the mask, the result, and the value.
HANDLER(reduce)
{
    u32 total = operand(warp, __builtin_ctz(lanes), 2), origin = any_origin(warp, lanes, 2);
    FOR_LANES(lane, lanes & (lanes - 1)) total = row->combine(total, operand(warp, lane, 2), 0);
    FOR_LANES(lane, lanes) give(warp, lane, 1, total, origin);
}

// These two wait for nobody. Slots: the result.
HANDLER(active_lanes) { FOR_LANES(lane, lanes) set(warp, row->slot[0], lane, lanes, CLEAN); }

// Time passes a good deal faster than on a card, so that a loop which waits for it soon ends.
HANDLER(read_clock) { FOR_LANES(lane, lanes) set(warp, row->slot[0], lane, warp->worker->steps * 64, CLEAN); }
