// What the engine's parts share. abi.py has Python's copy of the types that cross over, and the
// build holds the two to each other.
#pragma once
#include "asynchronous.h"
#include "findings.h"
#include "numbers.h"
#include "shadow.h"

// ---- Addresses. The top bits name an allocation's window, and the rest is an offset from the
// middle of that, so that a stray index still says which allocation it strayed from.
enum {
    WINDOW_BITS = 40,
    // Shared and local variables divide up one window each in the same way.
    VARIABLE_BITS = 22,
    SHARED_WINDOW = 1,
    LOCAL_WINDOW = 2,
    FIRST_GLOBAL_WINDOW = 4,
    // Descriptors and clusters need shared addresses as a card has them. These are flat: the rank
    // of a block, and then an offset in all of its shared memory.
    RANK_BIT = 24,
    TENSOR_MEMORY_ADDRESS = 1 << 20,
};

// ---- Registers. A slot is 32 lanes of 32 bits, and a 64-bit register takes two.
typedef u32 Lanes;
typedef u32 Slot;

enum { WIDE = 1 << 30, ALWAYS = WIDE - 1 };

#define ALL_LANES 0xffffffffu
#define EACH_LANE for (u32 lane = 0; lane < 32; ++lane)
#define FOR_LANES(lane, lanes) \
    for (u32 rest_ = (lanes), lane; rest_ && (lane = __builtin_ctz(rest_), 1); rest_ &= rest_ - 1)

INLINE u32 first_lane(Lanes lanes)
{
    return __builtin_ctz(lanes);
}
INLINE bool has_lane(Lanes lanes, u32 lane)
{
    return lanes >> lane & 1;
}

// The first slots. Each of the five vectors has x, y and z.
enum { TID = 0, NTID = 3, CTAID = 6, NCTAID = 9, CLUSTER_NCTAID = 12 };

enum { LANEID = 15, WARPID, DYNAMIC_SHARED, CLUSTER_RANK, FRAME };

// A value that nothing has rightly written is poison. Using it is a finding, but copying it is not.
// Its origin is one of the first three of these, or the index of the finding that it came from.
enum { CLEAN, UNWRITTEN, IN_FLIGHT, FIRST_FINDING, FINDINGS_END = 256 };

// A sum of wgmma has this origin, plus the number of its group, until that has been waited for.
enum { FIRST_PENDING = FINDINGS_END };

// In global memory the later numbers are those that `name_store` gave, and then this one: a copy
// from the host ended within this word.
enum { CUT_SHORT = FINDINGS_END - 1 };

// Each word of managed memory holds this at first, which is a NaN in four types of float.
enum { UNWRITTEN_WORD = 0x7ff57ff5 };

// The poisoned lanes of one slot.
typedef struct {
    Lanes lanes;
    u32 origin;
} Poison;

// ---- Instructions
typedef struct Warp Warp;
typedef struct Instruction Instruction;
typedef void (*Handler)(Warp *, const Instruction *, Lanes);

enum Flow : u8 { NEXT, BRANCH, EXIT, COLLECTIVE, BARRIER, IN_WARPGROUP };

enum Space : u8 { GENERIC, GLOBAL, SHARED };

enum Shuffle : u8 { UP, DOWN, BUTTERFLY, INDEXED };

enum Vote : u8 { NO_VOTE, ALL, ANY, UNIFORM, BALLOT, COUNT };

// The operands of d = a b + c.
enum Matrix : u8 { MATRIX_D, MATRIX_A, MATRIX_B, MATRIX_C };

enum Element : u8 { F16, BF16, TF32, F32, F64, S32, S8, U8, S4, U4, E4M3, E5M2 };

enum Flag {
    NEGATED = 1 << 0,
    VOLATILE = 1 << 1,
    ATOMIC = 1 << 2,
    RELEASES = 1 << 3,
    BLOCK_SCOPE = 1 << 4,
    // A compare-and-swap, which code rightly starts from a plain read.
    SWAPS = 1 << 5,
    // An exchange, whose new value does not depend on the old one.
    REPLACES = 1 << 6,
    RESULT_IS_USED = 1 << 7,
    // All of the warp must be at this very instruction.
    ALIGNED = 1 << 8,
    TRANSPOSED = 1 << 9,
    SATURATES = 1 << 10,
    SIGN_EXTENDS = 1 << 11,
    READS_CONSTANT = 1 << 12,
    // At a barrier, the warp arrives and does not wait.
    ONLY_ARRIVES = 1 << 13,
    ACQUIRES = 1 << 14,
    // A load through the read-only cache.
    NONCOHERENT = 1 << 15,
    // In global memory, a subnormal operand or result counts as zero.
    FLUSHES = 1 << 16,
    // A barrier of the emulator's own, which has a number past a card's.
    PRIVATE_BARRIER = 1 << 17,
    // An arrival that also lowers the count of each later phase.
    DROPS = 1 << 18,
    // A bulk copy's source is in shared memory.
    FROM_SHARED = 1 << 19,
    MULTICASTS = 1 << 20,
    // cta_group::2.
    IN_PAIRS = 1 << 21,
    // A wait for bulk copies to have read their sources.
    ONLY_READS = 1 << 22,
    TRANSPOSES_B = 1 << 23,
    NEGATES_PRODUCT = 1 << 24,
    TO_TENSOR_MEMORY = 1 << 25,
    // cp.async.
    IS_COPY = 1 << 26,
    IS_ASYNCHRONOUS = 1 << 27,
};

struct Instruction {
    Handler run;
    // For an atomic or a reduction: the new value, from the old one and two operands.
    u64 (*combine)(u64, u64, u64);
    const Slot *slot;
    // Added to an address, or else the instruction that a branch goes to.
    s64 offset;
    Slot guard;
    u32 flags;
    u16 line;
    enum Flow flow;
    enum Space space;
    enum Shuffle shuffle;
    enum Vote vote;
    // For one that only reports a fault.
    enum Kind fault;
    // An access has `count` elements of `size` bytes.
    u8 size, count;
    // For matrices: the one that it moves, m, n and k, and the type and the registers of each.
    enum Matrix matrix;
    u8 shape[3];
    enum Element type[4];
    u8 registers[4];
    // So many instructions from this one on have no guard, and only lead to the next.
    u16 straight;
};

// ---- Memory
// An instruction states the first part once for the warp, and memory.c adds the rest for each lane.
typedef struct {
    const Instruction *instruction;
    Lanes lanes;
    enum Action action;
    enum Space space;
    // In bytes. Each element has an origin of its own. The other two are powers of two.
    u32 size, element_size, alignment;
    // Set where the PTX ISA does not say which lane touches which bytes.
    bool is_unspecified;

    u32 lane;
    u64 address;
    // Null if the address is in no region.
    Region *region;
    u64 offset;
    // What a write is about to store.
    const u8 *new_bytes;
} Access;

// The plain accesses of a warp's lanes, where all are aligned and lie inside one region.
typedef struct {
    // In that region. A lane that takes no part has the offset of the first that does.
    u32 offsets[32];
    Region *region;
    const Instruction *instruction;
    Lanes lanes;
    enum Action action;
    // Each lane's bytes, and the range that holds those of all.
    u32 size, start, end;
    // Whether the lanes are neighbours, and each starts where the one before it ends.
    bool is_contiguous;
} Request;

// For a call that is not inlined. Passing it the access itself would keep that in memory all
// through the loop over lanes, which takes half as long again.
INLINE Access copy_of(Access access)
{
    return access;
}

// ---- A launch, and the threads of the host that work on it
enum Stop : u32 { RUNNING, FAULTED, TIMED_OUT };

// The order of warps and lanes. SHUFFLED also lets blocks take turns at each atomic. Under SPLIT,
// lanes that have parted do not meet again until they must.
enum Schedule : u8 { IN_ORDER, REVERSED, SHUFFLED, SPLIT };

typedef struct {
    const Instruction *instructions;
    // What every warp's slots start with. Only the poison is set again for each block.
    const u32 *constants;
    const Poison *poison;
    // The first words of each thread's frame.
    const u32 *arguments;
    // The context's, by window.
    Region *allocations;
    // In the order of their addresses.
    const HostRange *host_ranges;
    // Room for the index of each of those that the launch touches.
    u32 *touched;
    const Region *shared, *locals;
    // For each line, a bit for each kind of finding that is allowed there.
    const u64 *allowed;
    // The block that each of this launch's pages of stamps was given to.
    u32 *owners;
    // The clusters to run, in order. Null for all of them, from the first.
    const u32 *block_ids;
    s32 (*print)(Warp *, u32 lane, u64 format, u64 arguments);
    // Gives an allocation so many groups, and granules no larger than this. False if it cannot.
    bool (*fit_shadow)(u32 allocation, u32 granule_bits, u32 groups);
    // May be null. The origin that a finding's poison is to have for later launches.
    u32 (*name_store)(const Finding *);
    Streams streams;
    // After so many steps a thread of the host starts no more blocks, and after so many it stops.
    u64 steps_to_pause, most_steps;
    // A bit for each kind of fault after which the launch goes on.
    u64 survivable;
    u32 slots, constant_slots, lines, allocation_count, shared_count, local_count;
    u32 argument_words, first_window, host_range_count, touched_count;
    // No write to global memory is narrower than this.
    u32 global_granule_bits;
    // A launch with no clusters has one for each block.
    u32 grid[3], block[3], cluster[3], cluster_size;
    u32 blocks, shared_bytes, dynamic_shared_bytes, shared_granule_bits;
    // Stamps go on counting from launch to launch. Those before the first page are an earlier
    // one's.
    u32 first_page, pages;
    // The first page of the launch before this one, if this may start before that has ended.
    u32 overlapped_page;
    // Whether it has let the next launch start, before it has waited for that earlier one.
    u32 has_early_dependents;
    u32 resident_blocks, host_threads;
    // How many groups of sharers each granule has, and how many clusters there are to run.
    u32 groups, blocks_to_run;
    u32 seed;
    enum Schedule schedule;
    bool is_optimised, measures_reach, polls, is_printing, counts_traffic;
    // Whether fences can order two threads, and whether anything can order only some of a block.
    bool has_signals, orders_partly;
    // Whether a compiler dealt each block's work to its threads, as Triton does.
    bool runs_tiles, user_orders_tiles;
    // Whether no other input will be tried, which would show a race that this one hides.
    bool has_one_input;
    // Clocks are needed for signals, for mbarriers and for clusters.
    bool has_clocks, has_asynchronous_work, has_flat_addresses;
    // Whether a block can name another one's shared memory.
    bool has_ranks;
    bool has_changed_memory, is_refitting;
    // The last is the number of the host's threads that may be using shadow memory.
    u32 next_block, pages_used, shadow_users;
    enum Stop stop;
} LaunchState;

typedef struct {
    LaunchState *launch;
    Finding *findings;
    Traffic *traffic;
    u8 *reached;
    // For each line and kind, the index of its finding.
    u8 *known;
    // Only for a launch that has clocks. One that has signals runs on one thread.
    Ordering *ordering;
    // Each saves time, and may be null.
    SharedReads *shared_reads;
    TrafficPatterns *patterns;
    // For the tiles of asynchronous work.
    u8 *scratch;
    u64 steps, steps_at_fault, changes, random;
    u32 findings_end;
    // By the low bits of an instruction's number: where its last read of global memory began.
    u32 previous_starts[256];
    bool has_fault, has_dropped_notes;
} HostThread;

// ---- Blocks and warps. Python never sees these.
// A card's, and then one for each tile of several warps that cooperative groups can make.
enum { CARD_BARRIERS = 16, BARRIERS = CARD_BARRIERS + 32 };

typedef struct {
    Lanes arrived, waiting;
    u32 expected, pc, votes, voters;
    // For each warp, the time up to which its accesses come before this barrier.
    u32 known[32];
    View view;
} Barrier;

typedef struct Block {
    struct Block *next;
    HostThread *host;
    Warp *warps;
    Region *shared;
    u8 *memory, *origins;
    u32 id, warp_count, now, last_barrier;
    Lanes live_warps;
    bool is_polling, has_exits;
    // Whether all its threads have met at a barrier.
    bool has_met;
    // The rounds since it last waited for another block.
    u32 rounds;
    SpillPool spills;
    // A list of the launch's whose accesses this clock was last found to cover.
    u32 settled_spills;
    Clock settling_clock;
    // The last strong write of another block that it has read.
    Record last_signal;
    // For telling a loop that can never end.
    u64 changes_seen, fingerprint;
    u32 quiet_rounds;
    bool is_stuck;
    // A bit for each barrier at which some warp has arrived.
    u64 barriers_in_use;
    Barrier barriers[BARRIERS];

    // The first block of its cluster. Only that has the members, and the cluster's barrier.
    struct Block *leader, *members[LARGEST_CLUSTER + 1];
    Clock cluster_gathering, cluster_published;
    u32 rank, first_stamp, rounds_run;
    // For each warp of its cluster, the last access to this block's shared memory, and the last
    // arrival at one of its mbarriers.
    Record *visits;
    Clock known_at_exit;
    Mbarrier *mbarriers;
    // The place of each mbarrier that has a channel.
    const u8 **channels;
    u32 mbarrier_count, mbarrier_room, channel_count;
    // Of tensor memory: a bit for each 32 columns.
    u32 allocated_columns;
    Record last_allocation;
    bool has_relinquished;
} Block;

#define FOR_BLOCKS(block, leader) \
    for (Block *const *member_ = (leader)->members, *block; (block = *member_); ++member_)

// The mbarrier that a warp last tested in vain.
typedef struct {
    u64 address;
    u16 line, lane;
} Awaited;

// Lanes rest after so many polls in vain, so that whoever they wait for runs.
enum { IDLE_POLLS = 4 };

// One lane's cp.async that is under way.
typedef struct {
    const Instruction *instruction;
    u64 target, source;
    // The mbarrier that it completes on, if any, and that barrier's phase.
    u64 barrier;
    u32 group;
    u8 lane, origin, phase, source_size;
} Copy;

struct Warp {
    u32 (*value)[32];
    Poison *poison;
    // Handlers of arithmetic are built apart from the engine, and call it through this.
    u32 (*name_origin)(Warp *, const Instruction *, Lanes, bool is_pending);
    LaunchState *launch;
    HostThread *host;
    Block *block;
    u32 index;
    alignas(CACHE_LINE) u32 pc[32];
    Lanes present, live, in_collective, at_barrier;
    // Times: of the last __syncwarp of all lanes; of the last that joined two lanes; and up to
    // which other warps are known through barriers that had only some of the warps.
    u32 synced, joined[32][32], known[32];
    View views[32];
    // What the instruction at hand releases.
    Clock releasing;
    // The copies that are under way, and the groups of them that each lane has committed.
    Copy *copies;
    u32 copy_count, copy_room, groups[32];
    u64 polled[4];
    // Since some of its lanes last rested: the polls in vain, and the backward branches.
    u32 idle_polls, turns;
    // An index past an array's declared length, until the next access shows what it was for.
    u32 suspect;
    Lanes lock_holders;
    Lock locks[32];
    Lanes at_product;

    // The rest is only for a launch that has clocks, and is zero when a block starts.
    Awaited awaited;
    Lanes at_cluster_barrier, owes_cluster_wait, bulk_lanes;
    // The last record that a clock was found to cover, and that clock.
    Record covered;
    Clock covering;
    Record last_bulk_read;
    Groups bulk_groups[32], product_groups;
    // A fingerprint of the first sums of each of its latest products.
    u32 products, sums_left[GROUPS_KEPT];
    enum FenceNeed fence_need;
};

// ---- Reading and writing registers
INLINE void *slot_at(Warp *warp, Slot slot)
{
    return warp->value[slot & ~WIDE];
}
INLINE Poison *poison_of(Warp *warp, Slot slot)
{
    return &warp->poison[slot & ~WIDE];
}

INLINE u64 get(Warp *warp, Slot slot, u32 lane)
{
    return slot & WIDE ? ((u64 *)slot_at(warp, slot))[lane] : warp->value[slot][lane];
}

INLINE void set_poison(Warp *warp, Slot slot, Lanes lanes, Lanes poisoned, u32 origin)
{
    Poison *poison = poison_of(warp, slot);
    poison->lanes = (poison->lanes & ~lanes) | poisoned;
    if (poisoned) poison->origin = origin;
}

INLINE void set(Warp *warp, Slot slot, u32 lane, u64 value, u32 origin)
{
    if (slot & WIDE) ((u64 *)slot_at(warp, slot))[lane] = value;
    else warp->value[slot][lane] = value;
    set_poison(warp, slot, 1u << lane, (u32)(origin != CLEAN) << lane, origin);
}

// A value for each lane, as one of the host's vectors or several.
typedef u32 Each_u32 __attribute__((ext_vector_type(32), aligned(4), may_alias));
typedef u64 Each_u64 __attribute__((ext_vector_type(32), aligned(8), may_alias));
typedef bool Each_bool __attribute__((ext_vector_type(32)));

// A store under a mask is slow to read back, so the whole warp has a branch of its own.
#define PUT(type, target, values, lanes)                                                    \
    do {                                                                                    \
        Each_##type *to_ = (Each_##type *)(target), from_ = *(const Each_##type *)(values); \
        if (LIKELY((lanes) == ALL_LANES)) *to_ = from_;                                     \
        else *to_ = __builtin_bit_cast(Each_bool, (Lanes)(lanes)) ? from_ : *to_;           \
    } while (0)

INLINE void get_lanes(Warp *warp, Slot slot, u64 *values)
{
    if (slot & WIDE) __builtin_memcpy(values, slot_at(warp, slot), 32 * sizeof *values);
    else EACH_LANE values[lane] = warp->value[slot][lane];
}

// None of the values is poison.
INLINE void put_lanes(Warp *warp, Slot slot, Lanes lanes, const u64 *values)
{
    Each_u32 narrow = __builtin_convertvector(*(const Each_u64 *)values, Each_u32);
    if (slot & WIDE) PUT(u64, slot_at(warp, slot), values, lanes);
    else PUT(u32, slot_at(warp, slot), &narrow, lanes);
    set_poison(warp, slot, lanes, 0, CLEAN);
}

// The same, and quicker, for values of 32 bits. A wide register gets them with zeros.
INLINE void put_words(Warp *warp, Slot slot, Lanes lanes, const u32 *words)
{
    Each_u64 wide = __builtin_convertvector(*(const Each_u32 *)words, Each_u64);
    if (LIKELY(!(slot & WIDE))) PUT(u32, slot_at(warp, slot), words, lanes);
    else PUT(u64, slot_at(warp, slot), &wide, lanes);
    set_poison(warp, slot, lanes, 0, CLEAN);
}

INLINE Lanes lanes_with(const u32 *values, u32 value)
{
    Each_bool are_equal = __builtin_convertvector(*(const Each_u32 *)values == value, Each_bool);
    return __builtin_bit_cast(Lanes, are_equal);
}

// The lanes in which a 32-bit slot is not zero.
INLINE Lanes lanes_of(Warp *warp, Slot slot)
{
    return ~lanes_with(slot_at(warp, slot), 0);
}

// Whether these lanes all have one value in a slot.
INLINE bool is_uniform(Warp *warp, Slot slot, Lanes lanes)
{
    if (slot & WIDE) return false;
    return !(lanes & ~lanes_with(warp->value[slot], warp->value[slot][first_lane(lanes)]));
}

// Where the poison in these lanes of a slot came from, or CLEAN. An instruction that only `moves`
// a value may take the sums of a wgmma that is under way, as a card would not need the move.
INLINE u32 origin_for(Warp *warp, const Instruction *instruction, Slot slot, Lanes lanes,
                      bool moves)
{
    Poison *poison = poison_of(warp, slot);
    Lanes poisoned = lanes & poison->lanes;
    if (LIKELY(!poisoned)) return CLEAN;
    bool is_pending = poison->origin >= FIRST_PENDING;
    if (is_pending ? moves : poison->origin) return poison->origin;
    return warp->name_origin(warp, instruction, poisoned, is_pending);
}

INLINE u32 origin_of(Warp *warp, const Instruction *instruction, Slot slot, Lanes lanes)
{
    return origin_for(warp, instruction, slot, lanes, false);
}

// ---- Lanes that wait in a collective or at a barrier may each be at another instruction.
INLINE const Instruction *instruction_of(Warp *warp, u32 lane)
{
    return &warp->launch->instructions[warp->pc[lane]];
}

INLINE bool are_together(Warp *warp, Lanes lanes)
{
    return !(lanes & ~lanes_with(warp->pc, warp->pc[first_lane(lanes)]));
}

INLINE void advance_lanes(Warp *warp, Lanes lanes)
{
    Each_u32 next = *(Each_u32 *)warp->pc + 1;
    PUT(u32, warp->pc, &next, lanes);
}

INLINE u64 operand(Warp *warp, u32 lane, u32 index)
{
    return get(warp, instruction_of(warp, lane)->slot[index], lane);
}

INLINE Lanes ready_lanes(const Warp *warp)
{
    return warp->live & ~(warp->in_collective | warp->at_barrier);
}

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif
#define HANDLER(name)                                                             \
    EXPORT void name(Warp *warp, [[maybe_unused]] const Instruction *instruction, \
                     [[maybe_unused]] Lanes lanes)

void *calloc(__SIZE_TYPE__, __SIZE_TYPE__), *realloc(void *, __SIZE_TYPE__), free(void *);
