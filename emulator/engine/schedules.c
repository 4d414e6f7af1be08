// The choices that a card is free to make, under each schedule.
#include "engine.h"

static u32 random_below(HostThread *host, u32 end)
{
    host->random = host->random * 6364136223846793005 + 1442695040888963407;
    return (host->random >> 32) * end >> 32;
}

// Of a set of lanes or warps.
static u32 random_member(HostThread *host, Lanes set)
{
    for (u32 skipped = random_below(host, __builtin_popcount(set)); skipped; --skipped)
        set &= set - 1;
    return first_lane(set);
}

INLINE u32 next_warp(HostThread *host, Lanes warps)
{
    switch (host->launch->schedule) {
    case IN_ORDER: return first_lane(warps);
    case REVERSED: return 31 - __builtin_clz(warps);
    default: return random_member(host, warps);
    }
}

// The lanes of an atomic take their turns in the order of their numbers, with these bits flipped.
INLINE u32 lane_flip(HostThread *host)
{
    switch (host->launch->schedule) {
    case IN_ORDER: return 0;
    case REVERSED: return 31;
    default: return random_below(host, 32);
    }
}

// Before and after an instruction with one of these, others may get a turn.
INLINE u32 yielding_flags(const LaunchState *launch)
{
    return launch->schedule == SHUFFLED ? ATOMIC | VOLATILE : 0;
}
