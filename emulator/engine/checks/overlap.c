// Under programmatic dependent launch, finds what conflicts with the launch before this one, and
// comes before griddepcontrol.wait.
#include "engine.h"

INLINE u64 key_of_earlier_launch(const Block *block)
{
    return key_of(block->id, FIRST_CHANNEL_ENTRY + EARLIER_LAUNCH_CHANNEL);
}

static void wait_for_earlier_launch(Warp *warp, Lanes lanes)
{
    acquire(warp, lanes, advanced(warp->host->ordering, 0, key_of_earlier_launch(warp->block), 1));
}

INLINE bool may_overlap(Warp *warp, u32 lane)
{
    if (LIKELY(!warp->launch->overlapped_page)) return false;
    const Ordering *ordering = warp->host->ordering;
    return !ordering ||
           !time_in(ordering, warp->views[lane].acquired, key_of_earlier_launch(warp->block));
}

// The launch after this one may then overlap the one before it too.
static void note_early_dependents(Warp *warp, Lanes lanes)
{
    FOR_LANES(lane, lanes)
        if (may_overlap(warp, lane))
            __atomic_store_n(&warp->launch->has_early_dependents, true, __ATOMIC_RELAXED);
}

RARE void check_overlap(Warp *warp, Access access)
{
    const LaunchState *launch = warp->launch;
    const Region *region = access.region;
    FOR_GRANULES(granule, access)
    {
        for (u32 i = 0; i <= GROUPS; ++i) {
            const Record *records = i ? region->groups[i - 1] : region->written;
            if (!records) continue;
            Record earlier = records[granule];
            u32 page = earlier.stamp >> PAGE_BITS;
            if (page < launch->overlapped_page || page >= launch->first_page) continue;
            if (earlier.action == READS && access.action == READS) continue;
            if (was_strong(earlier) && is_strong(access)) continue;
            Finding found = {.kind = MISSING_WAIT, .cause = FOR_EARLIER_LAUNCH, .is_harmful = true};
            found.line = access.instruction->line;
            found.address = access.address;
            found.action = access.action;
            found.other_action = earlier.action;
            report(warp, access.lane, found);
            return;
        }
    }
}
