// Finds writes to inputs. Writing back the same bytes is harmless.
#include "engine.h"

static void check_unchanged(Warp *warp, Access access, const void *bytes)
{
    if (__builtin_memcmp(access.region->bytes + access.offset, bytes, access.size))
        fault(warp, access.instruction, access.lane, INPUT_WRITTEN, access.address);
}
