// Runs a launch. Each lane has a pc, and those of a warp with the lowest run together.
#include "engine.h"

enum {
    // Lanes rest after so many backward branches, so that a lock's holder runs.
    TURNS = 2000,
    // Instructions that still run after a fault, to see what else there is to say.
    GRACE = 100000,
    // After so many rounds a block lets others run, however it goes about waiting for them.
    PATIENT_ROUNDS = 256,
    // So many blocks take turns, where the order is shuffled.
    INTERLEAVED_BLOCKS = 8,
};

#define NO_PC (~0u)

// ---- A warp
INLINE void set_pc(Warp *warp, Lanes lanes, u32 pc)
{
    Each_u32 each = pc;
    PUT(u32, warp->pc, &each, lanes);
}

INLINE u32 lowest_pc(const Warp *warp, Lanes lanes)
{
    u32 lowest = NO_PC;
    EACH_LANE lowest = MIN(lowest, has_lane(lanes, lane) ? warp->pc[lane] : NO_PC);
    return lowest;
}

// The lanes of the group that the instruction's guard lets through.
INLINE Lanes guarded_lanes(Warp *warp, const Instruction *instruction, Lanes group)
{
    if (instruction->guard == ALWAYS) return group;
    on_guard(warp, instruction, group);
    Lanes holding = lanes_of(warp, instruction->guard);
    return group & (instruction->flags & NEGATED ? ~holding : holding);
}

// A group that rests lets the warp's other lanes run, and one that yields lets other warps run.
enum Pause { GOES_ON, RESTS, YIELDS };

INLINE void run_straight(Warp *warp, Lanes group, const Instruction *instruction, u32 count)
{
    u8 *reached = warp->host->reached;
    warp->host->steps += count;
    for (const Instruction *end = instruction + count; instruction < end; ++instruction) {
        reached[instruction->line] = 1;
        instruction->run(warp, instruction, group);
    }
}

// Until the group splits, waits, or reaches `rival`, where other lanes are.
INLINE enum Pause run_group(Warp *warp, Lanes group, u32 pc, u32 rival)
{
    const Instruction *instructions = warp->launch->instructions;
    HostThread *host = warp->host;
    u32 yielding = yielding_flags(warp->launch);
    while (pc < rival) {
        if (instructions[pc].straight && LIKELY(!yielding)) {
            u32 count = MIN(instructions[pc].straight, rival - pc);
            run_straight(warp, group, &instructions[pc], count);
            if ((pc += count) == rival) break;
        }

        const Instruction *instruction = &instructions[pc];
        enum Flow flow = instruction->flow;
        ++host->steps;
        host->reached[instruction->line] = 1;
        Lanes lanes = guarded_lanes(warp, instruction, group);
        if (!lanes || flow == NEXT) {
            if (lanes) instruction->run(warp, instruction, lanes);
            ++pc;
            if (LIKELY(!yielding)) continue;
            bool may_yield = (instruction->flags | instructions[pc].flags) & yielding;
            if (!may_yield || random_below(host, 2)) continue;
            set_pc(warp, group, pc);
            return YIELDS;
        }

        bool loops = flow == BRANCH && instruction->offset <= pc;
        bool must_rest = loops && (++warp->turns > TURNS || warp->idle_polls > IDLE_POLLS);
        if (flow == BRANCH && lanes == group && !must_rest) {
            pc = instruction->offset;
            continue;
        }
        if (lanes != group) set_pc(warp, group & ~lanes, pc + 1);
        set_pc(warp, lanes, flow == BRANCH ? instruction->offset : pc);
        if (flow == COLLECTIVE) enter_collective(warp, instruction, lanes);
        if (flow == BARRIER) enter_barrier(warp, instruction, lanes);
        if (flow == IN_WARPGROUP) enter_warpgroup(warp, instruction, lanes);
        if (flow == EXIT) exit_lanes(warp, lanes);
        return must_rest ? RESTS : GOES_ON;
    }
    set_pc(warp, group, pc);
    return GOES_ON;
}

static void run_warp(Warp *warp)
{
    Lanes resting = 0;
    bool splits = warp->launch->schedule == SPLIT;
    for (Lanes ready = ready_lanes(warp); ready; ready = ready_lanes(warp) & ~resting) {
        // Lanes that are ahead may then go on alone.
        u32 pc = warp->pc[splits ? random_member(warp->host, ready) : first_lane(ready)];
        Lanes group = lanes_with(warp->pc, pc) & ready;
        u32 rival = NO_PC;
        if (!LIKELY(group == ready || splits)) {
            pc = lowest_pc(warp, ready);
            group = lanes_with(warp->pc, pc) & ready;
            rival = lowest_pc(warp, ready & ~group);
        }
        enum Pause pause = run_group(warp, group, pc, rival);
        if (pause == YIELDS) return;
        if (pause == GOES_ON) continue;
        resting |= group;
        warp->turns = 0;
        if (warp->idle_polls <= IDLE_POLLS) continue;
        warp->block->leader->is_polling = true;
        warp->idle_polls = 0;
    }
    warp->turns = 0;
}

// ---- A cluster, which in most launches is one block
INLINE enum Stop stop_of(const LaunchState *launch)
{
    return __atomic_load_n(&launch->stop, __ATOMIC_RELAXED);
}

static void run_round(Block *leader)
{
    HostThread *host = leader->host;
    FOR_BLOCKS(block, leader) {
        for (Lanes left = block->live_warps; left;) {
            u32 index = next_warp(host, left);
            left &= ~(1u << index);
            run_warp(&block->warps[index]);
        }
    }
    ++leader->rounds_run;
    on_round_end(host);
    if (host->steps > host->launch->most_steps && stop_of(host->launch) == RUNNING)
        __atomic_store_n(&host->launch->stop, TIMED_OUT, __ATOMIC_RELAXED);
}

static void report_endless_loop(Block *leader)
{
    bool has_clocks = leader->host->launch->has_clocks;
    if (!has_clocks || !report_stuck_mbarrier(leader)) report_standstill(leader, ENDLESS_LOOP);
}

// Until it ends or fails, or gives another cluster a turn. True if it may be waiting for one.
static bool run_cluster(Block *block)
{
    HostThread *host = block->host;
    LaunchState *launch = host->launch;
    for (;;) {
        u64 steps_before = host->steps;
        block->is_polling = false;
        run_round(block);
        if (!first_live_block(block)) return false;
        if (host->has_fault && host->steps > host->steps_at_fault + GRACE) return false;

        enum Stop stop = stop_of(launch);
        bool has_moved = host->steps != steps_before;
        if (stop == TIMED_OUT) report_standstill(block, OUT_OF_TIME);
        else if (!has_moved) report_standstill(block, DEADLOCK);
        if (stop != RUNNING || !has_moved) return false;

        look_for_cycle(block);
        if (block->is_stuck && !launch->polls) report_endless_loop(block);
        if (block->is_stuck) return true;
        if (launch->polls && (block->is_polling || ++block->rounds >= PATIENT_ROUNDS)) {
            block->rounds = 0;
            return true;
        }
        if (launch->polls && launch->schedule == SHUFFLED && !host->has_fault) return false;
    }
}

// ---- A grid
typedef struct {
    Block *first, *last;
    u32 count;
} Queue;

static void append(Queue *queue, Block *block)
{
    block->next = nullptr;
    if (queue->first) queue->last->next = block;
    else queue->first = block;
    queue->last = block;
    ++queue->count;
}

static Block *take_first(Queue *queue)
{
    Block *block = queue->first;
    queue->first = block->next;
    --queue->count;
    return block;
}

// False if all have been started.
static bool claim_block(LaunchState *launch, u32 *id)
{
    if (__atomic_load_n(&launch->next_block, __ATOMIC_RELAXED) >= launch->blocks_to_run)
        return false;
    u32 turn = __atomic_fetch_add(&launch->next_block, 1, __ATOMIC_RELAXED);
    if (turn >= launch->blocks_to_run) return false;
    *id = launch->block_ids ? launch->block_ids[turn] : turn;
    return true;
}

// Takes clusters until there are none left. Those that wait for others queue up, as many as a card
// would hold at once. After a pause, another call goes on with the launch. False if memory ran out.
EXPORT bool work(HostThread *host)
{
    LaunchState *launch = host->launch;
    Queue waiting = {}, spare = {};
    host->random = launch->seed;
    bool has_memory = on_work_start(host), is_waiting = false;
    host->scratch =
        launch->has_asynchronous_work ? calloc(1, MAX(2 * LARGEST_TILE, sizeof(Factors))) : nullptr;
    has_memory &= host->scratch || !launch->has_asynchronous_work;
    while (has_memory && !host->has_fault && stop_of(launch) != FAULTED) {
        if (host->steps > launch->steps_to_pause && !waiting.count) break;
        Block *block;
        u32 id, room = launch->resident_blocks;
        if (!is_waiting) room = MIN(room, launch->schedule == SHUFFLED ? INTERLEAVED_BLOCKS : room);
        if (waiting.count < room && claim_block(launch, &id)) {
            block = spare.count ? take_first(&spare) : new_cluster(host);
            has_memory = block != nullptr;
            if (!has_memory) break;
            start_cluster(block, id);
            if (stop_of(launch) == TIMED_OUT) report_standstill(block, OUT_OF_TIME);
        } else if (!waiting.count) {
            break;
        } else if (launch->host_threads == 1 && is_waiting && all_stuck(waiting.first)) {
            report_endless_loop(waiting.first);
            break;
        } else {
            block = take_first(&waiting);
        }
        is_waiting = run_cluster(block);
        on_block_pause(block);
        append(first_live_block(block) ? &waiting : &spare, block);
    }
    free(host->scratch);
    on_work_end(host);
    if (host->has_fault || !has_memory) __atomic_store_n(&launch->stop, FAULTED, __ATOMIC_RELAXED);
    while (spare.count) free_cluster(take_first(&spare));
    while (waiting.count) free_cluster(take_first(&waiting));
    return has_memory;
}
