// Finds races: two accesses that conflict, and that nothing orders. docs/emulator.md has the rules.
#include "engine.h"

// One bit for each granule of an access.
typedef u64 Granules;

// Volatile orders nothing between the threads of a warp, though old code relies on it.
INLINE bool is_strong(Access access)
{
    u32 flags = access.instruction->flags;
    return flags & ATOMIC || (flags & VOLATILE && access.region->role != IN_SHARED);
}

INLINE bool was_strong(Record record)
{
    return record.manner >= VOLATILE_ACCESS;
}

INLINE Record record_of(Warp *warp, Access access)
{
    u32 flags = access.instruction->flags;
    Record record = {
        .stamp = warp->block->now,
        .thread = warp->index * 32 + access.lane,
        .line = access.instruction->line,
        .action = access.action,
        .is_fenced = (flags & IS_COPY) != 0,
    };
    if (LIKELY(!is_strong(access))) return record;
    record.manner = flags & SWAPS    ? COMPARE_AND_SWAP
                    : flags & ATOMIC ? ATOMIC_ACCESS
                                     : VOLATILE_ACCESS;
    record.is_block_scoped = flags & BLOCK_SCOPE && access.region->role != IN_SHARED;
    record.is_fenced = warp->views[access.lane].fenced[DEVICE_WIDE] != 0;
    return record;
}

INLINE bool changes(Access access, u64 granule)
{
    const Region *region = access.region;
    if (region->origins[granule] != CLEAN) return true;
    u64 start = granule << region->granule_bits;
    const u8 *old = region->bytes + start, *new = access.new_bytes + (start - access.offset);
    if (region->granule_bits == 2) return __builtin_memcmp(old, new, 4);
    return old[0] != new[0] || (region->granule_bits && old[1] != new[1]);
}

INLINE u32 either_origin(u32 first, u32 second)
{
    return first != CLEAN ? first : second;
}

// ---- Reporting
static Finding finding_on(Warp *warp, enum Kind kind, Access access, u64 granule, Record earlier)
{
    u64 granule_start = granule << access.region->granule_bits;
    return (Finding){
        .kind = kind,
        .address = access.address + MAX(granule_start, access.offset) - access.offset,
        .line = access.instruction->line,
        .action = access.action,
        .other_line = earlier.line,
        .other_action = earlier.action,
        .other_thread = earlier.thread,
        .other_block = block_of(warp->launch, earlier.stamp),
    };
}

// Whether this block has seen a strong write that the other block made after that access.
static bool was_signalled_after(Warp *warp, Record earlier)
{
    Record signal = warp->block->last_signal;
    if (signal.stamp < earlier.stamp || signal.line == earlier.line) return false;
    return block_of(warp->launch, signal.stamp) == block_of(warp->launch, earlier.stamp);
}

static enum Gap gap_between(Warp *warp, Access access, Record earlier)
{
    bool are_strong = is_strong(access) && was_strong(earlier);
    if (are_strong && (access.instruction->flags & BLOCK_SCOPE || earlier.is_block_scoped) &&
        !is_of_this_block(warp, access.region, earlier))
        return NARROW_SCOPE;
    if (are_strong) return ONLY_VOLATILE;
    if (access.instruction->flags & IS_ASYNCHRONOUS && access.region->role == IN_SHARED)
        return NOT_HANDED_OVER;
    if (is_of_this_block(warp, access.region, earlier)) return NO_BARRIER;
    if (access.region->role == IN_SHARED) return NO_CLUSTER_BARRIER;
    if (has_release_from(warp, access.lane, block_of(warp->launch, earlier.stamp)))
        return OUTSIDE_RELEASE;
    return was_signalled_after(warp, earlier) ? NO_RELEASE : NO_SIGNAL;
}

// Triton orders all accesses to its shared memory itself. In Gluon, asynchronous ones are the
// user's.
INLINE bool is_the_compilers(Warp *warp, Access access, bool is_asynchronous)
{
    if (!warp->launch->runs_tiles || access.region->role != IN_SHARED) return false;
    return !is_asynchronous || !warp->launch->user_orders_tiles;
}

static enum Cause wait_for(Record work)
{
    if (work.manner == IN_BULK_GROUP) return work.action == READS ? FOR_BULK_READ : FOR_BULK_WRITE;
    if (work.thread >= FIRST_BARRIER_CHANNEL) return FOR_MBARRIER;
    return work.thread >= FIRST_TENSOR_CHANNEL ? FOR_TENSOR_PRODUCT : FOR_WARPGROUP;
}

// Returns the origin of what a read gets, where only the use of that value is a fault.
RARE u32 report_conflict(Warp *warp, Access access, u64 granule, Record earlier)
{
    // Another thread of the host may just have stored the same value.
    if (earlier.manner == SAME_VALUE && access.new_bytes && !changes(access, granule)) return CLEAN;
    Finding found = finding_on(warp, RACE, access, granule, earlier);
    bool is_of_work = is_asynchronous(earlier) || access.instruction->flags & IS_ASYNCHRONOUS;
    if (is_the_compilers(warp, access, is_of_work)) return CLEAN;
    if (is_asynchronous(earlier)) {
        found.kind = MISSING_WAIT;
        found.cause = wait_for(earlier);
        found.is_harmful = true;
        report(warp, access.lane, found);
        return CLEAN;
    }
    found.gap = gap_between(warp, access, earlier);
    if (warp->launch->runs_tiles && found.other_block == warp->block->id &&
        access.region->role != IN_SHARED) {
        // The compiler orders a warp's lanes. It lets spare threads load an element, and then drop
        // it. A load that came first is judged in another order.
        bool was_a_load = earlier.action == READS || earlier.manner == SAME_VALUE;
        if (earlier.thread / 32 == warp->index || was_a_load) return CLEAN;
        if (access.action == READS) return report(warp, access.lane, found);
    }
    bool is_released = awaits_acquire(warp, access.lane, earlier);
    // The programming guide hands volatile data over in this way, as it passes by the cache.
    if (is_released && is_strong(access) && was_strong(earlier)) return CLEAN;
    if (is_released) found.kind = NO_ACQUIRE;
    else if (found.gap == ONLY_VOLATILE && was_signalled_after(warp, earlier))
        found.kind = UNFENCED_VOLATILE;
    else found.is_harmful = true;
    report(warp, access.lane, found);
    return CLEAN;
}

// ---- Comparing an access with a group
// Code rightly starts a loop of compare-and-swap from a plain read.
INLINE bool is_swap_loop(Access access, Record earlier)
{
    if (access.action == READS) return earlier.manner == COMPARE_AND_SWAP;
    return access.instruction->flags & SWAPS && earlier.action == READS;
}

INLINE u32 check_member(Warp *warp, Access access, enum Group group, u64 granule, Record earlier)
{
    if (LIKELY(is_ordered(warp, access, earlier)) || is_swap_loop(access, earlier)) return CLEAN;
    // A thread that waited for the updates has seen them, and may go on to reset the flag.
    if (group == UPDATERS && follows_a_poll(warp, copy_of(access), granule)) return CLEAN;
    return report_conflict(warp, copy_of(access), granule, earlier);
}

// Many threads may read what many blocks added up, so a list that one clock settles is noted.
RARE void check_spills(Warp *warp, Access access, enum Group group, u64 granule)
{
    Block *block = warp->block;
    SpillPool *pool = pool_for(warp, access.region);
    u32 first = first_spill(warp, access.region, group, granule);
    Clock acquired = warp->views[access.lane].acquired;
    bool is_settled = pool != &block->spills;
    if (is_settled && first == block->settled_spills && acquired == block->settling_clock) return;
    for (u32 i = first; i; i = pool->spills[i].next) {
        FOR_LANES(lane, pool->spills[i].lanes) {
            Record earlier = record_in(pool->spills[i], lane);
            if (covers(warp, acquired, earlier)) continue;
            is_settled = false;
            check_member(warp, access, group, granule, earlier);
        }
    }
    if (first && is_settled) {
        block->settled_spills = first;
        block->settling_clock = acquired;
    }
}

INLINE u32 check_group(Warp *warp, Access access, enum Group group, u64 granule)
{
    Record latest = member_of(warp, access.region, group, LATEST, granule);
    if (!latest.stamp) return CLEAN;
    Record farthest = member_of(warp, access.region, group, FARTHEST, granule);
    u32 origin = check_member(warp, access, group, granule, latest);
    origin = either_origin(origin, check_member(warp, access, group, granule, farthest));
    if (warp->launch->orders_partly) check_spills(warp, copy_of(access), group, granule);
    return origin;
}

// Two strong accesses are atomic only if the scope of each holds the other's thread.
static void check_scope(Warp *warp, Access access, u64 granule, Record now, Record earlier)
{
    if (!earlier.stamp || !(now.is_block_scoped || earlier.is_block_scoped)) return;
    if (!is_of_this_block(warp, access.region, earlier) && !is_ordered(warp, access, earlier))
        report_conflict(warp, access, granule, earlier);
}

INLINE void check_scopes(Warp *warp, Access access, enum Group group, u64 granule, Record now)
{
    if (access.region->role == IN_SHARED) return;
    for (enum Plane plane = LATEST; plane <= FARTHEST; ++plane)
        check_scope(warp, copy_of(access), granule, now,
                    member_of(warp, access.region, group, plane, granule));
}

#define FOR_GRANULES(granule, access)                                                      \
    for (u64 granule = granule_of(access, 0), last_ = granule_of(access, access.size - 1); \
         granule <= last_; ++granule)

// ---- Reads
// Threads that all wrote one value may each read it back. Where warps take turns, the record may
// be that of any of them.
INLINE bool may_read_back(Warp *warp, Access access, Record write)
{
    if (write.manner != AGREED) return false;
    if (warp->launch->schedule != IN_ORDER || warp->launch->host_threads > 1) return true;
    return write.thread / 32 == warp->index && is_of_this_block(warp, access.region, write);
}

// A non-coherent load may miss any write of its own launch.
RARE void check_never_written(Warp *warp, Access access, u64 granule, Record write)
{
    if (!write.stamp) write = member_of(warp, access.region, UPDATERS, LATEST, granule);
    if (!write.stamp || !is_ordered(warp, access, write)) return;
    Finding found = finding_on(warp, STALE_READ, access, granule, write);
    found.is_harmful = true;
    report(warp, access.lane, found);
}

// Returns the origin that a race gives the value, or CLEAN.
INLINE u32 watch_read(Warp *warp, Access access)
{
    Record now = record_of(warp, access);
    u32 origin = CLEAN;
    FOR_GRANULES(granule, access)
    {
        Record write = fetch_record(warp, &access.region->written[granule]);
        if (!LIKELY(is_ordered(warp, access, write)) && !may_read_back(warp, access, write))
            origin = either_origin(origin, report_conflict(warp, copy_of(access), granule, write));
        origin = either_origin(origin, check_group(warp, access, UPDATERS, granule));
        if (access.instruction->flags & NONCOHERENT)
            check_never_written(warp, copy_of(access), granule, write);
        join_group(warp, access, READERS, granule, now);
    }
    return origin;
}

// ---- Strong accesses
// A volatile store that is no signal itself may be stale, if a later signal is what the reader
// goes by.
static void check_volatile_data(Warp *warp, Access access, u64 granule, Record write)
{
    if (write.is_fenced || is_of_this_block(warp, access.region, write)) return;
    if (awaits_acquire(warp, access.lane, write) || was_signalled_after(warp, write))
        report_conflict(warp, access, granule, write);
}

static void note_signal(Warp *warp, Access access, u64 granule, Record write)
{
    Record update = member_of(warp, access.region, UPDATERS, LATEST, granule);
    Record signal = update.stamp ? update : write;
    if (!signal.stamp || !was_strong(signal) || is_of_this_block(warp, access.region, signal))
        return;
    if (!was_signalled_after(warp, signal)) warp->block->last_signal = signal;
}

// For a strong read, or an atomic that only looked.
static void watch_poll(Warp *warp, Access access)
{
    Record now = record_of(warp, access);
    FOR_GRANULES(granule, access)
    {
        Record write = fetch_record(warp, &access.region->written[granule]);
        if (!is_ordered(warp, access, write)) {
            if (was_strong(write)) {
                check_scope(warp, access, granule, now, write);
                check_volatile_data(warp, access, granule, write);
            } else if (!may_read_back(warp, access, write)) {
                report_conflict(warp, access, granule, write);
            }
        }
        check_scopes(warp, access, UPDATERS, granule, now);
        note_signal(warp, access, granule, write);
        join_group(warp, access, POLLERS, granule, now);
    }
}

// For an atomic write. One that `follows` earlier strong writes has seen their result, as the last
// block has that draws a ticket, and so may go on to reset the counter.
static void watch_update(Warp *warp, Access access, bool follows)
{
    Region *region = access.region;
    Record now = record_of(warp, access);
    FOR_GRANULES(granule, access)
    {
        Record write = fetch_record(warp, &region->written[granule]);
        bool is_seen = follows && was_strong(write);
        if (is_seen) check_scope(warp, access, granule, now, write);
        else if (!is_ordered(warp, access, write)) report_conflict(warp, access, granule, write);
        check_group(warp, access, READERS, granule);
        check_scopes(warp, access, UPDATERS, granule, now);
        check_scopes(warp, access, POLLERS, granule, now);
        if (follows) {
            note_signal(warp, access, granule, write);
            clear_group(warp, region, UPDATERS, granule);
            if (is_seen) put_record(&region->written[granule], (Record){});
        }
        join_group(warp, access, UPDATERS, granule, now);
    }
}

// ---- Plain and volatile writes
// A computed value may equal the old one by luck, unless several threads agreed on that.
static void check_for_luck(Warp *warp, Access access, u64 granule, Record write)
{
    const Instruction *store = access.instruction;
    bool is_constant = (store->slot[1] & ~WIDE) < warp->launch->constant_slots;
    if (is_constant || write.manner == AGREED) return;
    bool has_read_it = false;
    Record rival = {};
    for (enum Plane plane = LATEST; plane <= FARTHEST; ++plane) {
        Record member = member_of(warp, access.region, READERS, plane, granule);
        if (is_ordered(warp, access, member)) has_read_it |= member.stamp && member.action == READS;
        else if (!rival.stamp || member.action == READS) rival = member;
    }
    if (rival.stamp && (rival.action == READS || has_read_it))
        report(warp, access.lane, finding_on(warp, HIDDEN_RACE, access, granule, rival));
}

// It conflicts with what a read would, except for writes of that very value.
RARE void watch_same_value(Warp *warp, Access access, u64 granule, Record write)
{
    if (is_strong(access)) return;
    check_group(warp, access, UPDATERS, granule);
    Record now = record_of(warp, access), sharer = now;
    if (!is_ordered(warp, access, write)) {
        now.manner = AGREED;
        put_record(&access.region->written[granule], now);
        sharer = write;
    } else if (warp->launch->has_one_input) {
        check_for_luck(warp, access, granule, write);
    }
    sharer.manner = SAME_VALUE;
    join_group(warp, access, READERS, granule, sharer);
}

INLINE void check_change(Warp *warp, Access access, u64 granule, Record write)
{
    if (!LIKELY(is_ordered(warp, access, write))) {
        bool resets_signal = write.is_fenced && follows_a_poll(warp, copy_of(access), granule);
        if (!resets_signal) report_conflict(warp, copy_of(access), granule, write);
    }
    for (enum Group group = READERS; group < GROUPS; ++group) {
        if (!access.region->is_used[group] || (group == POLLERS && is_strong(access))) continue;
        check_group(warp, access, group, granule);
    }
}

// Before the bytes are in. Returns the granules that it changes.
INLINE Granules check_write(Warp *warp, Access access, const u8 *bytes)
{
    Granules changed = 0, bit = 1;
    access.new_bytes = bytes;
    FOR_GRANULES(granule, access)
    {
        // It is fetched first, as another thread of the host leaves its record after its bytes.
        Record write = fetch_record(warp, &access.region->written[granule]);
        if (changes(access, granule)) {
            check_change(warp, access, granule, write);
            changed |= bit;
        } else {
            watch_same_value(warp, copy_of(access), granule, write);
        }
        bit <<= 1;
    }
    return changed;
}

// After the bytes are in, so that whoever sees the record can tell whether its value is the same.
INLINE void record_write(Warp *warp, Access access, Granules changed)
{
    Record now = record_of(warp, access);
    FOR_GRANULES(granule, access)
    {
        if (changed & 1) {
            put_record(&access.region->written[granule], now);
            if (warp->launch->orders_partly) clear_group(warp, access.region, READERS, granule);
            if (access.region->is_used[UPDATERS])
                clear_group(warp, access.region, UPDATERS, granule);
        }
        changed >>= 1;
    }
}
