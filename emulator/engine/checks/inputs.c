// Finds writes to inputs. Writing back the same bytes is harmless.
#include "engine.h"

static void check_unchanged(Warp *warp, Access access, const void *bytes)
{
    // Where only a few blocks run, outputs are read-only too, so that they take no memory.
    if (warp->launch->measures_reach) return;
    if (__builtin_memcmp(access.region->bytes + access.offset, bytes, access.size))
        fault(warp, access.instruction, access.lane, INPUT_WRITTEN, access.address);
}
