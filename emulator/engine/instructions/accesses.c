// Loads, stores, atomics and fences.
#include "engine.h"

INLINE void load_elements(Warp *warp, const Instruction *instruction, Lanes lanes, u32 size,
                          u32 count)
{
    Access access = access_of(instruction, lanes, READS, size, count);
    u64 addresses[32];
    start_request(warp, access, instruction->slot[0], addresses);
    FOR_LANES(lane, lanes) {
        u8 bytes[LARGEST_ACCESS];
        u32 origins[MOST_ELEMENTS];
        read_memory(warp, access, lane, addresses[lane], bytes, origins);
        for (u32 i = 0; i < count; ++i) {
            u64 value = 0;
            __builtin_memcpy(&value, bytes + i * size, size);
            if (instruction->flags & SIGN_EXTENDS) value = sign_extended(value, 8 * size);
            set(warp, instruction->slot[1 + i], lane, value, origins[i]);
        }
    }
}

INLINE void store_elements(Warp *warp, const Instruction *instruction, Lanes lanes, u32 size,
                           u32 count)
{
    Access access = access_of(instruction, lanes, WRITES, size, count);
    u64 addresses[32];
    start_request(warp, access, instruction->slot[0], addresses);
    FOR_LANES(lane, lanes) {
        u8 bytes[LARGEST_ACCESS];
        u32 origins[MOST_ELEMENTS];
        for (u32 i = 0; i < count; ++i) {
            u64 value = get(warp, instruction->slot[1 + i], lane);
            __builtin_memcpy(bytes + i * size, &value, size);
            origins[i] = origin_of(warp, instruction, instruction->slot[1 + i], 1u << lane);
        }
        write_memory(warp, access, lane, addresses[lane], bytes, origins);
    }
}

// The usual widths get code of their own.
#define BY_WIDTH(function)                                                      \
    u32 size = instruction->size, count = instruction->count;                   \
    if (size == 4 && count == 1) function(warp, instruction, lanes, 4, 1);      \
    else if (size == 4 && count == 4) function(warp, instruction, lanes, 4, 4); \
    else if (size == 8 && count == 1) function(warp, instruction, lanes, 8, 1); \
    else if (size == 2 && count == 1) function(warp, instruction, lanes, 2, 1); \
    else function(warp, instruction, lanes, size, count)

// Slots: the address, then each element.
HANDLER(load)
{
    BY_WIDTH(load_elements);
}
HANDLER(store)
{
    BY_WIDTH(store_elements);
}

// Slots: the address, the result, and two operands.
HANDLER(atomic)
{
    const Slot *slot = instruction->slot;
    Access access = access_of(instruction, lanes, UPDATES, instruction->size, 1);
    u64 addresses[32];
    start_request(warp, access, slot[0], addresses);
    u32 flip = lane_flip(warp->host);
    for (u32 turn = 0; turn < 32; ++turn) {
        u32 lane = turn ^ flip;
        if (!has_lane(lanes, lane)) continue;
        u64 b = get(warp, slot[2], lane), c = get(warp, slot[3], lane);
        u32 origin = origin_of(warp, instruction, slot[2], 1u << lane);
        u64 old = update_memory(warp, access, lane, addresses[lane], b, c, &origin);
        set(warp, slot[1], lane, old, origin);
    }
}

HANDLER(fence)
{
    on_fence(warp, instruction, lanes);
}
