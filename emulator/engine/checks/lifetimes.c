// Finds the use of a block's shared memory before that block has started, or once it may have
// exited.
#include "engine.h"

// A last arrival at an mbarrier, which nothing waits for, mostly comes in time and changes nothing.
INLINE enum Kind kind_of_late(Record visit)
{
    return visit.action == UPDATES && !was_strong(visit) ? FRAGILE_WORK : ABSENT_BLOCK;
}

RARE void report_absence(Warp *warp, Access access, enum Kind kind, enum Cause cause,
                           const Block *owner)
{
    Finding found = {.kind = kind, .cause = cause, .line = access.instruction->line};
    found.address = access.address;
    found.other_block = owner->id;
    found.is_harmful = kind != FRAGILE_WORK;
    report(warp, access.lane, found);
}

// For an access in a cluster. `record` is that of asynchronous work, and otherwise empty.
static void note_visit(Warp *warp, Access access, Record record)
{
    Block *owner = owner_of(warp, access.address);
    if (owner == warp->block) return;
    if (!record.stamp) record = record_of(warp, access);
    record.action = access.action;
    enum Kind kind = kind_of_late(record);
    Clock acquired = warp->views[access.lane].acquired;
    if (!time_in(warp->host->ordering, acquired, key_of(owner->id, BLOCK_ENTRY)))
        report_absence(warp, access, ABSENT_BLOCK, NOT_STARTED, owner);
    else if (!owner->live_warps) report_absence(warp, access, kind, HAS_EXITED, owner);
    owner
        ->visits[VISITS_EACH_BLOCK * warp->block->rank + 2 * warp->index + (kind == FRAGILE_WORK)] =
        record;
}

static void note_exit(Warp *warp, Lanes lanes)
{
    Block *block = warp->block;
    FOR_LANES(lane, lanes)
        block->known_at_exit =
            joined(warp->host->ordering, block->known_at_exit, warp->views[lane].acquired);
}

static void report_at_exit(Warp *warp, enum Kind kind, enum Cause cause, Record earlier)
{
    Finding found = {.kind = kind, .cause = cause, .line = earlier.line};
    found.other_block = block_of(warp->launch, earlier.stamp);
    found.is_harmful = kind != FRAGILE_WORK;
    report(warp, 0, found);
}

// For the last warp of a block to exit.
static void check_nothing_outlives(Warp *warp)
{
    Block *block = warp->block;
    for (u32 i = 0; warp->launch->has_ranks && i < VISITS_EACH_BLOCK * warp->launch->cluster_size;
         ++i) {
        Record visit = block->visits[i];
        if (visit.stamp && !covers(warp, block->known_at_exit, visit))
            report_at_exit(warp, kind_of_late(visit), EXITS_EARLY, visit);
    }
    for (u32 i = 0; i < block->warp_count; ++i) {
        Record read = block->warps[i].last_bulk_read;
        if (read.stamp && !covers(warp, block->known_at_exit, read))
            report_at_exit(warp, FRAGILE_WORK, COPY_AT_EXIT, read);
    }
    for (u32 i = 0; i < block->mbarrier_count; ++i)
        if (block->mbarriers[i].landing_count && !block->mbarriers[i].landings->is_commit)
            report_at_exit(warp, FRAGILE_WORK, COPY_AT_EXIT, block->mbarriers[i].landings->record);
    if (block->allocated_columns)
        report_at_exit(warp, BAD_TENSOR_MEMORY, NEVER_FREED, block->last_allocation);
}
