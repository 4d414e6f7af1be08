// One lane's access: where it goes, whether it may, and what it finds there.
#include "engine.h"

typedef struct {
    // Null for an access that is dropped.
    Region *region;
    u64 address, offset;
    // For a dropped read, the finding that says why.
    u32 origin;
} Place;

INLINE void find_addresses(Warp *warp, const Row *row, Slot slot, enum Space space, s64 offset, Lanes lanes, u64 *address)
{
    require_values(warp, row, slot, lanes);
    if (slot & WIDE) EACH_LANE address[lane] = ((u64 *)slot_at(warp, slot))[lane] + offset;
    else EACH_LANE address[lane] = warp->value[slot][lane] + offset;
    if (space == SHARED) EACH_LANE address[lane] = (u64)SHARED_WINDOW << ARRAY_BITS | (u32)address[lane];
    if (warp->suspect) settle_suspect(warp, address[__builtin_ctz(lanes)] >> ARRAY_BITS == LOCAL_WINDOW);
}

INLINE Place locate(Warp *warp, u64 address)
{
    const Launch *launch = warp->launch;
    u64 window = address >> ARRAY_BITS, within = address & low_bits(ARRAY_BITS);
    if (window - FIRST_ARRAY < launch->array_count)
        return (Place){&launch->arrays[window - FIRST_ARRAY], address, within - ((u64)1 << (ARRAY_BITS - 1))};
    u64 variable = (within >> VARIABLE_BITS) - 1, offset = (within & low_bits(VARIABLE_BITS)) - (1 << (VARIABLE_BITS - 1));
    if (window == SHARED_WINDOW && variable < launch->shared_count) return (Place){&warp->block->shared[variable], address, offset};
    if (window == LOCAL_WINDOW && variable < launch->local_count) return (Place){(Region *)&launch->locals[variable], address, offset};
    return (Place){.address = address};
}

INLINE bool is_inside(Place place, u32 size)
{
    return place.region && place.offset < place.region->size && size <= place.region->size - place.offset;
}

static u32 refuse(Warp *warp, const Row *row, u32 lane, Place place, u32 size, enum Action action)
{
    bool is_misaligned = is_inside(place, size) && place.address % size;
    // A card does not mind a read that is a little past a shared array, if its value is not used.
    bool is_mild = !is_misaligned && action == READS && place.region && place.region->role == IN_SHARED &&
                   place.offset + place.region->start < 2 * warp->launch->shared_bytes + 1024 && place.address % size == 0;
    Finding found = {
        .kind = is_misaligned ? MISALIGNED : OUT_OF_BOUNDS, .line = row->line, .address = place.address,
        .size = size, .action = action, .is_harmful = !is_mild,
    };
    return report(warp, lane, found);
}

// `size` is a power of two. Local arrays are registers on a card, and need no alignment.
INLINE Place reach(Warp *warp, const Row *row, u32 lane, u64 address, u32 size, enum Action action, enum Space space)
{
    Place place = locate(warp, address);
    if (space == GLOBAL && address >> ARRAY_BITS < FIRST_ARRAY) place.region = nullptr;
    if (__builtin_expect(is_inside(place, size) && (!(address & (size - 1)) || place.region->role == IN_LOCAL), 1)) return place;
    return (Place){.origin = refuse(warp, row, lane, place, size, action)};
}

// A thread's local memory is slots like its registers, so that most accesses to it are moves.
INLINE Slot local_slot(Place place, u32 at) { return FRAME + (place.region->start + place.offset + at) / 4; }
INLINE u8 *local_byte(Warp *warp, u32 lane, Place place, u32 at)
{
    return (u8 *)&warp->value[local_slot(place, at)][lane] + (place.region->start + place.offset + at) % 4;
}

// An element is poisoned only if all of it is, as a struct is copied with its padding.
INLINE u32 taint_at(Warp *warp, const Row *row, u32 lane, Place place, u32 at, u32 size)
{
    const Region *region = place.region;
    if (!region) return place.origin;
    if (region->role == IN_LOCAL) {
        bool ends_poisoned = poison_of(warp, local_slot(place, at + size - 1))->lanes >> lane & 1;
        return ends_poisoned ? origin_of(warp, row, local_slot(place, at), 1u << lane) : CLEAN;
    }
    if (!region->taint) return CLEAN;
    u32 taint = region->taint[(place.offset + at) >> region->granule_bits];
    if (__builtin_expect(!taint, 1) || !region->taint[(place.offset + at + size - 1) >> region->granule_bits]) return CLEAN;
    if (taint >= FIRST_FINDING) return taint;
    return note(warp, row, lane, taint == IN_FLIGHT ? PENDING_COPY : UNINITIALISED, place.address + at);
}

INLINE enum Manner manner_of(const Row *row, const Region *region, enum Action action)
{
    // Volatile orders nothing between the threads of a warp, though old code relies on it.
    bool is_atomic = row->flags & ATOMIC || (row->flags & VOLATILE && region->role != IN_SHARED);
    if (!is_atomic) return action == READS ? PLAIN_READ : PLAIN_WRITE;
    if (action == READS) return ATOMIC_READ;
    return row->flags & SWAPS ? SWAP : row->flags & BLOCK_SCOPE ? BLOCK_ATOMIC_WRITE : ATOMIC_WRITE;
}

// What is dropped reads as NaN, or as -1.
INLINE void read_bytes(Warp *warp, const Row *row, u32 lane, Place place, u32 size, u8 *bytes)
{
    Region *region = place.region;
    if (!region) {
        __builtin_memset(bytes, 0xff, size);
    } else if (region->role == IN_LOCAL) {
        if (size % 4 || (region->start + place.offset) % 4) for (u32 at = 0; at < size; ++at) bytes[at] = *local_byte(warp, lane, place, at);
        else for (u32 at = 0; at < size; at += 4) __builtin_memcpy(bytes + at, local_byte(warp, lane, place, at), 4);
    } else {
        __builtin_memcpy(bytes, region->bytes + place.offset, size);
        if (!region->written) return;
        enum Manner manner = manner_of(row, region, READS);
        if (manner == ATOMIC_READ && warp->launch->clocks) acquire(warp, region, place.address);
        watch_read(warp, region, place.address, place.offset, size, access_now(warp, row->line, lane, region, place.offset, size, manner), false);
    }
}

static void refuse_to_change(Warp *warp, const Row *row, u32 lane, Place place, u32 size, const void *bytes)
{
    if (__builtin_memcmp(place.region->bytes + place.offset, bytes, size)) fault(warp, row, lane, INPUT_WRITTEN, place.address);
}

INLINE void write_bytes(Warp *warp, const Row *row, u32 lane, Place place, u32 size, const u8 *bytes)
{
    Region *region = place.region;
    if (!region) return;
    if (region->role == IN_LOCAL) {
        if (size % 4 || (region->start + place.offset) % 4) for (u32 at = 0; at < size; ++at) *local_byte(warp, lane, place, at) = bytes[at];
        else for (u32 at = 0; at < size; at += 4) __builtin_memcpy(local_byte(warp, lane, place, at), bytes + at, 4);
        return;
    }
    if (!region->written) return refuse_to_change(warp, row, lane, place, size, bytes);
    Access now = access_now(warp, row->line, lane, region, place.offset, size, manner_of(row, region, WRITES));
    ++warp->worker->changes;
    if (now.manner == PLAIN_WRITE) return watch_write(warp, region, place.address, place.offset, size, now, bytes);
    __builtin_memcpy(region->bytes + place.offset, bytes, size);
    watch_read(warp, region, place.address, place.offset, size, now, false);
    if (warp->launch->clocks) release(warp, row, lane, region, place.address);
}

// After a write. Part of a granule cannot be poisoned, and is taken to be clean.
INLINE void mark(Warp *warp, const Row *row, u32 lane, Place place, u32 at, u32 size, u32 origin)
{
    Region *region = place.region;
    if (!region) return;
    if (region->role == IN_LOCAL) {
        for (Slot slot = local_slot(place, at); slot <= local_slot(place, at + size - 1); ++slot)
            set_poison(warp, slot, 1u << lane, (u32)(origin && size >= 4) << lane, origin);
        return;
    }
    if (!region->taint) return;
    if (__builtin_expect(origin, 0) && region->role != IN_SHARED) {
        if (region->role == OUTPUT) use_poison(warp, row, lane, origin);
        // An origin means nothing to another launch.
        origin = region->role == OUTPUT ? CLEAN : UNWRITTEN;
    }
    u64 first = (place.offset + at) >> region->granule_bits, cells = size >> region->granule_bits;
    region->taint[first] = cells ? origin : CLEAN;
    for (u32 i = 1; i < cells; ++i) region->taint[first + i] = origin;
}

// For printf. False if the address is not in memory.
EXPORT bool peek(Warp *warp, u32 lane, u64 address, u32 size, u8 *bytes)
{
    Place place = locate(warp, address);
    if (!is_inside(place, size)) return false;
    for (u32 at = 0; at < size; ++at)
        bytes[at] = place.region->role == IN_LOCAL ? *local_byte(warp, lane, place, at) : place.region->bytes[place.offset + at];
    return true;
}
