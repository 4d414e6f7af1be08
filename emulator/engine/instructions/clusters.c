// The barrier of a cluster, the election of a lane, and the wait for an earlier launch.
#include "engine.h"

// Threads that have exited count as having arrived.
static void try_to_open_cluster_barrier(Warp *arriving)
{
    Block *leader = arriving->block->leader;
    FOR_BLOCKS(block, leader)
        FOR_LANES(index, block->live_warps)
            if (block->warps[index].live & ~block->warps[index].at_cluster_barrier) return;
    FOR_BLOCKS(block, leader)
        for (u32 i = 0; i < block->warp_count; ++i) block->warps[i].at_cluster_barrier = 0;
    leader->cluster_published = leader->cluster_gathering;
    note_change(arriving);
}

HANDLER(arrive_in_cluster)
{
    Ordering *ordering = warp->host->ordering;
    Block *block = warp->block;
    // Even a relaxed arrival shows that the block has started.
    Clock clock = advanced(ordering, 0, key_of(block->id, BLOCK_ENTRY), block->first_stamp);
    if (instruction->flags & RELEASES) clock = release_of(warp, lanes);
    FOR_LANES(lane, lanes) clock = joined(ordering, clock, warp->views[lane].fenced[DEVICE_WIDE]);
    block->leader->cluster_gathering = joined(ordering, block->leader->cluster_gathering, clock);
    warp->at_cluster_barrier |= lanes;
    warp->owes_cluster_wait |= lanes;
    note_change(warp);
    try_to_open_cluster_barrier(warp);
}

// Slots: whether it has opened. A thread that has not arrived waits for ever.
HANDLER(test_cluster_barrier)
{
    if (lanes & warp->at_cluster_barrier) try_to_open_cluster_barrier(warp);
    Lanes passing = lanes & warp->owes_cluster_wait & ~warp->at_cluster_barrier;
    FOR_LANES(lane, lanes) set(warp, instruction->slot[0], lane, has_lane(passing, lane), CLEAN);
    acquire(warp, passing, warp->block->leader->cluster_published);
    warp->owes_cluster_wait &= ~passing;
    if (passing != lanes) warp->idle_polls += IDLE_POLLS + 1;
}

// Slots: the mask, the number of the elected lane, and whether a lane is that one.
HANDLER(elect)
{
    FOR_LANES(lane, lanes) {
        set_result(warp, lane, 1, first_lane(lanes), CLEAN);
        set_result(warp, lane, 2, lane == first_lane(lanes), CLEAN);
    }
}

HANDLER(launch_dependents)
{
    on_dependents_launch(warp, lanes);
}

HANDLER(wait_for_dependencies)
{
    on_dependency_wait(warp, lanes);
}
