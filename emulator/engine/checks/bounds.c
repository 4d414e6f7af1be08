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

static u32 report_bad_access(Warp *warp, Access access)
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
    return report(warp, access.lane, found);
}

// CLEAN, or the finding for which the access must be dropped.
INLINE u32 check_bounds(Warp *warp, Access access)
{
    if (LIKELY(is_inside(access, access.size))) {
        // Local arrays are registers on a card: they need no alignment, and have no atomics.
        bool is_local = access.region->role == IN_LOCAL;
        bool is_aligned = !(access.address & (access.alignment - 1));
        if (LIKELY(is_local ? access.action != UPDATES : is_aligned)) return CLEAN;
    }
    return report_bad_access(warp, access);
}

static void check_alignment(Warp *warp, Access access, u64 address, u32 alignment)
{
    if (address % alignment == 0) return;
    Finding found = {
        .kind = MISALIGNED,
        .line = access.instruction->line,
        .address = address,
        .size = alignment,
        .action = access.action,
        .is_harmful = true,
    };
    report(warp, 0, found);
}

// The compiler saw an index outside its array's declared length.
static void suspect_index(Warp *warp, const Instruction *instruction, u32 lane, u64 index)
{
    warp->suspect = note(warp, instruction, lane, BAD_INDEX, index);
}

// Shared and global arrays have bounds of their own, and are often indexed as if flat. Local ones
// lie side by side in one frame, so for them the declared length is all that there is to go by.
static void settle_suspect_index(Warp *warp, bool is_local)
{
    Finding *found = &warp->host->findings[warp->suspect];
    if (is_local && warp->suspect >= FIRST_FINDING) {
        found->is_harmful = true;
        judge(warp->host, found);
    }
    warp->suspect = 0;
}
