// Runs a launch. Each lane has a pc, and those of a warp with the lowest run together.
#include "engine.h"

enum {
    // Lanes rest after so many backward branches, or polls in vain, so that a lock's holder runs.
    TURNS = 2000,
    IDLE_POLLS = 4,
    // Instructions that still run after a fault, to see what else there is to say.
    GRACE = 100000,
    // A block in which memory has not changed for so many rounds is looked at for a cycle.
    QUIET_ROUNDS = 16,
    // After so many it lets other blocks run, however it goes about waiting for them.
    PATIENT_ROUNDS = 256,
};

INLINE Lanes ready_lanes(const Warp *warp) { return warp->live & ~(warp->in_collective | warp->at_barrier); }
INLINE void move(Warp *warp, Lanes lanes, u32 pc) { EACH_LANE warp->pc[lane] = lanes >> lane & 1 ? pc : warp->pc[lane]; }

// Until the group splits, waits, or reaches `rival`, where other lanes are. False if it must rest.
INLINE bool run_group(Warp *warp, Lanes group, u32 pc, u32 rival, u32 *turns)
{
    const Row *rows = warp->launch->rows;
    Worker *worker = warp->worker;
    while (pc < rival) {
        const Row *row = &rows[pc];
        Lanes lanes = group;
        ++worker->steps;
        worker->reached[row->line] = 1;
        if (row->guard != ALWAYS) {
            require_values(warp, row, row->guard, group);
            lanes &= row->flags & NEGATED ? ~lanes_of(warp, row->guard) : lanes_of(warp, row->guard);
        }
        if (!lanes || row->flow == NEXT) {
            if (lanes) row->run(warp, row, lanes);
            ++pc;
            continue;
        }
        bool is_tired = row->flow == BRANCH && row->offset <= pc && (++*turns > TURNS || warp->idle_polls > IDLE_POLLS);
        if (row->flow == BRANCH && lanes == group && !is_tired) {
            pc = row->offset;
            continue;
        }
        move(warp, group & ~lanes, pc + 1);
        move(warp, lanes, row->flow == BRANCH ? row->offset : pc);
        if (row->flow == COLLECTIVE) enter_collective(warp, row, lanes);
        if (row->flow == BARRIER) enter_barrier(warp, row, lanes);
        if (row->flow == EXIT) leave(warp, lanes);
        return !is_tired;
    }
    move(warp, group, pc);
    return true;
}

static void run_warp(Warp *warp)
{
    u32 turns = 0;
    for (Lanes resting = 0, ready; (ready = ready_lanes(warp) & ~resting);) {
        u32 pc = ~0u, rival = ~0u;
        Lanes group = 0;
        EACH_LANE pc = MIN(pc, ready >> lane & 1 ? warp->pc[lane] : ~0u);
        EACH_LANE group |= (u32)(warp->pc[lane] == pc) << lane;
        group &= ready;
        if (group != ready) EACH_LANE rival = MIN(rival, (ready & ~group) >> lane & 1 ? warp->pc[lane] : ~0u);
        if (run_group(warp, group, pc, rival, &turns)) continue;
        resting |= group;
        warp->block->is_polling |= warp->idle_polls > IDLE_POLLS;
        turns = warp->idle_polls = 0;
    }
}

// Names a thread that can run, if there is one, or else two that wait at different instructions.
static void report_standstill(Block *block, enum Kind kind)
{
    Warp *chosen = &block->warps[__builtin_ctz(block->live_warps)];
    FOR_LANES(index, block->live_warps) {
        Warp *warp = &block->warps[index];
        if (!ready_lanes(chosen) && (ready_lanes(warp) || (warp->in_collective && !chosen->in_collective))) chosen = warp;
    }
    u32 lane = __builtin_ctz(ready_lanes(chosen) ?: chosen->in_collective ?: chosen->live);
    Finding found = {.kind = kind, .line = row_of(chosen, lane)->line, .is_harmful = true};
    if (chosen->in_collective >> lane & 1) found.address = operand(chosen, lane, 0);
    FOR_LANES(index, kind != DEADLOCK ? 0 : found.address ? 1u << chosen->index : block->live_warps) {
        Warp *warp = &block->warps[index];
        FOR_LANES(other, warp->live)
            if (!found.other_line && (warp->pc[other] != chosen->pc[lane] || (found.address && operand(warp, other, 0) != found.address))) {
                found.other_line = row_of(warp, other)->line;
                found.other_thread = 32 * index + other;
            }
    }
    report(chosen, lane, found);
}

// If its threads are as they once were, and memory has not changed, it cannot get on by itself.
static void look_for_cycle(Block *block)
{
    if (block->changes_seen != block->worker->changes) {
        block->changes_seen = block->worker->changes;
        block->quiet_rounds = block->is_stuck = 0;
    }
    if (++block->quiet_rounds % QUIET_ROUNDS || block->is_stuck) return;
    u32 samples = block->quiet_rounds / QUIET_ROUNDS;
    u64 now = fingerprint(block);
    block->is_stuck = samples > 1 && now == block->fingerprint;
    if (!(samples & (samples - 1))) block->fingerprint = now;
}

// Until it ends or fails, or waits for another block.
static void run_block(Block *block)
{
    Worker *worker = block->worker;
    Launch *launch = worker->launch;
    for (u32 round = 1;; ++round) {
        u64 before = worker->steps;
        block->is_polling = false;
        FOR_LANES(index, block->live_warps) run_warp(&block->warps[index]);
        if (!block->live_warps || (worker->has_fault && worker->steps > worker->steps_at_fault + GRACE)) return;
        u32 stop = __atomic_load_n(&launch->stop, __ATOMIC_RELAXED);
        if (stop == 2) report_standstill(block, OUT_OF_TIME);
        else if (worker->steps == before) report_standstill(block, DEADLOCK);
        if (stop || worker->steps == before) return;
        look_for_cycle(block);
        if (block->is_stuck && !launch->polls) report_standstill(block, ENDLESS_LOOP);
        if (block->is_stuck || (launch->polls && (block->is_polling || round >= PATIENT_ROUNDS))) return;
    }
}

static bool all_stuck(const Block *block)
{
    for (; block; block = block->next)
        if (!block->is_stuck || block->changes_seen != block->worker->changes) return false;
    return true;
}

// Takes blocks until there are none left. Those that wait for others queue up, as many as a card
// would hold at once. False if memory ran out.
EXPORT bool work(Worker *worker)
{
    Launch *launch = worker->launch;
    Block *spare = nullptr, *first = nullptr, *last = nullptr, *block;
    u32 waiting = 0;
    bool has_memory = true;
    while (!worker->has_fault && __atomic_load_n(&launch->stop, __ATOMIC_RELAXED) != 1) {
        bool has_room = waiting < launch->resident_blocks && __atomic_load_n(&launch->next_block, __ATOMIC_RELAXED) < launch->blocks;
        u32 id = has_room ? __atomic_fetch_add(&launch->next_block, 1, __ATOMIC_RELAXED) : launch->blocks;
        if (id < launch->blocks) {
            if (spare) spare = (block = spare)->next;
            else if (!(has_memory = block = new_block(worker))) break;
            start_block(block, id);
            if (__atomic_load_n(&launch->stop, __ATOMIC_RELAXED) == 2) report_standstill(block, OUT_OF_TIME);
        } else if (!first) {
            break;
        } else if (launch->workers == 1 && all_stuck(first)) {
            report_standstill(first, ENDLESS_LOOP);
            break;
        } else {
            first = (block = first)->next;
            --waiting;
        }
        run_block(block);
        block->next = block->live_warps ? nullptr : spare;
        if (!block->live_warps) spare = block;
        else last = *(waiting++ ? &last->next : &first) = block;
    }
    if (worker->has_fault || !has_memory) __atomic_store_n(&launch->stop, 1, __ATOMIC_RELAXED);
    free_blocks(spare);
    free_blocks(first);
    return has_memory;
}
