// The events that the checks watch. Only this file knows which check watches which event.
#include "engine.h"

INLINE bool is_watched_for_races(Access access)
{
    return access.region->written;
}

INLINE bool is_watched_for_streams(Warp *warp, Access access)
{
    return warp->launch->streams.known && access.region->displaced;
}

// ---- Once for a warp, before its lanes' accesses. `slot` held the addresses.
INLINE void on_request(Warp *warp, Access access, Slot slot, const u64 *addresses)
{
    require_values(warp, access.instruction, slot, access.lanes);
    bool is_local = window_of(addresses[first_lane(access.lanes)]) == LOCAL_WINDOW;
    if (warp->suspect)
        settle_suspect_index(warp, is_local || is_past_a_row(warp, copy_of(access), addresses));
    if (is_local) check_local_alignment(warp, access, addresses);
    if (warp->launch->measures_reach) measure_reach(warp, copy_of(access), addresses);
    count_traffic(warp, access, addresses);
    if (warp->lock_holders) note_access_under_lock(warp, copy_of(access), addresses);
    if (access.action == READS) return;
    if (access.instruction->flags & RELEASES) start_release(warp, access.lanes);
    // So that it shows which of two volatile stores came first.
    else if (access.instruction->flags & VOLATILE && access.space != SHARED) tick(warp->block);
}

// For an instruction that needs more of an address than each of its accesses does.
INLINE void on_alignment_needed(Warp *warp, Access access, u64 address, u32 needed, u32 documented)
{
    check_alignment(warp, copy_of(access), address, needed, documented);
}

// ---- For all of a request's lanes, in place of the events for each
INLINE bool on_global_request(Warp *warp, const Request *request)
{
    if (!is_shadow_fit(warp->launch, request->region, request->size | request->start)) return false;
    if (!LIKELY(!warp->launch->overlapped_page)) return false;
    if (request->region->is_hosts) on_request_to_host_memory(warp, request);
    return !warp->launch->streams.known || follows_other_streams(warp, request);
}

// False if some lane must be looked at by itself. `size` is the request's, as a constant.
INLINE bool on_whole_read(Warp *warp, const Request *request, u32 size)
{
    const Region *region = request->region;
    if (region->role != IN_SHARED && !on_global_request(warp, request)) return false;
    if (!region->written) return true;
    if (is_watched_closely(warp->launch, region)) return false;
    if (region->is_used[UPDATERS] || request->instruction->flags & NONCOHERENT) return false;
    if (!is_all_clean(request, size)) return false;
    if (region->role == IN_SHARED && warp->host->shared_reads) return defer_read(warp, request);
    if (!follows_its_writes(warp, request)) return false;
    record_read(warp, request, plain_record(warp, request, first_lane(request->lanes)));
    return true;
}

// False if each lane must be looked at by itself. Otherwise the next two come for each run.
INLINE bool on_whole_write(Warp *warp, const Request *request)
{
    const Region *region = request->region;
    if (region->role != IN_SHARED && !on_global_request(warp, request)) return false;
    if (!region->written || has_strong_sharers(region)) return false;
    if (is_watched_closely(warp->launch, region)) return false;
    if (warp->launch->orders_partly && region->is_used[READERS]) return false;
    catch_up_on_reads(warp, region, request->start, request->end, true);
    return true;
}

enum Outlook { IN_DOUBT, CHANGES_ALL, IS_RECORDED };

INLINE enum Outlook before_whole_write(Warp *warp, Run run, const u8 *bytes)
{
    const Region *region = run.region;
    if (!follows_all_accesses(run, horizon_of(warp, region))) return IN_DOUBT;
    if (is_any_in_flight(region->origins + run.first, run.count)) return IN_DOUBT;
    // Another thread of the host leaves its records after its bytes.
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (!keeps_a_value(run, bytes)) return CHANGES_ALL;
    if (region->role != IN_SHARED && warp->launch->host_threads > 1) return IN_DOUBT;
    if (record_mixed_write(run, bytes)) note_new_value(warp, region);
    return IS_RECORDED;
}

INLINE void after_whole_write(Warp *warp, Run run, enum Outlook outlook, u32 origin)
{
    note_change(warp);
    __builtin_memset(run.region->origins + run.first, origin, run.count);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    if (outlook != CHANGES_ALL) return;
    put_records(run.region->written, run);
    note_new_value(warp, run.region);
}

// ---- For each lane
INLINE void before_recording(Warp *warp, Access access)
{
    u32 start = access.offset;
    catch_up_on_reads(warp, access.region, start, start + access.size, access.action != READS);
}

// Returns CLEAN, or the finding for which the access must be dropped. `work` is the record of
// asynchronous work, and otherwise empty.
INLINE u32 on_access_by(Warp *warp, Access access, Record work)
{
    u32 refusal = check_bounds(warp, access);
    if (!LIKELY(refusal == CLEAN)) return refusal;
    if (access.region->role >= IN_SHARED) {
        before_recording(warp, access);
        bool is_shared = access.region->role == IN_SHARED;
        if (!LIKELY(!warp->launch->has_ranks) && is_shared &&
            rank_in(access.address) != warp->block->rank)
            note_visit(warp, copy_of(access), work);
        return CLEAN;
    }
    if (!LIKELY(is_shadow_fit(warp->launch, access.region, access.size | access.offset)))
        refusal = fit_shadow(warp, copy_of(access));
    if (access.region->is_hosts && refusal == CLEAN)
        on_access_to_host_memory(warp, copy_of(access));
    if (may_overlap(warp, access.lane) && refusal == CLEAN) check_overlap(warp, copy_of(access));
    return refusal;
}

INLINE u32 on_access(Warp *warp, Access access)
{
    return on_access_by(warp, access, (Record){});
}

// Gives the origin of each element.
INLINE void after_read(Warp *warp, Access access, const u8 *bytes, u32 *origins)
{
    u32 racy = CLEAN;
    if (is_watched_for_streams(warp, access)) watch_streams(warp, copy_of(access));
    if (is_watched_for_races(access) && is_strong(access)) {
        watch_poll(warp, copy_of(access));
        if (has_lane(warp->lock_holders, access.lane))
            note_volatile_read_under_lock(warp, copy_of(access));
        if (warp->launch->has_signals) receive_signal(warp, copy_of(access));
    } else if (is_watched_for_races(access)) {
        racy = watch_read(warp, access);
    }
    for (u32 at = 0, i = 0; at < access.size; at += access.element_size, ++i)
        origins[i] = either_origin(racy, load_origin(warp, access, at));
    if (access.instruction->flags & (VOLATILE | ATOMIC)) {
        u64 value = 0;
        __builtin_memcpy(&value, bytes, MIN(access.element_size, sizeof value));
        note_poll(warp, access, value);
    }
}

// What it returns is for `after_write`.
INLINE Granules before_write(Warp *warp, Access access, const u8 *bytes, const u32 *origins)
{
    if (access.region->role == READ_ONLY) check_unchanged(warp, copy_of(access), bytes);
    access.new_bytes = bytes;
    if (is_watched_for_streams(warp, access)) watch_streams(warp, copy_of(access));
    if (is_strong(access) && has_lane(warp->lock_holders, access.lane))
        free_lock(warp, copy_of(access), bytes);
    bool is_atomic = access.instruction->flags & ATOMIC;
    Granules changed =
        is_watched_for_races(access) && !is_atomic ? check_write(warp, access, bytes) : 0;
    for (u32 at = 0, i = 0; at < access.size; at += access.element_size, ++i) {
        if (access.region->role == IN_SHARED) check_not_in_flight(warp, access, at, bytes);
        store_origin(warp, access, at, origins[i]);
    }
    return changed;
}

INLINE void after_write(Warp *warp, Access access, Granules changed)
{
    if (!is_watched_for_races(access)) return;
    note_change(warp);
    if (changed || access.instruction->flags & ATOMIC) note_new_value(warp, access.region);
    if (access.instruction->flags & ATOMIC) watch_update(warp, copy_of(access), false);
    else record_write(warp, access, changed);
    if (is_strong(access) && warp->launch->has_signals) send_signal(warp, copy_of(access));
}

// Returns the origin of the old value.
INLINE u32 before_update(Warp *warp, Access access, u32 operand_origin)
{
    return update_origin(warp, access, operand_origin);
}

INLINE void after_update(Warp *warp, Access access, u64 old, u64 new)
{
    if (access.region->role == READ_ONLY) check_unchanged(warp, copy_of(access), &new);
    if (!is_watched_for_races(access)) return;
    u32 flags = access.instruction->flags;
    bool has_changed = (old ^ new) & low_bits(8 * access.size), is_used = flags & RESULT_IS_USED;
    if (is_watched_for_streams(warp, access)) {
        Access as_seen = access;
        as_seen.action = is_used && !has_changed ? READS : UPDATES;
        watch_streams(warp, as_seen);
    }
    if (has_changed) note_new_value(warp, access.region);
    if (has_changed) note_change(warp);
    else if (is_used) note_poll(warp, access, old);
    if (is_used && warp->launch->has_signals) receive_signal(warp, copy_of(access));
    if (is_used && !has_changed) watch_poll(warp, copy_of(access));
    else watch_update(warp, copy_of(access), is_used);
    // No thread can tell that an update which changed nothing has been made, so none may rely on
    // it.
    if (!warp->launch->has_signals || !has_changed) return;
    send_signal(warp, copy_of(access));
    if (has_lane(warp->lock_holders, access.lane) && free_lock(warp, copy_of(access), &new)) return;
    if (flags & SWAPS) take_lock(warp, copy_of(access), old);
}

// An asynchronous read may be made as late as this.
INLINE void on_end_of_read(Warp *warp, Access access, const u8 *bytes_read, bool is_own_wait)
{
    if (!is_watched_for_races(access)) return;
    check_source_unchanged(warp, copy_of(access), bytes_read);
    if (is_own_wait) watch_read(warp, access);
}

// If its own thread waited for it, an asynchronous write counts as made now, so other threads need
// a barrier after this.
INLINE void on_landing(Warp *warp, Access access, u32 origin, bool is_own_wait)
{
    before_recording(warp, access);
    if (is_own_wait) record_write(warp, access, ~(Granules)0);
    store_origin(warp, access, 0, origin);
}

// Another asynchronous write to these bytes is still under way.
INLINE void on_still_in_flight(Warp *warp, Access access)
{
    store_origin(warp, access, 0, IN_FLIGHT);
}

// ---- Bulk copies, wgmma and tcgen05
// Returns CLEAN, or the finding for which the access must be dropped.
INLINE u32 on_asynchronous_access(Warp *warp, Sweep *sweep, Access access)
{
    if (access.region && access.region->role == IN_LOCAL)
        return report_bad_access(warp, copy_of(access));
    u32 refusal = on_access_by(warp, access, sweep->record);
    if (refusal != CLEAN) return refusal;
    if (access.new_bytes && access.region->role == READ_ONLY)
        check_unchanged(warp, copy_of(access), access.new_bytes);
    if (is_watched_for_streams(warp, access)) watch_streams(warp, copy_of(access));
    if (is_watched_for_races(access) && !is_the_compilers(warp, access, true))
        watch_asynchronously(warp, sweep, access);
    return CLEAN;
}

INLINE void after_asynchronous_write(Warp *warp, Access access, const u8 *origins)
{
    store_origins(warp, access, origins);
    note_change(warp);
    note_new_value(warp, access.region);
}

// False if the copy must be dropped.
INLINE bool on_tile_address(Warp *warp, Access access, u32 alignment)
{
    return check_tile_alignment(warp, access, alignment);
}

// Of tensor memory.
static void on_freeing(Warp *warp, Access access)
{
    Sweep sweep = {record_of(warp, access), warp, .warp_count = 1};
    if (on_asynchronous_access(warp, &sweep, access) != CLEAN) return;
    u32 granules = access.size >> access.region->granule_bits;
    __builtin_memset(access.region->origins + granule_of(access, 0), UNWRITTEN, granules);
}

// For the mbarrier of a copy, whose own accesses are its visits.
#define NO_VISIT ((Record){.stamp = ~0u})

// False if no mbarrier can be there.
static bool on_barrier_access(Warp *warp, Access access, Record work)
{
    if (check_bounds(warp, access) != CLEAN) return false;
    if (access.region->role != IN_SHARED) {
        refuse(warp, access.instruction, access.lane, BAD_MBARRIER, NOT_SHARED, access.address, 0);
        return false;
    }
    if (warp->launch->has_ranks && work.stamp != NO_VISIT.stamp) note_visit(warp, access, work);
    return true;
}

INLINE void on_barrier_use(Warp *warp, Access access, Record initialised)
{
    if (!is_ordered(warp, access, initialised))
        report_conflict(warp, copy_of(access), granule_of(access, 0), initialised);
}

INLINE void on_proxy_fence(Warp *warp, Lanes lanes, enum Space space)
{
    order_by_proxy_fence(warp, lanes, space);
}

INLINE void on_dependents_launch(Warp *warp, Lanes lanes)
{
    note_early_dependents(warp, lanes);
}

INLINE void on_dependency_wait(Warp *warp, Lanes lanes)
{
    wait_for_earlier_launch(warp, lanes);
}

// ---- Control
// After the lanes, and perhaps the warp, have ceased to be live.
INLINE void on_exit(Warp *warp, Lanes lanes)
{
    if (LIKELY(!warp->launch->has_asynchronous_work && !warp->launch->has_ranks)) return;
    note_exit(warp, lanes);
    if (!warp->block->live_warps && !warp->launch->runs_tiles) check_nothing_outlives(warp);
}

INLINE void on_guard(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    require_values(warp, instruction, instruction->guard, lanes);
}

// ---- Synchronisation
INLINE void on_fence(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    order_by_fence(warp, instruction, lanes);
    if (warp->lock_holders) note_fence_under_lock(warp, instruction, lanes);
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

INLINE void on_barrier_arrival(Warp *warp, const Instruction *instruction, Barrier *barrier)
{
    check_same_barrier(warp, instruction, barrier);
    order_arrival(warp, barrier);
}

INLINE void on_barrier_opening(Block *block, const Barrier *barrier)
{
    u32 earlier_barrier = block->last_barrier;
    order_waiting_warps(block, barrier);
    if (block->last_barrier != earlier_barrier) forget_shared_accesses(block->host->shared_reads);
    note_exits_before(block, barrier);
}

// ---- A thread of the host, and the blocks that it runs
// False if memory ran out.
static bool on_work_start(HostThread *host)
{
    LaunchState *launch = host->launch;
    start_using_shadow(launch);
    host->shared_reads = new_shared_reads(launch);
    host->patterns = launch->counts_traffic ? calloc(1, sizeof *host->patterns) : nullptr;
    host->ordering = launch->has_clocks ? new_ordering(launch) : nullptr;
    return host->ordering || !launch->has_clocks;
}

static void on_work_end(HostThread *host)
{
    free_shared_reads(host->shared_reads);
    free(host->patterns);
    free_ordering(host->ordering);
    stop_using_shadow(host->launch);
}

// Each warp of a block has had a turn.
INLINE void on_round_end(HostThread *host)
{
    let_shadow_be_fitted(host->launch);
}

INLINE void on_cluster_start(HostThread *host)
{
    const LaunchState *launch = host->launch;
    // Otherwise an earlier cluster may still be running, or have left a signal.
    if (host->ordering && !launch->polls && !launch->has_signals) forget_clocks(host->ordering);
    forget_shared_accesses(host->shared_reads);
}

// When it has ended, or gives another block a turn.
INLINE void on_block_pause(Block *block)
{
    set_shared_accesses_aside(block);
}
