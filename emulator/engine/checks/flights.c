// Finds writes to the target or the source of an asynchronous copy that is still under way.
#include "engine.h"

// The copy may land after this write, and undo it.
INLINE void check_not_in_flight(Warp *warp, Access access, u32 at, const u8 *bytes)
{
    if (LIKELY(access.region->origins[granule_of(access, at)] != IN_FLIGHT)) return;
    if (__builtin_memcmp(access.region->bytes + access.offset + at, bytes + at,
                         access.element_size))
        fault(warp, access.instruction, access.lane, COPY_OVERWRITTEN, access.address + at);
}

INLINE bool is_any_in_flight(const u8 *origins, u32 granules)
{
    u8 any = 0;
    for (u32 i = 0; i < granules; ++i) any |= origins[i] == IN_FLIGHT;
    return any;
}

static void check_source_unchanged(Warp *warp, Access access, const u8 *bytes_read)
{
    if (!__builtin_memcmp(access.region->bytes + access.offset, bytes_read, access.size)) return;
    fault(warp, access.instruction, access.lane, COPY_OVERWRITTEN, access.address);
}
