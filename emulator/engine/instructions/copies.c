// cp.async. The bytes move at once, but are poison until their group is waited for.
#include "engine.h"

enum { LARGEST_COPY = 16 };

INLINE Access target_access(const Instruction *instruction, Lanes lanes)
{
    Access access = access_of(instruction, lanes, WRITES, instruction->size, 1);
    access.space = SHARED;
    return access;
}

static bool make_room_for_copies(Warp *warp)
{
    if (warp->copy_count + 32 <= warp->copy_room) return true;
    u32 room = 2 * warp->copy_room + 32;
    Copy *larger = realloc(warp->copies, room * sizeof(Copy));
    if (!larger) return false;
    warp->copies = larger;
    warp->copy_room = room;
    return true;
}

// Slots: the target, the source, and how many bytes of the source to read. The rest are zeros.
HANDLER(start_copy)
{
    const Slot *slot = instruction->slot;
    if (!make_room_for_copies(warp)) {
        fault(warp, instruction, 0, EXHAUSTED, 0);
        return;
    }
    Lanes reading = 0;
    FOR_LANES(lane, lanes) reading |= (u32)(get(warp, slot[2], lane) != 0) << lane;
    Access target = target_access(instruction, lanes);
    Access source = access_of(instruction, reading, READS, instruction->size, 1);
    source.space = GLOBAL;
    u64 targets[32], sources[32];
    start_request(warp, target, slot[0], targets);
    start_request(warp, source, slot[1], sources);
    FOR_LANES(lane, lanes) {
        u8 bytes[LARGEST_COPY] = {};
        u32 origin = CLEAN, in_flight = IN_FLIGHT;
        source.size = source.element_size = MIN(get(warp, slot[2], lane), instruction->size);
        if (source.size) read_memory(warp, source, lane, sources[lane], bytes, &origin);
        if (write_memory(warp, target, lane, targets[lane], bytes, &in_flight))
            warp->copies[warp->copy_count++] =
                (Copy){instruction, targets[lane], warp->groups[lane], lane, origin};
    }
}

HANDLER(commit_copies)
{
    FOR_LANES(lane, lanes) ++warp->groups[lane];
}

// Its offset is how many of the latest groups may still be under way.
HANDLER(wait_for_copies)
{
    u32 kept = 0;
    for (u32 i = 0; i < warp->copy_count; ++i) {
        Copy copy = warp->copies[i];
        bool is_due = copy.group + instruction->offset < warp->groups[copy.lane];
        if (is_due && has_lane(lanes, copy.lane))
            land_write(warp, target_access(copy.instruction, lanes), copy.lane, copy.target,
                       copy.origin);
        else warp->copies[kept++] = copy;
    }
    if (kept == warp->copy_count) return;
    warp->copy_count = kept;
    for (const Copy *copy = warp->copies; copy < warp->copies + kept; ++copy)
        keep_in_flight(warp, target_access(copy->instruction, lanes), copy->lane, copy->target);
}
