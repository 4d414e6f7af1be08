// cp.async. The bytes move at once, but are poison until they are waited for.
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

INLINE void add_copy(Warp *warp, Copy copy)
{
    copy.group = warp->groups[copy.lane];
    warp->copies[warp->copy_count++] = copy;
}

// For the widest copies, of which each reads all or nothing. Returns the lanes that are left.
static Lanes start_copies_together(Warp *warp, Access target, const u64 *targets, Access source,
                                   const u64 *sources)
{
    const Instruction *instruction = target.instruction;
    Slot sizes = instruction->slot[2];
    if (instruction->size != LARGEST_COPY || sizes & WIDE) return target.lanes;
    if (source.lanes & ~lanes_with(warp->value[sizes], LARGEST_COPY)) return target.lanes;
    source.size = target.size = LARGEST_COPY;
    LINED_UP u8 bytes[32][LARGEST_COPY];
    if (source.lanes && !read_together(warp, source, sources, *bytes)) return target.lanes;
    FOR_LANES(lane, ~source.lanes) __builtin_memset(bytes[lane], 0, LARGEST_COPY);
    Lanes left = write_together(warp, target, targets, *bytes, IN_FLIGHT);
    FOR_LANES(lane, target.lanes & ~left) {
        Copy copy = {instruction, targets[lane], sources[lane], .lane = lane};
        copy.source_size = has_lane(source.lanes, lane) ? LARGEST_COPY : 0;
        add_copy(warp, copy);
    }
    return left;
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
    LINED_UP u64 targets[32], sources[32];
    start_request(warp, target, slot[0], targets);
    start_request(warp, source, slot[1], sources);
    FOR_LANES(lane, start_copies_together(warp, target, targets, source, sources)) {
        u8 bytes[LARGEST_COPY] = {};
        u32 origin = CLEAN, in_flight = IN_FLIGHT;
        u32 wanted = get(warp, slot[2], lane);
        if (wanted > instruction->size) fault(warp, instruction, lane, BAD_COPY_SIZE, wanted);
        source.size = source.element_size = MIN(wanted, instruction->size);
        if (source.size) read_memory(warp, source, lane, sources[lane], bytes, &origin);
        if (!write_memory(warp, target, lane, targets[lane], bytes, &in_flight)) continue;
        Copy copy = {instruction, targets[lane], sources[lane], .lane = lane, .origin = origin};
        copy.source_size = source.size;
        add_copy(warp, copy);
    }
}

HANDLER(commit_copies)
{
    FOR_LANES(lane, lanes) ++warp->groups[lane];
}

static void land(Warp *warp, Copy copy, bool is_own_wait)
{
    Access target = target_access(copy.instruction, 1u << copy.lane);
    Access source = access_of(copy.instruction, target.lanes, READS, copy.source_size, 1);
    source.space = GLOBAL;
    if (source.size) end_read(warp, source, copy.lane, copy.source, copy.target, is_own_wait);
    land_write(warp, target, copy.lane, copy.target, copy.origin, is_own_wait);
}

// After some have landed. Those that are left are the first `kept`.
static void keep_copies(Warp *warp, u32 kept)
{
    if (kept == warp->copy_count) return;
    warp->copy_count = kept;
    for (const Copy *copy = warp->copies; copy < warp->copies + kept; ++copy)
        keep_in_flight(warp, target_access(copy->instruction, 1u << copy->lane), copy->lane,
                       copy->target);
}

// Its offset is how many of the latest groups may still be under way.
HANDLER(wait_for_copies)
{
    u32 kept = 0;
    for (u32 i = 0; i < warp->copy_count; ++i) {
        Copy copy = warp->copies[i];
        bool is_due = copy.group + instruction->offset < warp->groups[copy.lane];
        if (is_due && has_lane(lanes, copy.lane)) land(warp, copy, true);
        else warp->copies[kept++] = copy;
    }
    keep_copies(warp, kept);
}

// The lanes' copies so far will be done when a phase is. Slots: the mbarrier, and the token of an
// arrival in that phase.
HANDLER(attach_copies)
{
    for (Copy *copy = warp->copies; copy < warp->copies + warp->copy_count; ++copy) {
        if (copy->barrier || !has_lane(lanes, copy->lane)) continue;
        copy->barrier = (u32)get(warp, instruction->slot[0], copy->lane);
        copy->phase = get(warp, instruction->slot[1], copy->lane) >> 63;
    }
}

// Until some thread has seen a phase end, the copies of that phase need not have landed.
static void land_attached(Block *block, u32 barrier, u32 current_phase)
{
    for (Warp *warp = block->warps; warp < block->warps + block->warp_count; ++warp) {
        u32 kept = 0;
        for (u32 i = 0; i < warp->copy_count; ++i) {
            Copy copy = warp->copies[i];
            if (copy.barrier == barrier && copy.phase != current_phase) land(warp, copy, false);
            else warp->copies[kept++] = copy;
        }
        keep_copies(warp, kept);
    }
}
