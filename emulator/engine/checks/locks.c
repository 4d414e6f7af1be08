// Finds a spin lock that is taken with no acquire, and data that is read under a lock but written
// outside it. The first needs no other thread, so it shows whichever thread gets the lock first.
//
// A compare-and-swap has taken a lock if the same thread later puts the old value back.
#include "engine.h"

RARE void take_lock(Warp *warp, Access access, u64 old)
{
    warp->lock_holders |= 1u << access.lane;
    warp->locks[access.lane] = (Lock){
        .address = access.address,
        .free_value = old,
        .line = access.instruction->line,
        .has_acquired = access.instruction->flags & ACQUIRES,
    };
}

RARE void note_fence_under_lock(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    FOR_LANES(lane, lanes & warp->lock_holders)
        for (enum Scope scope = BLOCK_WIDE; scope <= scope_of(instruction); ++scope)
            warp->locks[lane].has_fence[scope] = true;
}

RARE void note_access_under_lock(Warp *warp, Access access, const u64 *addresses)
{
    if (access.instruction->flags & ATOMIC) return;
    FOR_LANES(lane, access.lanes & warp->lock_holders) {
        Lock *lock = &warp->locks[lane];
        u64 window = window_of(addresses[lane]);
        if (window == LOCAL_WINDOW || window == SHARED_WINDOW) continue;
        if (addresses[lane] == lock->address) continue;
        lock->line_of_access = access.instruction->line;
        for (enum Scope scope = BLOCK_WIDE; scope < SCOPES; ++scope)
            lock->is_used_after_fence[scope] |= lock->has_fence[scope];
    }
}

// Volatile data is otherwise taken for a signal, which needs no order.
RARE void note_volatile_read_under_lock(Warp *warp, Access access)
{
    if (access.instruction->flags & ATOMIC) return;
    u64 granule = granule_of(access, 0);
    Record write = fetch_record(warp, &access.region->written[granule]);
    if (write.manner != VOLATILE_ACCESS || is_ordered(warp, access, write)) return;
    if (awaits_acquire(warp, access.lane, write)) return;
    if (!has_release_from(warp, access.lane, block_of(warp->launch, write.stamp))) return;
    Finding *found = &warp->locks[access.lane].unguarded_write;
    *found = finding_on(warp, UNFENCED_VOLATILE, access, granule, write);
    found->gap = OUTSIDE_LOCK;
}

// For a strong write. False unless it frees the thread's lock.
RARE bool free_lock(Warp *warp, Access access, const void *new_bytes)
{
    const Lock *lock = &warp->locks[access.lane];
    if (access.address != lock->address || access.size > sizeof lock->free_value) return false;
    if (__builtin_memcmp(new_bytes, &lock->free_value, access.size)) return false;
    warp->lock_holders &= ~(1u << access.lane);
    if (lock->unguarded_write.address) report(warp, access.lane, lock->unguarded_write);
    // Its widest fence tells whom the lock is shared with.
    enum Scope scope = lock->has_fence[DEVICE_WIDE] ? DEVICE_WIDE : BLOCK_WIDE;
    bool only_releases = lock->has_fence[scope] && !lock->is_used_after_fence[scope];
    if (only_releases && lock->line_of_access && !lock->has_acquired) {
        Finding found = {.kind = NO_ACQUIRE, .line = lock->line, .address = lock->address};
        found.other_line = lock->line_of_access;
        found.gap = scope == DEVICE_WIDE ? LOCK_OF_DEVICE : LOCK_OF_BLOCK;
        report(warp, access.lane, found);
    }
    return true;
}
