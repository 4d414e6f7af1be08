// Finds threads that do not meet as a barrier or a warp's collective needs them to.
#include "engine.h"

static void check_own_masks(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    Slot masks = instruction->slot[0];
    if (is_uniform(warp, masks, lanes)) lanes &= ~get(warp, masks, first_lane(lanes));
    FOR_LANES(lane, lanes) {
        Lanes mask = get(warp, masks, lane);
        if (!has_lane(mask, lane)) fault(warp, instruction, lane, OWN_LANE_MISSING, mask);
    }
}

// False if the collective cannot run with only these lanes.
static bool check_whole_warp(Warp *warp, const Instruction *instruction, Lanes group)
{
    if (!(instruction->flags & ALIGNED) || group == ALL_LANES) return true;
    fault(warp, instruction, first_lane(group), PARTIAL_WARP, group);
    return false;
}

// Returns the origin of what a lane gets that shuffles from one which takes no part.
static u32 note_absent_lane(Warp *warp, u32 lane, u32 source)
{
    u64 mask = operand(warp, lane, 0);
    return note(warp, instruction_of(warp, lane), lane, ABSENT_LANE, mask << 8 | source);
}

RARE void report_divergence(Warp *warp, u32 lane, u32 other_pc)
{
    Finding found = {
        .kind = DIVERGENT_BARRIER,
        .line = instruction_of(warp, lane)->line,
        .other_line = warp->launch->instructions[other_pc].line,
        .is_harmful = true,
    };
    report(warp, lane, found);
}

// A __syncthreads() must be the very same one for a warp's lanes, and for a block's warps.
// `instruction` is that of the first lane.
INLINE void check_same_barrier(Warp *warp, const Instruction *instruction, const Barrier *barrier)
{
    u32 first = first_lane(warp->live), pc = instruction - warp->launch->instructions;
    if (!(instruction->flags & ALIGNED)) return;
    FOR_LANES(lane, warp->live & ~lanes_with(warp->pc, pc)) report_divergence(warp, lane, pc);
    bool others_are_aligned = warp->launch->instructions[barrier->pc].flags & ALIGNED;
    if (barrier->pc != pc && !barrier->expected && others_are_aligned)
        report_divergence(warp, first, barrier->pc);
}

// The finding's address is 1 if those threads did take part in an earlier barrier.
static void note_exits_before(Block *block, const Barrier *barrier)
{
    if (barrier->expected) return;
    block->has_met |= !block->has_exits;
    if (!block->has_exits) return;
    FOR_LANES(index, barrier->waiting) {
        Warp *warp = &block->warps[index];
        const Instruction *waiting_at = instruction_of(warp, first_lane(warp->at_barrier));
        note(warp, waiting_at, 0, BARRIER_AFTER_EXIT, block->has_met);
    }
}
