// How an instruction reaches memory. Each of these moves the bytes, and tells the observers.
#include "engine.h"

// The most bytes, and the most elements, in one lane's access.
enum { LARGEST_ACCESS = 64, MOST_ELEMENTS = 8 };

// `count` elements of `size` bytes, aligned to their whole, in the instruction's own space.
INLINE Access access_of(const Instruction *instruction, Lanes lanes, enum Action action, u32 size,
                        u32 count)
{
    return (Access){
        .instruction = instruction,
        .lanes = lanes,
        .action = action,
        .space = instruction->space,
        .size = size * count,
        .element_size = size,
        .alignment = size * count,
    };
}

// Comes first, once for the warp. It finds each lane's address: a slot plus the instruction's
// offset.
INLINE void start_request(Warp *warp, Access access, Slot slot, u64 *addresses)
{
    s64 offset = access.instruction->offset;
    if (slot & WIDE) EACH_LANE addresses[lane] = ((u64 *)slot_at(warp, slot))[lane] + offset;
    else EACH_LANE addresses[lane] = warp->value[slot][lane] + offset;
    if (access.space == SHARED) EACH_LANE addresses[lane] = (u64)SHARED_WINDOW << WINDOW_BITS | (u32)addresses[lane];
    if (access.lanes) on_request(warp, access, slot, addresses);
}

INLINE Access at_address(Warp *warp, Access access, u32 lane, u64 address)
{
    access.lane = lane;
    access.address = address;
    locate(warp, &access);
    return access;
}

INLINE bool is_whole_slots(Access access)
{
    return access.region->granule_bits == 2 && access.size % 4 == 0 && access.offset % 4 == 0;
}

INLINE void copy_out(Warp *warp, Access access, u8 *bytes)
{
    if (access.region->role != IN_LOCAL)
        __builtin_memcpy(bytes, access.region->bytes + access.offset, access.size);
    else if (is_whole_slots(access))
        for (u32 at = 0; at < access.size; at += 4)
            __builtin_memcpy(bytes + at, local_byte(warp, access, at), 4);
    else
        for (u32 at = 0; at < access.size; ++at) bytes[at] = *local_byte(warp, access, at);
}

INLINE void copy_in(Warp *warp, Access access, const u8 *bytes)
{
    if (access.region->role != IN_LOCAL)
        __builtin_memcpy(access.region->bytes + access.offset, bytes, access.size);
    else if (is_whole_slots(access))
        for (u32 at = 0; at < access.size; at += 4)
            __builtin_memcpy(local_byte(warp, access, at), bytes + at, 4);
    else
        for (u32 at = 0; at < access.size; ++at) *local_byte(warp, access, at) = bytes[at];
}

// Gives the bytes, and the origin of each element. What is dropped reads as NaN, or as -1.
INLINE void read_memory(Warp *warp, Access access, u32 lane, u64 address, u8 *bytes, u32 *origins)
{
    access = at_address(warp, access, lane, address);
    u32 refusal = on_access(warp, access);
    if (LIKELY(refusal == CLEAN)) {
        copy_out(warp, access, bytes);
        after_read(warp, access, bytes, origins);
        return;
    }
    __builtin_memset(bytes, 0xff, access.size);
    for (u32 i = 0; i < access.size / access.element_size; ++i) origins[i] = refusal;
}

// False if it was dropped.
INLINE bool write_memory(Warp *warp, Access access, u32 lane, u64 address, const u8 *bytes,
                         const u32 *origins)
{
    access = at_address(warp, access, lane, address);
    if (on_access(warp, access) != CLEAN) return false;
    Granules changed = before_write(warp, access, bytes, origins);
    if (access.region->role != READ_ONLY) copy_in(warp, access, bytes);
    after_write(warp, access, changed);
    return true;
}

// Other threads of the host may update the same word. Returns the old value, and gives the new.
#define DEFINE_EXCHANGE(type)                                                                      \
    static u64 exchange_##type(const Instruction *instruction, type *word, u64 b, u64 c, u64 *new) \
    {                                                                                              \
        type old = __atomic_load_n(word, __ATOMIC_RELAXED);                                        \
        do *new = instruction->combine(old, b, c);                                                 \
        while (!__atomic_compare_exchange_n(word, &old, (type) * new, false, __ATOMIC_SEQ_CST,     \
                                            __ATOMIC_RELAXED));                                    \
        return old;                                                                                \
    }
DEFINE_EXCHANGE(u16)
DEFINE_EXCHANGE(u32)
DEFINE_EXCHANGE(u64)

// Combines a word with two operands, atomically, and returns its old value. `origin` is that of
// the operand, and becomes that of the old value.
INLINE u64 update_memory(Warp *warp, Access access, u32 lane, u64 address, u64 b, u64 c,
                         u32 *origin)
{
    access = at_address(warp, access, lane, address);
    u32 refusal = on_access(warp, access);
    if (refusal != CLEAN) {
        *origin = refusal;
        return -1;
    }
    *origin = before_update(warp, access, *origin);
    void *word = access.region->bytes + access.offset;
    u64 old = 0, new, scratch_copy = 0;
    if (access.region->role == READ_ONLY) word = __builtin_memcpy(&scratch_copy, word, access.size);
    // A floating-point sum has no second operand, and takes whether to flush in its place.
    if (access.instruction->flags & FLUSHES) c = access.region->role != IN_SHARED;
    if (access.size == 2) old = exchange_u16(access.instruction, word, b, c, &new);
    else if (access.size == 4) old = exchange_u32(access.instruction, word, b, c, &new);
    else old = exchange_u64(access.instruction, word, b, c, &new);
    after_update(warp, access, old, new);
    return old;
}

// An asynchronous read is first made at once, into `copy`. This ends it.
INLINE void end_read(Warp *warp, Access access, u32 lane, u64 address, u64 copy, bool is_own_wait)
{
    access = at_address(warp, access, lane, address);
    if (!is_inside(access, access.size)) return;
    Access target = at_address(warp, (Access){}, lane, copy);
    on_end_of_read(warp, access, target.region->bytes + target.offset, is_own_wait);
}

// An asynchronous write is first made with the origin IN_FLIGHT. This ends it.
INLINE void land_write(Warp *warp, Access access, u32 lane, u64 address, u32 origin,
                       bool is_own_wait)
{
    on_landing(warp, at_address(warp, access, lane, address), origin, is_own_wait);
}

// For an asynchronous write that outlasts the landing of another, which may have had its address.
INLINE void keep_in_flight(Warp *warp, Access access, u32 lane, u64 address)
{
    on_still_in_flight(warp, at_address(warp, access, lane, address));
}

// ---- Work that moves its bytes at once, and that the observers take to last until it is waited
// for. Each byte has an origin.
// True if all are clean.
INLINE bool read_asynchronously(Warp *warp, Sweep *sweep, Access access, u8 *bytes, u8 *origins)
{
    u32 refusal = on_asynchronous_access(warp, sweep, access);
    if (LIKELY(refusal == CLEAN)) {
        __builtin_memcpy(bytes, access.region->bytes + access.offset, access.size);
        return load_origins(warp, access, origins);
    }
    __builtin_memset(bytes, 0xff, access.size);
    __builtin_memset(origins, refusal, access.size);
    return false;
}

// `origins` is null if all are clean.
INLINE void write_asynchronously(Warp *warp, Sweep *sweep, Access access, const u8 *bytes,
                                 const u8 *origins)
{
    access.new_bytes = bytes;
    if (on_asynchronous_access(warp, sweep, access) != CLEAN) return;
    if (access.region->role != READ_ONLY) copy_in(warp, access, bytes);
    after_asynchronous_write(warp, access, origins);
}

// For bytes that a write is about to be observed for.
INLINE void peek_with_origins(Warp *warp, Access access, u8 *bytes, u8 *origins)
{
    if (!is_inside(access, access.size)) return;
    copy_out(warp, access, bytes);
    load_origins(warp, access, origins);
}

// For printf, and so unobserved. False if the address is not in memory.
EXPORT bool peek(Warp *warp, u32 lane, u64 address, u32 size, u8 *bytes)
{
    Access access = at_address(warp, (Access){.size = size}, lane, address);
    if (!is_inside(access, size)) return false;
    copy_out(warp, access, bytes);
    return true;
}
