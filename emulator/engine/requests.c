// How a whole warp reaches memory at once. Each of these does nothing, and says so, unless the
// observers see no fault in any lane. The instruction then takes its lanes through memory.c.
#include "engine.h"

enum { PREFETCH_STRIDES = 6 };

// False unless the accesses are plain ones, aligned and inside one region that is not local.
INLINE bool find_request(Warp *warp, Access access, const u64 *addresses, Request *request)
{
    if (!access.lanes || access.instruction->flags & (VOLATILE | ATOMIC)) return false;
    u32 first = first_lane(access.lanes);
    access = at_address(warp, access, first, addresses[first]);
    Region *region = access.region;
    if (!is_inside(access, access.size) || region->role == IN_LOCAL) return false;
    if (region->size >> 32) return false;

    u64 origin = access.address - access.offset, high_bits = 0;
    u32 lowest = ~0u, highest = 0, low_bits_set = 0, gaps = 0;
    EACH_LANE {
        bool is_active = has_lane(access.lanes, lane);
        u64 address = is_active ? addresses[lane] : access.address;
        u32 offset = request->offsets[lane] = address - origin;
        high_bits |= (address - origin) >> 32;
        low_bits_set |= (u32)address;
        lowest = MIN(lowest, offset);
        highest = MAX(highest, offset);
        gaps |= is_active ? offset - (u32)access.offset - (lane - first) * access.size : 0;
    }
    if (high_bits || !is_request_in_bounds(access, highest, low_bits_set)) return false;
    Lanes shifted = access.lanes >> first;
    request->region = region;
    request->instruction = access.instruction;
    request->lanes = access.lanes;
    request->action = access.action;
    request->size = access.size;
    request->start = lowest;
    request->end = highest + access.size;
    request->is_contiguous = !gaps && !(shifted & (shifted + 1));
    return true;
}

// A warp runs alone for long, and in a loop its addresses go in strides too long for the host to
// follow by itself.
INLINE void prefetch_along_stride(Warp *warp, const Request *request)
{
    u8 index = request->instruction - warp->launch->instructions;
    u32 *previous = &warp->host->previous_starts[index];
    s64 stride = (s32)(request->start - *previous);
    *previous = request->start;
    u64 ahead = (u64)request->region->bytes + request->start + PREFETCH_STRIDES * stride;
    for (u32 line = 0; line <= MIN(request->size, 16) / 2; ++line)
        __builtin_prefetch((const void *)(ahead + CACHE_LINE * line));
}

// `bytes` gets each lane's, one after the other. None of them is poison.
INLINE bool read_together(Warp *warp, Access access, const u64 *addresses, u8 *bytes)
{
    LINED_UP Request request;
    if (!find_request(warp, access, addresses, &request)) return false;
    if (!on_whole_read(warp, &request, access.size)) return false;
    if (request.region->role != IN_SHARED) prefetch_along_stride(warp, &request);
    const u8 *memory = request.region->bytes;
    u32 size = access.size;
    if (request.is_contiguous && access.lanes == ALL_LANES)
        __builtin_memcpy(bytes, memory + request.start, 32 * size);
    else if (request.end - request.start == size) EACH_LANE __builtin_memcpy(bytes + lane * size, memory + request.start, size);
    else SCALAR
            EACH_LANE __builtin_memcpy(bytes + lane * size, memory + request.offsets[lane], size);
    return true;
}

// `bytes` are those of its first lane.
INLINE bool write_run(Warp *warp, Run run, const u8 *bytes, u32 origin)
{
    enum Outlook outlook = before_whole_write(warp, run, bytes);
    if (outlook == IN_DOUBT) return false;
    u32 bits = run.region->granule_bits;
    u8 *memory = run.region->bytes + ((u64)run.first << bits);
    if (bits == 2) __builtin_memcpy(memory, bytes, 4 * run.count);
    else __builtin_memcpy(memory, bytes, run.count << bits);
    after_whole_write(warp, run, outlook, origin);
    return true;
}

// Each lane has 2 to the power of `lane_bits` granules.
INLINE Lanes write_scattered(Warp *warp, const Request *request, u32 lane_bits, const u8 *bytes,
                             u32 origin)
{
    Lanes left = request->lanes;
    for (; left; left &= left - 1) {
        u32 lane = first_lane(left);
        Run run = run_of(request, plain_record(warp, request, lane), 1);
        run.lane_bits = lane_bits;
        run.count = 1 << lane_bits;
        if (!write_run(warp, run, bytes + lane * request->size, origin)) break;
    }
    return left;
}

static Lanes write_request(Warp *warp, const Request *request, const u8 *bytes, u32 origin)
{
    Lanes lanes = request->lanes;
    if (!on_whole_write(warp, request)) return lanes;
    u32 first = first_lane(lanes);
    Run run = run_of(request, plain_record(warp, request, first), __builtin_popcount(lanes));
    if (request->is_contiguous)
        return write_run(warp, run, bytes + first * request->size, origin) ? 0 : lanes;
    // The usual widths get code of their own.
    if (run.lane_bits == 0) return write_scattered(warp, request, 0, bytes, origin);
    if (run.lane_bits == 2) return write_scattered(warp, request, 2, bytes, origin);
    return write_scattered(warp, request, run.lane_bits, bytes, origin);
}

// All the bytes have one origin, which is CLEAN unless they go to shared memory. Returns the lanes
// that are left: the first that is in doubt, and those after it.
INLINE Lanes write_together(Warp *warp, Access access, const u64 *addresses, const u8 *bytes,
                            u32 origin)
{
    LINED_UP Request request;
    if (!find_request(warp, access, addresses, &request)) return access.lanes;
    return write_request(warp, &request, bytes, origin);
}

// Where all lanes have one address in local memory, and each granule there is a whole slot, the
// first of those slots. Else 0.
INLINE Slot common_local_slot(Warp *warp, Access access, const u64 *addresses)
{
    u64 address = addresses[first_lane(access.lanes)], differences = 0;
    if (window_of(address) != LOCAL_WINDOW || access.instruction->flags & (VOLATILE | ATOMIC))
        return 0;
    EACH_LANE differences |= has_lane(access.lanes, lane) ? addresses[lane] ^ address : 0;
    access = at_address(warp, access, 0, address);
    if (differences || !is_inside(access, access.size) || access.offset % access.element_size)
        return 0;
    return 1u << access.region->granule_bits == MIN(access.element_size, 4) ? local_slot(access, 0)
                                                                            : 0;
}
