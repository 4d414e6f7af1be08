// Follows poison through memory, and reports it where it is used.
#include "engine.h"

// For a register or a local variable that nothing has written.
static u32 name_origin(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    Finding found = {.kind = UNINITIALISED, .line = instruction->line};
    found.pc = instruction - warp->launch->instructions;
    return report(warp, first_lane(lanes), found);
}

// A poisoned value has decided a branch or an address, or has reached an output.
static void use_poison(Warp *warp, const Instruction *instruction, u32 lane, u32 origin)
{
    if (origin < FIRST_FINDING) {
        fault(warp, instruction, lane, UNINITIALISED, 0);
        return;
    }
    Finding *found = &warp->host->findings[origin];
    if (found->is_harmful) return;
    found->is_harmful = true;
    found->line_of_use = instruction->line;
    judge(warp->host, found);
}

INLINE void require_values(Warp *warp, const Instruction *instruction, Slot slot, Lanes lanes)
{
    u32 origin = origin_of(warp, instruction, slot, lanes);
    if (LIKELY(origin == CLEAN)) return;
    use_poison(warp, instruction, first_lane(lanes & poison_of(warp, slot)->lanes), origin);
}

// Of the element at byte `at`. It is poison only if all of it is, as a struct is copied with its
// padding.
INLINE u32 load_origin(Warp *warp, Access access, u32 at)
{
    const Region *region = access.region;
    u32 last = at + access.element_size - 1;
    if (region->role == IN_LOCAL) {
        if (!has_lane(poison_of(warp, local_slot(access, last))->lanes, access.lane)) return CLEAN;
        const Poison *first = poison_of(warp, local_slot(access, at));
        if (!has_lane(first->lanes, access.lane)) return CLEAN;
        if (first->origin != CLEAN) return first->origin;
        return note(warp, access.instruction, access.lane, UNINITIALISED, access.address + at);
    }
    if (!region->origins) return CLEAN;
    u32 origin = region->origins[granule_of(access, at)];
    if (LIKELY(origin == CLEAN) || region->origins[granule_of(access, last)] == CLEAN) return CLEAN;
    if (origin >= FIRST_FINDING) return origin;
    enum Kind kind = origin == IN_FLIGHT ? PENDING_COPY : UNINITIALISED;
    return note(warp, access.instruction, access.lane, kind, access.address + at);
}

// Whether each granule that the lanes touch is clean. Each touches `size` bytes.
INLINE bool is_all_clean(const Request *request, u32 size)
{
    const u8 *origins = request->region->origins;
    u32 bits = request->region->granule_bits, granules = size >> bits;
    u32 first = request->start >> bits, last = (request->end - 1) >> bits;
    u64 any = 0;
    if (last - first < 64 * size) {
        u8 in_range = 0;
        for (u32 granule = first; granule <= last; ++granule) in_range |= origins[granule];
        if (!in_range) return true;
    }
    u32 step = MAX(MIN(granules, 8), 1);
    for (u32 at = 0; at < MAX(granules, 1); at += step) {
        SCALAR
            EACH_LANE any |= element_at(origins + (request->offsets[lane] >> bits) + at, 0, step);
    }
    return !any;
}

// Part of a slot of local memory cannot be poisoned, and is taken to be clean.
INLINE void store_origin(Warp *warp, Access access, u32 at, u32 origin)
{
    Region *region = access.region;
    u32 size = access.element_size;
    if (region->role == IN_LOCAL) {
        bool is_whole = size >= 1u << region->granule_bits;
        Lanes lane = 1u << access.lane, poisoned = origin != CLEAN && is_whole ? lane : 0;
        for (Slot slot = local_slot(access, at); slot <= local_slot(access, at + size - 1); ++slot)
            set_poison(warp, slot, lane, poisoned, origin);
        return;
    }
    if (!region->origins) return;
    if (!LIKELY(origin == CLEAN) && region->role != IN_SHARED) {
        if (region->role == OUTPUT) use_poison(warp, access.instruction, access.lane, origin);
        // The index of a finding means nothing to another launch.
        origin = region->role == OUTPUT ? CLEAN : UNWRITTEN;
    }
    u8 *origins = &region->origins[granule_of(access, at)];
    u32 granules = size >> region->granule_bits;
    origins[0] = granules ? origin : CLEAN;
    for (u32 i = 1; i < granules; ++i) origins[i] = origin;
}

// For an atomic. Returns the origin of the old value.
INLINE u32 update_origin(Warp *warp, Access access, u32 operand_origin)
{
    // An exchange replaces whatever was there, so that need not have been a value.
    bool replaces = access.instruction->flags & REPLACES;
    bool reads = !replaces || access.instruction->flags & RESULT_IS_USED;
    u32 old_origin = reads ? load_origin(warp, access, 0) : CLEAN;
    store_origin(warp, access, 0, operand_origin || replaces ? operand_origin : old_origin);
    return old_origin;
}
