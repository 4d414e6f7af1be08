// What the engine's parts share. abi.py has Python's copy of the types that cross over, and the
// build holds the two to each other.
#pragma once
#include "numbers.h"

// ---- Addresses. The top bits name an allocation's window, and the rest is an offset from the
// middle of that, so that a stray index still says which allocation it strayed from.
enum {
    WINDOW_BITS = 40,
    // Shared and local variables divide up one window each in the same way.
    VARIABLE_BITS = 22,
    SHARED_WINDOW = 1,
    LOCAL_WINDOW = 2,
    FIRST_GLOBAL_WINDOW = 4,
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

// The first slots. Each of the four vectors has x, y and z.
enum { TID = 0, NTID = 3, CTAID = 6, NCTAID = 9, LANEID = 12, WARPID, DYNAMIC_SHARED, FRAME };

// A value that nothing has rightly written is poison. Using it is a finding, but copying it is not.
// Its origin is one of the first three of these, or the index of the finding that it came from.
enum { CLEAN, UNWRITTEN, IN_FLIGHT, FIRST_FINDING, FINDINGS_END = 256 };

// The poisoned lanes of one slot.
typedef struct {
    Lanes lanes;
    u32 origin;
} Poison;

// ---- Findings
enum Kind : u8 {
    OUT_OF_BOUNDS,
    MISALIGNED,
    INPUT_WRITTEN,
    UNINITIALISED,
    PENDING_COPY,
    RACE,
    DIVERGENT_BARRIER,
    BARRIER_AFTER_EXIT,
    OWN_LANE_MISSING,
    ABSENT_LANE,
    PARTIAL_WARP,
    BAD_INDEX,
    BAD_SHIFT,
    DEADLOCK,
    ENDLESS_LOOP,
    OUT_OF_TIME,
    ASSERTION,
    TRAP,
    TOO_DEEP,
    EXHAUSTED,
    KINDS,
};

enum Action : u8 { READS, WRITES, UPDATES };

typedef struct {
    // Or the index, the mask or the lane that it is about.
    u64 address;
    u32 block, other_block, size;
    // The other line is the earlier access of a race, or where a poisoned value was used.
    u16 line, other_line, thread, other_thread;
    enum Kind kind;
    enum Action action, other_action;
    // Whether it could change a result, and whether it also was not allowed.
    bool is_harmful, is_fault;
} Finding;

typedef struct {
    u64 shared_requests, bank_conflicts, worst_ways, global_requests, excess_sectors;
} Traffic;

// ---- Instructions
typedef struct Warp Warp;
typedef struct Instruction Instruction;
typedef void (*Handler)(Warp *, const Instruction *, Lanes);

enum Flow : u8 { NEXT, BRANCH, EXIT, COLLECTIVE, BARRIER };

enum Space : u8 { GENERIC, GLOBAL, SHARED };

enum Shuffle : u8 { UP, DOWN, BUTTERFLY, INDEXED };

enum Vote : u8 { NO_VOTE, ALL, ANY, UNIFORM, BALLOT, COUNT };

// The operands of d = a b + c.
enum Matrix : u8 { MATRIX_D, MATRIX_A, MATRIX_B, MATRIX_C };

enum Element : u8 { F16, BF16, TF32, F32, F64, S32, S8, U8, S4, U4 };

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
};

struct Instruction {
    Handler run;
    // For an atomic or a reduction: the new value, from the old one and two operands.
    u64 (*combine)(u64, u64, u64);
    const Slot *slot;
    // Added to an address, or else the instruction that a branch goes to.
    s64 offset;
    Slot guard;
    u16 line, flags;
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
};

// ---- Memory
// What the race check remembers of an access.
typedef struct {
    // When, which also tells the block. Zero where there has been no access.
    u32 stamp;
    u32 thread : 10, bytes : 4, manner : 3, line : 15;
} __attribute__((aligned(8))) Record;

enum Role : u8 { READ_ONLY, OUTPUT, SCRATCH, IN_SHARED, IN_LOCAL };

// An allocation, or a shared or a local variable.
typedef struct {
    u8 *bytes;
    u64 size;
    // Shadow memory, with an entry for each granule. Read-only memory has none.
    u8 *origins;
    Record *written, *read, *read_before;
    // For a shared or a local variable, where it starts in that memory.
    u32 start;
    u8 granule_bits;
    enum Role role;
    // Until then its readers need no looking at, which spares their pages.
    bool was_read;
} Region;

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
} Access;

// ---- Ordering by fences and atomics
enum { CLOCK_ENTRIES = 8, LOCATIONS = 1 << 16, PAGE_BITS = 6 };

// The latest signal that is known at each of a few atomic locations. All up to `floor` count as
// known too, so running out of entries can hide a race, but never invents one.
typedef struct {
    u32 floor, newest;

    struct {
        u32 location, signal;
    } entry[CLOCK_ENTRIES];
} Clock;

// A fence, or a signal: an atomic write in a block that has had a fence.
typedef struct Event {
    struct Event *earlier;
    // Its own time, and that of the last barrier and the last __syncwarp before it.
    u32 stamp, barrier, synced;
    Lanes lanes;
    u32 location, signal;
    u8 warp;
    bool block_scope;
} Event;

// ---- A launch, and the threads of the host that work on it
enum Stop : u32 { RUNNING, FAULTED, TIMED_OUT };

typedef struct {
    const Instruction *instructions;
    // What every warp's slots start with. Only the poison is set again for each block.
    const u32 *constants;
    const Poison *poison;
    // The context's, by window.
    Region *allocations;
    const Region *shared, *locals;
    // For each line, a bit for each kind of finding that is allowed there.
    const u32 *allowed;
    // The block that each of this launch's pages of stamps was given to.
    u32 *owners;
    // Only for a kernel with fences: a clock for each location, and each block's latest event.
    Clock *clocks;
    Event **events;
    s32 (*print)(Warp *, u32 lane, u64 format, u64 arguments);
    u32 slots, constant_slots, lines, allocation_count, shared_count, local_count;
    u32 grid[3], block[3], blocks, shared_bytes, dynamic_shared_bytes, shared_granule_bits;
    // Stamps go on counting from launch to launch. Those before the first page are an earlier
    // one's.
    u32 first_page, pages;
    u32 resident_blocks, host_threads;
    bool counts_traffic, polls, is_printing;
    // Whether a race only counts between blocks.
    bool trusts_blocks;
    u32 next_block, pages_used, signals;
    enum Stop stop;
} LaunchState;

typedef struct {
    LaunchState *launch;
    Finding *findings;
    Traffic *traffic;
    u8 *reached;
    // For each line and kind, the index of its finding.
    u8 *known;
    u64 steps, steps_at_fault, changes;
    u32 findings_end;
    bool has_fault;
} HostThread;

// ---- Blocks and warps. Python never sees these.
enum { BARRIERS = 16 };

typedef struct {
    Lanes arrived, waiting;
    u32 expected, pc, votes, voters;
    // For each warp, the time up to which its accesses come before this barrier.
    u32 known[32];
    Clock clock;
} Barrier;

typedef struct Block {
    struct Block *next;
    HostThread *host;
    Warp *warps;
    Region *shared;
    u8 *memory, *origins;
    u32 id, warp_count, now, last_barrier;
    Lanes live_warps;
    bool is_polling, has_fence, has_exits;
    // For telling a loop that can never end.
    u64 changes_seen, fingerprint;
    u32 quiet_rounds;
    bool is_stuck;
    Barrier barriers[BARRIERS];
} Block;

// One lane's cp.async that is under way.
typedef struct {
    const Instruction *instruction;
    u64 target;
    u32 group;
    u8 lane, origin;
} Copy;

struct Warp {
    u32 (*value)[32];
    Poison *poison;
    // Handlers of arithmetic are built apart from the engine, and call it through this.
    u32 (*name_origin)(Warp *, const Instruction *, Lanes);
    LaunchState *launch;
    HostThread *host;
    Block *block;
    u32 index, pc[32];
    Lanes present, live, in_collective, at_barrier;
    // Times: of the last __syncwarp of all lanes, and of any; of the last that joined two lanes;
    // and up to which other warps are known through barriers that had only some of the warps.
    u32 synced, last_sync, joined[32][32], known[32];
    Clock clock;
    u32 signals;
    // The copies that are under way, and the groups of them that each lane has committed.
    Copy *copies;
    u32 copy_count, copy_room, groups[32];
    u64 polled[4];
    u32 idle_polls;
    // An index past an array's declared length, until the next access shows what it was for.
    u32 suspect;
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

#define PUT(type, target, values, lanes)                                        \
    if ((lanes) == ALL_LANES) __builtin_memcpy(target, values, sizeof(values)); \
    else EACH_LANE if (has_lane(lanes, lane))((type *)(target))[lane] = (values)[lane]

// The lanes in which a 32-bit slot is not zero.
INLINE Lanes lanes_of(Warp *warp, Slot slot)
{
    typedef u32 Values __attribute__((ext_vector_type(32), aligned(4), may_alias));
    typedef bool Bits __attribute__((ext_vector_type(32)));
    Bits bits = __builtin_convertvector(*(Values *)slot_at(warp, slot) != 0, Bits);
    return __builtin_bit_cast(Lanes, bits);
}

// Where the poison in these lanes of a slot came from, or CLEAN.
INLINE u32 origin_of(Warp *warp, const Instruction *instruction, Slot slot, Lanes lanes)
{
    Poison *poison = poison_of(warp, slot);
    Lanes poisoned = lanes & poison->lanes;
    if (LIKELY(!poisoned)) return CLEAN;
    return poison->origin ? poison->origin : warp->name_origin(warp, instruction, poisoned);
}

// ---- Lanes that wait in a collective or at a barrier may each be at another instruction.
INLINE const Instruction *instruction_of(Warp *warp, u32 lane)
{
    return &warp->launch->instructions[warp->pc[lane]];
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
