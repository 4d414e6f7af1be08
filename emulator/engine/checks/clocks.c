// Vector clocks, and the clock that each signal in memory carries.
//
// A clock is a tree that is never changed, so clocks share all that they have in common. Passing
// one on then takes no time, however many blocks it knows of.
#include "engine.h"

enum {
    BRANCH_BITS = 3,
    BRANCHES = 1 << BRANCH_BITS,
    // A block has an entry for each of its threads, for each warp, and for itself.
    FIRST_WARP_ENTRY = 1024,
    BLOCK_ENTRY = FIRST_WARP_ENTRY + 32,
    // Then one for each channel, and two for each thread's bulk groups: their reads and writes.
    FIRST_CHANNEL_ENTRY,
    FIRST_BULK_ENTRY = 2048,
    ENTRY_BITS = 12,
    // With asynchronous work, a clock has one more level. These branches of it have the writes
    // that a proxy fence for each kind of memory has come after.
    PROXIED_GLOBAL = 1,
    PROXIED_SHARED,
    // Past a gigabyte or so in one table, the launch is left unchecked.
    MOST_ENTRIES = 1 << 25,
};

// Those of the lowest level hold stamps, and the others hold clocks.
typedef struct {
    u32 branch[BRANCHES];
} ClockNode;

typedef struct {
    u64 address;
    // The block that alone can see it, counted from 1, or 0 for all.
    u32 audience;
    Clock clock;
} Signal;

struct Ordering {
    ClockNode *nodes;
    u32 node_count, node_room, top_level;
    // The last join, as the lanes of a warp mostly ask for the same one.
    Clock joined[3];
    // A hash table.
    Signal *signals;
    u32 signal_count, signal_room;
    SpillPool spills;
    bool is_full;
};

static Ordering *new_ordering(const LaunchState *launch)
{
    Ordering *ordering = calloc(1, sizeof *ordering);
    if (!ordering) return nullptr;
    u32 key_bits = ENTRY_BITS + 32 - __builtin_clz(launch->blocks);
    ordering->top_level = (key_bits - 1) / BRANCH_BITS + launch->has_asynchronous_work;
    return ordering;
}

// Once nothing refers to any clock.
static void forget_clocks(Ordering *ordering)
{
    ordering->node_count = ordering->spills.count = 0;
    ordering->joined[0] = ordering->joined[1] = 0;
}

static void free_ordering(Ordering *ordering)
{
    if (!ordering) return;
    free(ordering->nodes);
    free(ordering->signals);
    free(ordering->spills.spills);
    free(ordering);
}

// Adds an entry to an array that grows, and returns its index. 0 if it cannot grow.
static u32 add_entry(void **entries, u32 *count, u32 *room, u32 size)
{
    u32 index = MAX(*count, 1u);
    if (index >= *room) {
        u32 larger = MAX(2 * *room, 256u);
        void *moved = larger <= MOST_ENTRIES ? realloc(*entries, (u64)larger * size) : nullptr;
        if (!moved) return 0;
        *entries = moved;
        *room = larger;
    }
    *count = index + 1;
    return index;
}

// ---- Clocks
static Clock new_clock(Ordering *ordering, ClockNode node)
{
    Clock clock = add_entry((void **)&ordering->nodes, &ordering->node_count, &ordering->node_room,
                            sizeof node);
    if (clock) ordering->nodes[clock] = node;
    else ordering->is_full = true;
    return clock;
}

INLINE u64 key_of(u32 block, u32 entry)
{
    return (u64)block << ENTRY_BITS | entry;
}

INLINE u32 branch_of(u64 key, u32 level)
{
    return key >> level * BRANCH_BITS & (BRANCHES - 1);
}

static u32 time_in(const Ordering *ordering, Clock clock, u64 key)
{
    for (s32 level = ordering->top_level; clock && level >= 0; --level)
        clock = ordering->nodes[clock].branch[branch_of(key, level)];
    return clock;
}

static Clock with_time_at(Ordering *ordering, Clock clock, u64 key, u32 stamp, u32 level)
{
    ClockNode node = clock ? ordering->nodes[clock] : (ClockNode){};
    u32 *branch = &node.branch[branch_of(key, level)];
    *branch = level ? with_time_at(ordering, *branch, key, stamp, level - 1) : stamp;
    return new_clock(ordering, node);
}

static Clock advanced(Ordering *ordering, Clock clock, u64 key, u32 stamp)
{
    if (stamp <= time_in(ordering, clock, key)) return clock;
    return with_time_at(ordering, clock, key, stamp, ordering->top_level);
}

static Clock joined_at(Ordering *ordering, Clock first, Clock second, u32 level)
{
    if (first == second || !second) return first;
    if (!first) return second;
    ClockNode a = ordering->nodes[first], b = ordering->nodes[second], both;
    for (u32 i = 0; i < BRANCHES; ++i) {
        both.branch[i] = level ? joined_at(ordering, a.branch[i], b.branch[i], level - 1)
                               : MAX(a.branch[i], b.branch[i]);
    }
    if (!__builtin_memcmp(&both, &b, sizeof both)) return second;
    if (!__builtin_memcmp(&both, &a, sizeof both)) return first;
    return new_clock(ordering, both);
}

static Clock joined(Ordering *ordering, Clock first, Clock second)
{
    if (first == second || !second) return first;
    if (!first) return second;
    Clock *last = ordering->joined;
    if (last[0] != first || last[1] != second) {
        last[0] = first;
        last[1] = second;
        last[2] = joined_at(ordering, first, second, ordering->top_level);
    }
    return last[2];
}

// ---- Signals
// Its entry, or the free one that it would take.
static Signal *find_signal(Signal *signals, u32 room, u64 address, u32 audience)
{
    u64 hash = (address + ((u64)audience << 24)) * 0x9e3779b97f4a7c15 >> 32;
    for (;; ++hash) {
        Signal *signal = &signals[hash & (room - 1)];
        if (!signal->address) return signal;
        if (signal->address == address && signal->audience == audience) return signal;
    }
}

static Clock signal_at(const Ordering *ordering, u64 address, u32 audience)
{
    if (!ordering->signals) return 0;
    return find_signal(ordering->signals, ordering->signal_room, address, audience)->clock;
}

static bool make_room_for_signal(Ordering *ordering)
{
    if (2 * ordering->signal_count < ordering->signal_room) return true;
    u32 room = MAX(2 * ordering->signal_room, 256u);
    Signal *larger = room <= MOST_ENTRIES ? calloc(room, sizeof *larger) : nullptr;
    if (!larger) return false;
    for (u32 i = 0; i < ordering->signal_room; ++i) {
        Signal signal = ordering->signals[i];
        if (signal.address) *find_signal(larger, room, signal.address, signal.audience) = signal;
    }
    free(ordering->signals);
    ordering->signals = larger;
    ordering->signal_room = room;
    return true;
}

static void set_signal(Ordering *ordering, u64 address, u32 audience, Clock clock)
{
    if (!make_room_for_signal(ordering)) {
        ordering->is_full = true;
        return;
    }
    Signal *signal = find_signal(ordering->signals, ordering->signal_room, address, audience);
    ordering->signal_count += !signal->address;
    *signal = (Signal){address, audience, clock};
}
