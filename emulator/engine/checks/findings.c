// Records what is wrong: once for each line and kind.
#include "engine.h"

// Notes leave room in the table for warnings, and those for faults.
enum { WARNINGS_END = FINDINGS_END - 32, NOTES_END = WARNINGS_END - 32 };

static bool is_allowed(const LaunchState *launch, const Finding *found)
{
    u64 kinds = launch->allowed[found->line];
    if (found->kind == RACE || found->kind == DIVERGENT_BARRIER || found->cause)
        kinds |= launch->allowed[found->other_line];
    return kinds >> found->kind & 1;
}

static void judge(HostThread *host, Finding *found)
{
    found->is_fault = found->is_harmful && !is_allowed(host->launch, found);
    if (found->is_fault && !host->has_fault && !(host->launch->survivable >> found->kind & 1)) {
        host->has_fault = true;
        host->steps_at_fault = host->steps;
    }
}

static bool is_race_within_warp(const Finding *found)
{
    bool is_same_warp = found->thread / 32 == found->other_thread / 32;
    return found->kind == RACE && found->block == found->other_block && is_same_warp;
}

// Of two findings on one line and of one kind.
static bool says_more(const LaunchState *launch, const Finding *found, const Finding *known)
{
    if (!known->is_fault) return found->is_harmful;
    // A __syncwarp would not mend a line that races with other warps too.
    return is_race_within_warp(known) && !is_race_within_warp(found) && !is_allowed(launch, found);
}

// Returns its index, which serves as the origin of the poison that it gives rise to.
RARE u32 report(Warp *warp, u32 lane, Finding found)
{
    HostThread *host = warp->host;
    u8 *index = &host->known[found.line * KINDS + found.kind];
    found.block = warp->block->id;
    found.thread = warp->index * 32 + lane;
    if (*index && !says_more(host->launch, &found, &host->findings[*index])) return *index;
    judge(host, &found);
    if (!*index) {
        u32 end = found.kind >= FIRST_FRAGILE ? WARNINGS_END : NOTES_END;
        if (host->findings_end >= (found.is_fault ? FINDINGS_END : end)) {
            host->has_dropped_notes = true;
            return UNWRITTEN;
        }
        *index = host->findings_end++;
    }
    host->findings[*index] = found;
    return *index;
}

// For what is only fragile, or harmless unless its value comes to be used.
RARE u32 note(Warp *warp, const Instruction *instruction, u32 lane, enum Kind kind, u64 address)
{
    Finding found = {.kind = kind, .line = instruction->line, .address = address};
    return report(warp, lane, found);
}

RARE u32 fault(Warp *warp, const Instruction *instruction, u32 lane, enum Kind kind, u64 address)
{
    Finding found = {.kind = kind, .line = instruction->line, .address = address};
    found.is_harmful = true;
    return report(warp, lane, found);
}

// `number` is the size, count or index that its cause speaks of.
RARE void refuse(Warp *warp, const Instruction *instruction, u32 lane, enum Kind kind,
                   enum Cause cause, u64 address, u32 number)
{
    Finding found = {.kind = kind, .cause = cause, .line = instruction->line};
    found.address = address;
    found.size = number;
    found.is_harmful = kind < FIRST_FRAGILE;
    report(warp, lane, found);
}
