// What calls of functions leave behind once they are inlined.
#include "engine.h"

// A function's local variables start each call unwritten. Slots: the first. The offset counts them.
HANDLER(forget)
{
    for (u32 i = 0; i < instruction->offset; ++i)
        set_poison(warp, instruction->slot[0] + i, lanes, lanes, CLEAN);
}

// Slots: the result, the format, and the address of the arguments.
HANDLER(print)
{
    const Slot *slot = instruction->slot;
    FOR_LANES(lane, lanes) {
        u64 format = get(warp, slot[1], lane), arguments = get(warp, slot[2], lane);
        s32 taken =
            warp->launch->is_printing ? warp->launch->print(warp, lane, format, arguments) : 0;
        set(warp, slot[0], lane, taken, CLEAN);
    }
}

// These are called by checks that the compiler put in. Slots: the index, or the count.
HANDLER(bad_index)
{
    u32 lane = first_lane(lanes);
    suspect_index(warp, instruction, lane, get(warp, instruction->slot[0], lane));
}

// In Python each index must be within its own axis, wherever the array lies. Slots: the index,
// the length of its axis, and the number of axes.
HANDLER(bad_axis)
{
    const Slot *slot = instruction->slot;
    u32 lane = first_lane(lanes);
    suspect_axis(warp, instruction, lane, get(warp, slot[0], lane), get(warp, slot[1], lane));
    if (get(warp, slot[2], lane) > 1) settle_suspect_index(warp, true);
}

HANDLER(bad_shift)
{
    u32 lane = first_lane(lanes);
    note(warp, instruction, lane, BAD_SHIFT, get(warp, instruction->slot[0], lane));
}

// For a trap, a failed assertion, or a call that cannot be followed.
HANDLER(give_up)
{
    fault(warp, instruction, first_lane(lanes), instruction->fault, 0);
}
