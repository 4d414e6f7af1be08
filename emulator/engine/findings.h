// What the checks report.
#pragma once
#include "numbers.h"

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
    BAD_AXIS,
    BAD_SHIFT,
    DEADLOCK,
    ENDLESS_LOOP,
    OUT_OF_TIME,
    ASSERTION,
    TRAP,
    TOO_DEEP,
    EXHAUSTED,
    STALE_READ,
    COPY_OVERWRITTEN,
    BAD_COPY_SIZE,
    BAD_BARRIER,
    STREAM_RACE,
    // Each of these has a cause, and so has FRAGILE_WORK.
    MISSING_WAIT,
    MISSING_FENCE,
    BAD_MBARRIER,
    STUCK_MBARRIER,
    ABSENT_BLOCK,
    BAD_BULK_COPY,
    BAD_PRODUCT,
    BAD_TENSOR_MEMORY,
    BEYOND_THE_EMULATOR,
    // These are fragile: forbidden, but apt to work on a card.
    NO_ACQUIRE,
    UNFENCED_VOLATILE,
    UNPROMISED_ALIGNMENT,
    MISALIGNED_LOCAL,
    PAST_SHARED_MEMORY,
    PARTLY_WRITTEN,
    HIDDEN_RACE,
    FRAGILE_WORK,
    KINDS,
    FIRST_FRAGILE = NO_ACQUIRE,
};

enum Action : u8 { READS, WRITES, UPDATES };

// Why the two accesses of a race are not ordered.
enum Gap : u8 {
    NO_BARRIER,
    NO_SIGNAL,
    // The other block's signal was seen, but had no fence before it.
    NO_RELEASE,
    // It had one, which does not cover the access.
    OUTSIDE_RELEASE,
    NARROW_SCOPE,
    ONLY_VOLATILE,
    OUTSIDE_LOCK,
    // These two have no other thread: a lock is taken with no acquire of that scope.
    LOCK_OF_BLOCK,
    LOCK_OF_DEVICE,
    NO_CLUSTER_BARRIER,
    // The later access is that of asynchronous work.
    NOT_HANDED_OVER,
};

// What is wrong with asynchronous work, or in a cluster. causes.py has the words for each.
enum Cause : u8 {
    NO_CAUSE,
    // What has not been waited for.
    FOR_MBARRIER,
    FOR_BULK_READ,
    FOR_BULK_WRITE,
    FOR_WARPGROUP,
    FOR_TENSOR_PRODUCT,
    FOR_SUMS,
    FOR_EARLIER_LAUNCH,
    // Fences.
    NO_PROXY_FENCE,
    NO_WGMMA_FENCE,
    NO_BARRIER_IN_WARPGROUP,
    // mbarriers.
    NOT_INITIALISED,
    NOT_SHARED,
    BAD_COUNT,
    TOO_MANY_ARRIVALS,
    LACKS_ARRIVALS,
    LACKS_BYTES,
    HAS_SPARE_BYTES,
    // The lives of blocks.
    NO_SUCH_RANK,
    NOT_STARTED,
    HAS_EXITED,
    EXITS_EARLY,
    COPY_AT_EXIT,
    // Bulk copies.
    NO_MAP,
    OTHER_RANK,
    MISALIGNED_MAP,
    BAD_BOX,
    LARGE_MAP,
    MISALIGNED_CORNER,
    NEGATIVE_CORNER,
    BAD_SIZE,
    MISALIGNED_TILE,
    // Products, and tensor memory.
    PARTIAL_WARPGROUP,
    BAD_SHAPE,
    BAD_COLUMNS,
    NO_ROOM,
    RELINQUISHED,
    NOT_ALLOCATED,
    OTHER_LANES,
    HIGH_LANES,
    NEVER_FREED,
    // What the emulator lacks.
    RARE_MAP,
    RARE_PRODUCT,
};

typedef struct {
    // Or the index, the mask or the lane that it is about.
    u64 address;
    // For a race between streams, the other block is the page of the earlier access.
    u32 block, other_block, size;
    // The index of the instruction that read an unwritten variable.
    u32 pc;
    // The other line is that of the earlier access, or of the other barrier. The line of use is
    // where a poisoned value was used.
    u16 line, other_line, line_of_use, thread, other_thread;
    // Where its poison was last stored to global memory, and the origin that it has there.
    u16 line_of_store;
    u8 stored_origin;
    // The origin that it was loaded with, if an earlier launch stored it.
    u8 loaded_origin;
    enum Kind kind;
    enum Action action, other_action;
    enum Gap gap;
    enum Cause cause;
    // Whether it could change a result, and whether it also was not allowed.
    bool is_harmful, is_fault;
} Finding;

typedef struct {
    u64 shared_requests, bank_conflicts, worst_ways, global_requests, excess_sectors;
} Traffic;
