// Records what is wrong: once for each line and kind.
#include "engine.h"

// The rest of the table is kept for faults.
enum { NOTES_END = FINDINGS_END - 32 };

static bool is_allowed(const Launch *launch, const Finding *found)
{
    bool has_two = found->kind == RACE || found->kind == DIVERGENT_BARRIER;
    return (launch->allowed[found->line] | (has_two ? launch->allowed[found->other_line] : 0)) >> found->kind & 1;
}

static void judge(Worker *worker, Finding *found)
{
    found->is_fault = found->is_harmful && !is_allowed(worker->launch, found);
    if (found->is_fault && !worker->has_fault) {
        worker->has_fault = true;
        worker->steps_at_fault = worker->steps;
    }
}

static bool is_within_warp(const Finding *found)
{
    return found->kind == RACE && found->block == found->other_block && found->thread / 32 == found->other_thread / 32;
}

// Returns its index, which serves as the origin of the poison that it gives rise to.
static u32 report(Warp *warp, u32 lane, Finding found)
{
    Worker *worker = warp->worker;
    u8 *index = &worker->known[found.line * KINDS + found.kind];
    found.block = warp->block->id;
    found.thread = warp->index * 32 + lane;
    // A __syncwarp would not mend a line that races with other warps too.
    const Finding *known = &worker->findings[*index];
    bool says_more = is_within_warp(known) && !is_within_warp(&found) && !is_allowed(worker->launch, &found);
    if (*index && (known->is_fault ? !says_more : !found.is_harmful)) return *index;
    judge(worker, &found);
    if (!*index) {
        if (worker->findings_end >= (found.is_fault ? FINDINGS_END : NOTES_END)) return UNWRITTEN;
        *index = worker->findings_end++;
    }
    worker->findings[*index] = found;
    return *index;
}

static u32 note(Warp *warp, const Row *row, u32 lane, enum Kind kind, u64 address)
{
    return report(warp, lane, (Finding){.kind = kind, .line = row->line, .address = address});
}

static u32 fault(Warp *warp, const Row *row, u32 lane, enum Kind kind, u64 address)
{
    Finding found = {.kind = kind, .line = row->line, .address = address, .is_harmful = true};
    return report(warp, lane, found);
}

// For a register or a local variable that nothing has written.
static u32 name_origin(Warp *warp, const Row *row, Lanes lanes)
{
    return note(warp, row, __builtin_ctz(lanes), UNINITIALISED, 0);
}

// A poisoned value has decided a branch or an address, or has reached an output.
static void use_poison(Warp *warp, const Row *row, u32 lane, u32 origin)
{
    if (origin < FIRST_FINDING) {
        fault(warp, row, lane, UNINITIALISED, 0);
        return;
    }
    Finding *found = &warp->worker->findings[origin];
    if (found->is_harmful) return;
    found->is_harmful = true;
    found->other_line = row->line;
    judge(warp->worker, found);
}

INLINE void require_values(Warp *warp, const Row *row, Slot slot, Lanes lanes)
{
    u32 origin = origin_of(warp, row, slot, lanes);
    if (origin) use_poison(warp, row, __builtin_ctz(lanes & poison_of(warp, slot)->lanes), origin);
}

// Shared and global arrays have bounds of their own, and are often indexed as if flat. Local ones
// lie side by side in one frame, so for them the declared length is all that there is to go by.
static void settle_suspect(Warp *warp, bool is_local)
{
    Finding *found = &warp->worker->findings[warp->suspect];
    if (is_local && warp->suspect >= FIRST_FINDING) {
        found->is_harmful = true;
        judge(warp->worker, found);
    }
    warp->suspect = 0;
}

// Slots: the index.
HANDLER(bad_index)
{
    u32 lane = __builtin_ctz(lanes);
    warp->suspect = note(warp, row, lane, BAD_INDEX, get(warp, row->slot[0], lane));
}

// Slots: the count.
HANDLER(bad_shift)
{
    u32 lane = __builtin_ctz(lanes);
    note(warp, row, lane, BAD_SHIFT, get(warp, row->slot[0], lane));
}

// Its variant is the kind of finding.
HANDLER(give_up) { fault(warp, row, __builtin_ctz(lanes), row->variant, 0); }
