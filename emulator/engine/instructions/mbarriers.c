// mbarriers. A copy's bytes are counted as late as they may be: once a thread waits in vain.
#include "engine.h"

enum { LARGEST_COUNT = (1 << 20) - 1 };

// ---- Finding one
static Access barrier_access(Warp *warp, const Instruction *instruction, u32 lane, u64 address)
{
    return at_address(warp, access_of(instruction, 1u << lane, UPDATES, 8, 1), lane, address);
}

static Mbarrier *barrier_in(Block *owner, Access access)
{
    for (u32 i = 0; i < owner->mbarrier_count; ++i)
        if (owner->mbarriers[i].place == access.region->bytes + access.offset)
            return &owner->mbarriers[i];
    return nullptr;
}

// Null, with a finding, unless one has been initialised there. `work` is as for `note_visit`.
static Mbarrier *barrier_at(Warp *warp, const Instruction *instruction, u32 lane, u64 address,
                            Record work)
{
    Access access = barrier_access(warp, instruction, lane, address);
    if (!on_barrier_access(warp, access, work)) return nullptr;
    Mbarrier *barrier = barrier_in(owner_of(warp, address), access);
    if (barrier && barrier->arrivals_each_phase != ~0u) {
        on_barrier_use(warp, access, barrier->initialised);
        return barrier;
    }
    refuse(warp, instruction, lane, BAD_MBARRIER, NOT_INITIALISED, address, 0);
    return nullptr;
}

INLINE u64 address_in(Warp *warp, const Instruction *instruction, u32 index, u32 lane,
                      enum Space space)
{
    u64 address = checked_value(warp, instruction, index, lane);
    return space == SHARED ? (u64)SHARED_WINDOW << WINDOW_BITS | (u32)address : address;
}

// ---- Phases
static bool try_to_complete(Warp *warp, Mbarrier *barrier)
{
    note_change(warp);
    if (barrier->arrivals_due || barrier->bytes_due) return false;
    barrier->phase ^= 1;
    barrier->arrivals_due = barrier->arrivals_each_phase;
    barrier->published = barrier->gathering;
    return true;
}

static void publish(Warp *warp, Mbarrier *barrier, Clock clock)
{
    barrier->gathering = joined(warp->host->ordering, barrier->gathering, clock);
}

// Until the phase ends. Those that are left count towards the next.
static void land_copies(Warp *warp, Mbarrier *barrier)
{
    u32 landed = 0;
    for (bool has_ended = false; !has_ended && landed < barrier->landing_count;) {
        Landing landing = barrier->landings[landed++];
        publish(warp, barrier, completion_of(warp, landing.record));
        barrier->bytes_due -= landing.bytes;
        has_ended = try_to_complete(warp, barrier);
    }
    barrier->landing_count -= landed;
    for (u32 i = 0; landed && i < barrier->landing_count; ++i)
        barrier->landings[i] = barrier->landings[i + landed];
}

// A copy takes long enough on a card for each warp to have seen the phase before.
INLINE bool may_land(Warp *warp, const Mbarrier *barrier)
{
    if (barrier->arrivals_due || !barrier->landing_count) return false;
    return warp->block->leader->rounds_run - barrier->landings->round >= 2;
}

static void add_landing(Warp *warp, const Instruction *instruction, Mbarrier *barrier,
                        Landing landing)
{
    if (barrier->landing_count == barrier->landing_room) {
        u32 room = 2 * barrier->landing_room + 8;
        Landing *larger = realloc(barrier->landings, room * sizeof *larger);
        if (!larger) return (void)fault(warp, instruction, 0, EXHAUSTED, 0);
        barrier->landings = larger;
        barrier->landing_room = room;
    }
    landing.round = warp->block->leader->rounds_run;
    barrier->landings[barrier->landing_count++] = landing;
    note_change(warp);
}

// Returns the phase that it arrived in.
static u32 arrive_at(Warp *warp, const Instruction *instruction, u32 lane, u64 address,
                     Mbarrier *barrier, u32 count, s32 bytes, Clock clock)
{
    // On a card, the copies that the phase still waits for have mostly landed by now.
    if (count && !barrier->arrivals_due) land_copies(warp, barrier);
    u32 phase = barrier->phase;
    if (count > barrier->arrivals_due) {
        refuse(warp, instruction, lane, BAD_MBARRIER, TOO_MANY_ARRIVALS, address,
               barrier->arrivals_due);
        return phase;
    }
    if (bytes) barrier->line_of_bytes = instruction->line;
    barrier->bytes_due += bytes;
    barrier->arrivals_due -= count;
    if (instruction->flags & DROPS) barrier->arrivals_each_phase -= count;
    publish(warp, barrier, clock);
    if (count || bytes) try_to_complete(warp, barrier);
    return phase;
}

// ---- Instructions. The first slot of each is the address.
static Mbarrier *new_barrier(Block *block)
{
    if (block->mbarrier_count == block->mbarrier_room) {
        u32 room = 2 * block->mbarrier_room + 16;
        Mbarrier *larger = realloc(block->mbarriers, room * sizeof *larger);
        if (!larger) return nullptr;
        for (u32 i = block->mbarrier_room; i < room; ++i) larger[i] = (Mbarrier){};
        block->mbarriers = larger;
        block->mbarrier_room = room;
    }
    return &block->mbarriers[block->mbarrier_count++];
}

// Then the arrivals that each phase needs.
HANDLER(initialise_mbarrier)
{
    FOR_LANES(lane, lanes) {
        u64 address = address_in(warp, instruction, 0, lane, instruction->space), anything = 0;
        u32 count = checked_value(warp, instruction, 1, lane), origin = CLEAN;
        Access access = barrier_access(warp, instruction, lane, address);
        if (!on_barrier_access(warp, access, (Record){})) continue;
        if (!count || count > LARGEST_COUNT)
            refuse(warp, instruction, lane, BAD_MBARRIER, BAD_COUNT, address, count);
        access.action = WRITES;
        write_memory(warp, access, lane, address, (u8 *)&anything, &origin);
        Mbarrier *barrier = barrier_in(warp->block, access);
        if (!barrier && !(barrier = new_barrier(warp->block)))
            return (void)fault(warp, instruction, lane, EXHAUSTED, 0);
        *barrier = (Mbarrier){
            .place = access.region->bytes + access.offset,
            .initialised = record_of(warp, access),
            .arrivals_each_phase = count,
            .arrivals_due = count,
            .landings = barrier->landings,
            .landing_room = barrier->landing_room,
        };
    }
}

HANDLER(invalidate_mbarrier)
{
    FOR_LANES(lane, lanes) {
        u64 address = address_in(warp, instruction, 0, lane, instruction->space);
        Access access = barrier_access(warp, instruction, lane, address);
        if (!on_barrier_access(warp, access, (Record){})) continue;
        Mbarrier *barrier = barrier_in(warp->block, access);
        if (barrier) barrier->arrivals_each_phase = ~0u;
    }
}

// Then the arrivals, the bytes to expect, and the result: a token whose top bit is the phase.
HANDLER(arrive_at_mbarrier)
{
    Mbarrier *barriers[32];
    u64 addresses[32];
    FOR_LANES(lane, lanes) {
        addresses[lane] = address_in(warp, instruction, 0, lane, instruction->space);
        barriers[lane] = barrier_at(warp, instruction, lane, addresses[lane], (Record){});
    }
    Clock released = release_of(warp, lanes);
    FOR_LANES(lane, lanes) {
        u32 count = checked_value(warp, instruction, 1, lane), phase = 0;
        s32 bytes = checked_value(warp, instruction, 2, lane);
        if (bytes > LARGEST_COUNT || bytes < -LARGEST_COUNT)
            refuse(warp, instruction, lane, BAD_MBARRIER, BAD_COUNT, addresses[lane], bytes);
        else if (barriers[lane])
            phase = arrive_at(warp, instruction, lane, addresses[lane], barriers[lane], count,
                              bytes, released);
        set(warp, instruction->slot[3], lane, (u64)phase << 63, CLEAN);
    }
    check_room(warp, instruction);
}

// Then the phase to wait for the end of, and the result.
HANDLER(test_mbarrier)
{
    Mbarrier *barrier = nullptr;
    u64 previous = 0;
    bool is_in_vain = false;
    FOR_LANES(lane, lanes) {
        u64 address = address_in(warp, instruction, 0, lane, instruction->space);
        bool is_new = address != previous;
        if (is_new) barrier = barrier_at(warp, instruction, lane, previous = address, (Record){});
        u32 phase = checked_value(warp, instruction, 1, lane) & 1;
        if (barrier && barrier->phase == phase && may_land(warp, barrier))
            land_copies(warp, barrier);
        // After a finding the thread goes on, as there is nothing that it could wait for.
        bool has_ended = !barrier || barrier->phase != phase;
        set(warp, instruction->slot[2], lane, has_ended, CLEAN);
        if (!has_ended) {
            is_in_vain = true;
            warp->awaited = (Awaited){address, instruction->line, lane};
        } else if (barrier) {
            acquire(warp, 1u << lane, barrier->published);
            if (is_new) land_attached(warp->block, address, barrier->phase);
        }
    }
    if (is_in_vain) warp->idle_polls += IDLE_POLLS + 1;
    else if (has_lane(lanes, warp->awaited.lane)) warp->awaited.address = 0;
}

// One that has all its arrivals, or has copies, is more likely the cause. Others wait behind it.
INLINE u32 blame_for(const Mbarrier *barrier)
{
    return 2 * !barrier->arrivals_due + (barrier->landing_count > 0);
}

// For a cluster that cannot get on. False if none of its warps waits for an mbarrier.
static bool report_stuck_mbarrier(Block *leader)
{
    Warp *stuck = nullptr;
    const Mbarrier *worst = nullptr;
    FOR_BLOCKS(block, leader) {
        FOR_LANES(index, block->live_warps) {
            Warp *warp = &block->warps[index];
            if (!warp->awaited.address) continue;
            Access access =
                barrier_access(warp, warp->launch->instructions, 0, warp->awaited.address);
            const Mbarrier *barrier = barrier_in(owner_of(warp, access.address), access);
            if (!worst || blame_for(barrier) > blame_for(worst)) stuck = warp, worst = barrier;
        }
    }
    if (!stuck) return false;
    Finding found = {.kind = STUCK_MBARRIER, .line = stuck->awaited.line, .is_harmful = true};
    found.address = stuck->awaited.address;
    found.cause = worst->arrivals_due    ? LACKS_ARRIVALS
                  : worst->bytes_due > 0 ? LACKS_BYTES
                                         : HAS_SPARE_BYTES;
    found.size = worst->arrivals_due ? worst->arrivals_due : (u32)__builtin_abs(worst->bytes_due);
    found.other_block = worst->arrivals_each_phase;
    found.other_line = worst->line_of_bytes;
    report(stuck, stuck->awaited.lane, found);
    return true;
}
