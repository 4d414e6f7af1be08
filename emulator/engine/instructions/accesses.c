// Loads, stores, atomics and fences.
#include "engine.h"

// ---- For the whole warp
INLINE void put_element(Warp *warp, const Instruction *instruction, u32 i, Lanes lanes, u32 size,
                        u64 *values)
{
    if (size < 8 && instruction->flags & SIGN_EXTENDS) EACH_LANE values[lane] = sign_extended(values[lane], 8 * size);
    put_lanes(warp, instruction->slot[1 + i], lanes, values);
}

// An unoptimised build keeps the sums of wgmma in local memory. False if these are no such sums.
INLINE bool move_pending(Warp *warp, Slot target, Slot source, Lanes lanes)
{
    Poison poison = *poison_of(warp, source);
    if (LIKELY(poison.origin < FIRST_PENDING) || lanes & ~poison.lanes || source & WIDE)
        return false;
    put_words(warp, target, lanes, warp->value[source]);
    set_poison(warp, target, lanes, lanes, poison.origin);
    return true;
}

INLINE bool load_local_together(Warp *warp, Access access, const u64 *addresses, u32 count)
{
    u32 size = access.element_size, slots = size == 8 ? 2 : 1;
    Slot first = common_local_slot(warp, access, addresses);
    if (!first) return false;
    if (size == 4 && count == 1 &&
        move_pending(warp, access.instruction->slot[1], first, access.lanes))
        return true;
    for (Slot slot = first; slot < first + count * slots; ++slot)
        if (poison_of(warp, slot)->lanes & access.lanes) return false;
    for (u32 i = 0; i < count; ++i) {
        u64 values[32];
        const u32 *low = warp->value[first + i * slots], *high = low + 32;
        EACH_LANE
            values[lane] =
                size == 8 ? low[lane] | (u64)high[lane] << 32 : low[lane] & low_bits(8 * size);
        put_element(warp, access.instruction, i, access.lanes, size, values);
    }
    return true;
}

INLINE bool load_together(Warp *warp, Access access, const u64 *addresses, u32 count)
{
    if (load_local_together(warp, access, addresses, count)) return true;
    u32 size = access.element_size;
    LINED_UP u8 bytes[32 * LARGEST_ACCESS];
    if (!read_together(warp, access, addresses, bytes)) return false;
    for (u32 i = 0; i < count; ++i) {
        if (size <= 4 && !(access.instruction->flags & SIGN_EXTENDS)) {
            LINED_UP u32 words[32];
            EACH_LANE words[lane] = element_at(bytes, lane * count + i, size);
            put_words(warp, access.instruction->slot[1 + i], access.lanes, words);
        } else {
            LINED_UP u64 values[32];
            EACH_LANE values[lane] = element_at(bytes, lane * count + i, size);
            put_element(warp, access.instruction, i, access.lanes, size, values);
        }
    }
    return true;
}

INLINE void store_local_together(Warp *warp, Access access, Slot first, u32 count)
{
    for (u32 i = 0; i < count; ++i) {
        u64 values[32];
        get_lanes(warp, access.instruction->slot[1 + i], values);
        put_lanes(warp, first++, access.lanes, values);
        if (access.element_size < 8) continue;
        EACH_LANE values[lane] >>= 32;
        put_lanes(warp, first++, access.lanes, values);
    }
}

// Returns the lanes that are left.
INLINE Lanes store_together(Warp *warp, Access access, const u64 *addresses, u32 count)
{
    const Slot *elements = access.instruction->slot + 1;
    Slot local = common_local_slot(warp, access, addresses);
    if (local && access.size == 4 && count == 1 &&
        move_pending(warp, local, elements[0], access.lanes))
        return 0;
    for (u32 i = 0; i < count; ++i)
        if (poison_of(warp, elements[i])->lanes & access.lanes) return access.lanes;
    if (local) {
        store_local_together(warp, access, local, count);
        return 0;
    }
    LINED_UP u8 bytes[32 * LARGEST_ACCESS];
    for (u32 i = 0; i < count; ++i) {
        u32 size = access.element_size;
        const u64 *wide = slot_at(warp, elements[i]);
        const u32 *words = slot_at(warp, elements[i]);
        if (elements[i] & WIDE) EACH_LANE set_element_at(bytes, lane * count + i, size, wide[lane]);
        else EACH_LANE set_element_at(bytes, lane * count + i, size, words[lane]);
    }
    return write_together(warp, access, addresses, bytes, CLEAN);
}

// ---- Lane by lane
static void load_each_lane(Warp *warp, const Instruction *instruction, Lanes lanes,
                           const u64 *addresses)
{
    u32 size = instruction->size, count = instruction->count;
    Access access = access_of(instruction, lanes, READS, size, count);
    FOR_LANES(lane, lanes) {
        u8 bytes[LARGEST_ACCESS];
        u32 origins[MOST_ELEMENTS];
        read_memory(warp, access, lane, addresses[lane], bytes, origins);
        for (u32 i = 0; i < count; ++i) {
            u64 value = element_at(bytes, i, size);
            if (instruction->flags & SIGN_EXTENDS) value = sign_extended(value, 8 * size);
            set(warp, instruction->slot[1 + i], lane, value, origins[i]);
        }
    }
}

static void store_each_lane(Warp *warp, const Instruction *instruction, Lanes lanes,
                            const u64 *addresses)
{
    u32 size = instruction->size, count = instruction->count;
    Access access = access_of(instruction, lanes, WRITES, size, count);
    FOR_LANES(lane, lanes) {
        u8 bytes[LARGEST_ACCESS];
        u32 origins[MOST_ELEMENTS];
        for (u32 i = 0; i < count; ++i) {
            set_element_at(bytes, i, size, get(warp, instruction->slot[1 + i], lane));
            bool is_local = window_of(addresses[lane]) == LOCAL_WINDOW;
            origins[i] =
                origin_for(warp, instruction, instruction->slot[1 + i], 1u << lane, is_local);
        }
        write_memory(warp, access, lane, addresses[lane], bytes, origins);
    }
}

INLINE void load_elements(Warp *warp, const Instruction *instruction, Lanes lanes, u32 size,
                          u32 count)
{
    Access access = access_of(instruction, lanes, READS, size, count);
    LINED_UP u64 addresses[32];
    start_request(warp, access, instruction->slot[0], addresses);
    if (!load_together(warp, access, addresses, count))
        load_each_lane(warp, instruction, lanes, addresses);
}

INLINE void store_elements(Warp *warp, const Instruction *instruction, Lanes lanes, u32 size,
                           u32 count)
{
    Access access = access_of(instruction, lanes, WRITES, size, count);
    LINED_UP u64 addresses[32];
    start_request(warp, access, instruction->slot[0], addresses);
    Lanes left = store_together(warp, access, addresses, count);
    if (left) store_each_lane(warp, instruction, left, addresses);
}

// The usual widths get code of their own.
#define BY_WIDTH(function)                                                      \
    u32 size = instruction->size, count = instruction->count;                   \
    if (size == 4 && count == 1) function(warp, instruction, lanes, 4, 1);      \
    else if (size == 4 && count == 4) function(warp, instruction, lanes, 4, 4); \
    else if (size == 4 && count == 2) function(warp, instruction, lanes, 4, 2); \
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
    LINED_UP u64 addresses[32];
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

HANDLER(proxy_fence)
{
    on_proxy_fence(warp, lanes, instruction->space);
}
