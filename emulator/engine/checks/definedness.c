// Follows poison through memory, and reports it where it is used.
#include "engine.h"

// For a register or a local variable that nothing has written, or that wgmma is still writing.
static u32 name_origin(Warp *warp, const Instruction *instruction, Lanes lanes, bool is_pending)
{
    // An optimiser may move arithmetic past the wait, and a card's assembler then moves it back.
    if (is_pending && !warp->launch->is_optimised)
        refuse(warp, instruction, first_lane(lanes), MISSING_WAIT, FOR_SUMS, 0, 0);
    if (is_pending) return CLEAN;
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

// An operand that steers its instruction.
INLINE u64 checked_value(Warp *warp, const Instruction *instruction, u32 index, u32 lane)
{
    require_values(warp, instruction, instruction->slot[index], 1u << lane);
    return get(warp, instruction->slot[index], lane);
}

// For poison in shared or global memory, of which the last byte read has the origin `last`.
RARE u32 name_loaded_origin(Warp *warp, Access access, u32 at, u32 first, u32 last)
{
    bool is_shared = access.region->role == IN_SHARED;
    if (first == CLEAN && last == CUT_SHORT && !is_shared)
        note(warp, access.instruction, access.lane, PARTLY_WRITTEN, access.address + at);
    if (first == CLEAN || last == CLEAN) return CLEAN;
    if (first >= FIRST_FINDING && is_shared) return first;
    Finding found = {
        .kind = first == IN_FLIGHT ? PENDING_COPY : UNINITIALISED,
        .line = access.instruction->line,
        .address = access.address + at,
        .loaded_origin = first >= FIRST_FINDING && first != CUT_SHORT ? first : CLEAN,
    };
    return report(warp, access.lane, found);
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
    u32 of_first = region->origins[granule_of(access, at)];
    u32 of_last = region->origins[granule_of(access, last)];
    if (LIKELY(of_last == CLEAN)) return CLEAN;
    return name_loaded_origin(warp, copy_of(access), at, of_first, of_last);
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

// The origin that poison has in global memory. The index of a finding would mean nothing to
// another launch.
RARE u32 lasting_origin(Warp *warp, Access access, u32 origin)
{
    u32 lasting = UNWRITTEN;
    if (warp->launch->name_store && origin >= FIRST_FINDING) {
        Finding *found = &warp->host->findings[origin];
        if (found->is_harmful) return CLEAN;
        if (found->line_of_store != access.instruction->line || !found->stored_origin) {
            found->line_of_store = access.instruction->line;
            found->stored_origin = warp->launch->name_store(found);
        }
        lasting = found->stored_origin;
        // It may be the padding of a struct.
        if (lasting == UNWRITTEN && access.region->role == OUTPUT) return CLEAN;
    }
    if (access.region->role != OUTPUT) return lasting;
    use_poison(warp, access.instruction, access.lane, origin);
    return CLEAN;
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
    if (!LIKELY(origin == CLEAN) && region->role != IN_SHARED)
        origin = lasting_origin(warp, copy_of(access), origin);
    u8 *origins = &region->origins[granule_of(access, at)];
    u32 granules = size >> region->granule_bits;
    origins[0] = granules ? origin : CLEAN;
    for (u32 i = 1; i < granules; ++i) origins[i] = origin;
}

// ---- For asynchronous work, which has an origin for each byte
RARE void name_loaded_origins(Warp *warp, Access access, u8 *origins)
{
    u32 previous = CLEAN, named = CLEAN;
    for (u32 at = 0; at < access.size; ++at) {
        u32 origin = access.region->origins[granule_of(access, at)];
        if (origin != previous) named = name_loaded_origin(warp, access, at, origin, origin);
        previous = origin;
        origins[at] = named;
    }
}

// True if all are clean.
INLINE bool load_origins(Warp *warp, Access access, u8 *origins)
{
    const u8 *stored = access.region->origins;
    u64 first = granule_of(access, 0), count = granule_of(access, access.size - 1) + 1 - first;
    u32 any = CLEAN;
    if (stored && count == 4) any = element_at(stored + first, 0, 4);
    else
        for (u64 i = 0; stored && i < count; ++i) any |= stored[first + i];
    if (any) name_loaded_origins(warp, copy_of(access), origins);
    else __builtin_memset(origins, CLEAN, access.size);
    return !any;
}

// `origins` is null if all are clean.
INLINE void store_origins(Warp *warp, Access access, const u8 *origins)
{
    if (!access.region->origins) return;
    u64 first = granule_of(access, 0), granules = granule_of(access, access.size - 1) - first + 1;
    __builtin_memset(access.region->origins + first, CLEAN, granules);
    access.element_size = 1 << access.region->granule_bits;
    for (u32 at = 0; origins && at < access.size; at += access.element_size)
        if (origins[at]) store_origin(warp, access, at, origins[at]);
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
