// Finds accesses that are outside their region, or misaligned.
#include "engine.h"

// How far past twice a block's shared memory a read is still taken to be harmless.
enum { SHARED_SLACK_BYTES = 1024 };

// A card does not mind a read that is a little past a shared array, if its value is not used.
static bool is_a_little_past_shared(Warp *warp, Access access)
{
    if (access.action != READS || !access.region || access.region->role != IN_SHARED) return false;
    u64 end = 2 * warp->launch->shared_bytes + SHARED_SLACK_BYTES;
    return access.offset + access.region->start < end && access.address % access.alignment == 0;
}

RARE u32 report_bad_access(Warp *warp, Access access)
{
    u32 size = MAX(access.size, access.alignment);
    bool is_misaligned = is_inside(access, size) && access.address % access.alignment;
    Finding found = {
        .kind = is_misaligned ? MISALIGNED : OUT_OF_BOUNDS,
        .line = access.instruction->line,
        .address = access.address,
        .size = size,
        .action = access.action,
        .is_harmful = !is_a_little_past_shared(warp, access),
    };
    bool is_remote = window_of(access.address) == SHARED_WINDOW && warp->launch->has_ranks;
    if (is_remote && rank_in(access.address) < LARGEST_CLUSTER && !owner_of(warp, access.address)) {
        found.kind = ABSENT_BLOCK;
        found.cause = NO_SUCH_RANK;
        found.size = rank_in(access.address);
    }
    if (!found.is_harmful && access.region->start + access.offset >= warp->launch->shared_bytes)
        note(warp, access.instruction, access.lane, PAST_SHARED_MEMORY, access.address);
    return report(warp, access.lane, found);
}

RARE void report_alignment(Warp *warp, Access access, enum Kind kind, u64 address, u32 alignment)
{
    Finding found = {
        .kind = kind,
        .line = access.instruction->line,
        .address = address,
        .size = alignment,
        .action = access.action,
        .is_harmful = kind == MISALIGNED,
    };
    report(warp, access.lane, found);
}

// CLEAN, or the finding for which the access must be dropped.
INLINE u32 check_bounds(Warp *warp, Access access)
{
    if (!LIKELY(is_inside(access, access.size))) return report_bad_access(warp, copy_of(access));
    // Local memory has no atomics, and its alignment is checked for the whole warp.
    if (access.region->role == IN_LOCAL)
        return access.action == UPDATES ? report_bad_access(warp, copy_of(access)) : CLEAN;
    if (!LIKELY(!(access.address & (access.alignment - 1))))
        return report_bad_access(warp, copy_of(access));
    if (!LIKELY(!access.region->alignment) && access.alignment > access.region->alignment)
        report_alignment(warp, copy_of(access), UNPROMISED_ALIGNMENT, access.address,
                         access.alignment);
    return CLEAN;
}

// Whether `check_bounds` would have nothing to say of any lane. `access` is that of the first,
// and `address_bits` has each bit that any address has.
INLINE bool is_request_in_bounds(Access access, u32 highest_offset, u32 address_bits)
{
    const Region *region = access.region;
    if (highest_offset > region->size - access.size || address_bits & (access.alignment - 1))
        return false;
    return !region->alignment || access.alignment <= region->alignment;
}

// A local array lives in registers, which need no alignment, unless an index is only known as the
// kernel runs. That is certain if it differs between lanes.
RARE void report_local_alignment(Warp *warp, Access access, const u64 *addresses)
{
    FOR_LANES(lane, access.lanes) {
        if (addresses[lane] % access.alignment == 0) continue;
        bool varies = false;
        FOR_LANES(other, access.lanes) varies |= addresses[other] != addresses[lane];
        access.lane = lane;
        enum Kind kind = varies ? MISALIGNED : MISALIGNED_LOCAL;
        report_alignment(warp, access, kind, addresses[lane], access.alignment);
        return;
    }
}

INLINE void check_local_alignment(Warp *warp, Access access, const u64 *addresses)
{
    u64 address_bits = 0;
    EACH_LANE address_bits |= addresses[lane];
    if (address_bits & (access.alignment - 1) && !warp->launch->is_optimised)
        report_local_alignment(warp, copy_of(access), addresses);
}

// Cards need the first alignment, and the documentation asks for the second.
static void check_alignment(Warp *warp, Access access, u64 address, u32 needed, u32 documented)
{
    if (address % needed) report_alignment(warp, access, MISALIGNED, address, needed);
    else if (address % documented)
        report_alignment(warp, access, UNPROMISED_ALIGNMENT, address, documented);
}

// Of a bulk copy. False if it must be dropped.
static bool check_tile_alignment(Warp *warp, Access access, u32 alignment)
{
    if (access.address % alignment) {
        refuse(warp, access.instruction, access.lane, BAD_BULK_COPY, MISALIGNED_TILE,
               access.address, alignment);
        return false;
    }
    if (access.region && access.region->role == IN_SHARED &&
        access.region->declared_alignment < alignment)
        report_alignment(warp, access, UNPROMISED_ALIGNMENT, access.address, alignment);
    return true;
}

RARE void measure_reach(Warp *warp, Access access, const u64 *addresses)
{
    FOR_LANES(lane, access.lanes) {
        access.address = addresses[lane];
        locate(warp, &access);
        if (window_of(access.address) >= FIRST_GLOBAL_WINDOW && is_inside(access, access.size))
            access.region->reach = MAX(access.region->reach, access.offset + access.size);
    }
}

// The compiler saw an index outside its array's declared length.
static void suspect_index(Warp *warp, const Instruction *instruction, u32 lane, u64 index)
{
    warp->suspect = note(warp, instruction, lane, BAD_INDEX, index);
}

static void suspect_axis(Warp *warp, const Instruction *instruction, u32 lane, u64 index,
                         u64 extent)
{
    Finding found = {.kind = BAD_AXIS, .line = instruction->line, .address = index, .size = extent};
    warp->suspect = report(warp, lane, found);
}

// Shared and global arrays are often indexed as if flat. A local one may be split into registers,
// so each of its indices must be in range.
static void settle_suspect_index(Warp *warp, bool is_harmful)
{
    Finding *found = &warp->host->findings[warp->suspect];
    if (is_harmful && warp->suspect >= FIRST_FINDING) {
        found->is_harmful = true;
        judge(warp->host, found);
    }
    warp->suspect = 0;
}

// An index past a row of a larger array. One that leaves the memory too gets a better finding.
RARE bool is_past_a_row(Warp *warp, Access access, const u64 *addresses)
{
    const Finding *found = &warp->host->findings[warp->suspect];
    if (warp->suspect < FIRST_FINDING || found->kind != BAD_AXIS) return false;
    access.address = addresses[found->thread % 32];
    locate(warp, &access);
    return is_inside(access, access.size);
}
