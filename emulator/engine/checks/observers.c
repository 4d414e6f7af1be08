// The events that the checks watch. Only this file knows which check watches which event.
#include "engine.h"

INLINE bool is_watched_for_races(Access access)
{
    return access.region->written;
}

// ---- Once for a warp, before its lanes' accesses. `slot` held the addresses.
INLINE void on_request(Warp *warp, Access access, Slot slot, const u64 *addresses)
{
    require_values(warp, access.instruction, slot, access.lanes);
    if (warp->suspect)
        settle_suspect_index(warp, window_of(addresses[first_lane(access.lanes)]) == LOCAL_WINDOW);
    count_traffic(warp, access, addresses);
    if (access.action != READS && access.instruction->flags & RELEASES)
        order_by_fence(warp, access.instruction, access.lanes);
}

// For an instruction that needs more of an address than each of its accesses does.
INLINE void on_alignment_needed(Warp *warp, Access access, u64 address, u32 alignment)
{
    check_alignment(warp, access, address, alignment);
}

// ---- For each lane
// Returns CLEAN, or the finding for which the access must be dropped.
INLINE u32 on_access(Warp *warp, Access access)
{
    return check_bounds(warp, access);
}

// Gives the origin of each element.
INLINE void after_read(Warp *warp, Access access, const u8 *bytes, u32 *origins)
{
    if (is_watched_for_races(access)) {
        if (manner_of(access) == ATOMIC_READ) acquire(warp, access);
        watch_reader(warp, access, false);
    }
    for (u32 at = 0, i = 0; at < access.size; at += access.element_size, ++i)
        origins[i] = load_origin(warp, access, at);
    if (access.instruction->flags & (VOLATILE | ATOMIC)) {
        u64 value = 0;
        __builtin_memcpy(&value, bytes, MIN(access.element_size, sizeof value));
        note_poll(warp, access, value);
    }
}

// What it returns is for `after_write`.
INLINE Granules before_write(Warp *warp, Access access, const u8 *bytes, const u32 *origins)
{
    for (u32 at = 0, i = 0; at < access.size; at += access.element_size, ++i)
        store_origin(warp, access, at, origins[i]);
    if (access.region->role == READ_ONLY) check_unchanged(warp, access, bytes);
    bool is_plain = is_watched_for_races(access) && manner_of(access) == PLAIN_WRITE;
    return is_plain ? check_write(warp, access, bytes) : 0;
}

INLINE void after_write(Warp *warp, Access access, Granules agreed)
{
    if (!is_watched_for_races(access)) return;
    note_change(warp);
    if (manner_of(access) == PLAIN_WRITE) {
        record_write(warp, access, agreed);
    } else {
        watch_reader(warp, access, false);
        release(warp, access);
    }
}

// Returns the origin of the old value.
INLINE u32 before_update(Warp *warp, Access access, u32 operand_origin)
{
    u32 origin = update_origin(warp, access, operand_origin);
    if (is_watched_for_races(access)) {
        bool is_used = access.instruction->flags & RESULT_IS_USED;
        if (is_used) acquire(warp, access);
        watch_reader(warp, access, is_used);
    }
    return origin;
}

INLINE void after_update(Warp *warp, Access access, u64 old, u64 new)
{
    if (access.region->role == READ_ONLY) check_unchanged(warp, access, &new);
    if (!is_watched_for_races(access)) return;
    u32 flags = access.instruction->flags;
    bool has_changed = (old ^ new) & low_bits(8 * access.size);
    if (has_changed) note_change(warp);
    else if (flags & RESULT_IS_USED) note_poll(warp, access, old);
    // A compare-and-swap that fails writes nothing.
    if (has_changed || !(flags & SWAPS)) release(warp, access);
}

// An asynchronous write counts as made now, so other threads need a barrier after this.
INLINE void on_landing(Warp *warp, Access access, u32 origin)
{
    record_write(warp, access, 0);
    store_origin(warp, access, 0, origin);
}

// Another asynchronous write to these bytes is still under way.
INLINE void on_still_in_flight(Warp *warp, Access access)
{
    store_origin(warp, access, 0, IN_FLIGHT);
}

// ---- Control
INLINE void on_guard(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    require_values(warp, instruction, instruction->guard, lanes);
}

INLINE void on_exit_of_lanes(Warp *warp)
{
    if (warp->suspect) settle_suspect_index(warp, true);
}

// ---- Synchronisation
INLINE void on_fence(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    order_by_fence(warp, instruction, lanes);
}

INLINE void on_warp_sync(Warp *warp, Lanes lanes)
{
    order_lanes(warp, lanes);
}

INLINE void on_collective_arrival(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    require_values(warp, instruction, instruction->slot[0], lanes);
    check_own_masks(warp, instruction, lanes);
}

// False if it must be dropped.
INLINE bool on_collective(Warp *warp, const Instruction *instruction, Lanes group)
{
    return check_whole_warp(warp, instruction, group);
}

// Returns the origin of what the lane gets.
INLINE u32 on_absent_lane(Warp *warp, u32 lane, u32 source)
{
    return note_absent_lane(warp, lane, source);
}

INLINE void on_barrier_vote(Warp *warp, const Instruction *instruction, Slot vote, Lanes lanes)
{
    require_values(warp, instruction, vote, lanes);
}

INLINE void on_barrier_arrival(Warp *warp, Barrier *barrier)
{
    check_same_barrier(warp, barrier);
    order_arrival(warp, barrier);
}

INLINE void on_barrier_opening(Block *block, const Barrier *barrier)
{
    order_waiting_warps(block, barrier);
    note_exits_before(block, barrier);
}
