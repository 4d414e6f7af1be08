// The state of what sm_90 and sm_100 add: mbarriers, asynchronous work and clusters.
#pragma once
#include "shadow.h"

// Asynchronous work is no thread's. Each piece belongs to a channel of its block, in which pieces
// end in the order of their stamps. So one entry of a clock says how much of it is known to be
// done.
enum {
    // One for each warpgroup's wgmma, and one for each warp's tcgen05.mma.
    FIRST_WARPGROUP_CHANNEL = 0,
    FIRST_TENSOR_CHANNEL = 8,
    // It stands for the whole of the launch before this one.
    EARLIER_LAUNCH_CHANNEL = FIRST_TENSOR_CHANNEL + 32,
    // One for each mbarrier that the block's copies complete on.
    FIRST_BARRIER_CHANNEL,
    BARRIER_CHANNELS = 512,
};

// A copy whose bytes an mbarrier has yet to count. A tcgen05.commit counts as a copy of one byte.
typedef struct {
    Record record;
    // And the round in which it was started.
    u32 bytes, round;
    bool is_commit;
} Landing;

// Its 64 bits of memory are opaque, so its state is kept here.
typedef struct {
    const u8 *place;
    Record initialised;
    u32 arrivals_each_phase, arrivals_due, phase;
    // Negative if copies have brought more than has been expected so far.
    s32 bytes_due;
    u16 line_of_bytes;
    // What the phase at hand will publish, and what those before it have.
    Clock gathering, published;
    Landing *landings;
    u32 landing_count, landing_room;
} Mbarrier;

enum { LARGEST_CLUSTER = 16, VISITS_EACH_BLOCK = 2 * 32, GROUPS_KEPT = 8 };

// The groups of asynchronous work that a thread or a warp has committed.
typedef struct {
    u32 count;
    // For each of the latest, a time after all its work.
    u32 ends[GROUPS_KEPT];
} Groups;

// What a warp must do before its next wgmma.
enum FenceNeed : u8 { NEEDS_FIRST_FENCE, IS_FENCED, HAS_WAITED_SINCE };

// A CUtensorMap is opaque, so this layout is the emulator's own. tensor_maps.py writes it.
typedef struct {
    u64 address, extents[5], strides[5];
    u16 box[5];
    u8 steps[5];
    // As tensormap.replace numbers them. The rank counts from 0.
    u8 rank, type, interleave, swizzle, atomicity, fill;
} TensorMap;
