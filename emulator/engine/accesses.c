// The instructions that reach memory: loads, stores, atomics and asynchronous copies.
#include "engine.h"

enum { LARGEST_ACCESS = 64 };

// A warp that reads the same value again and again is waiting for another to change it.
static void note_poll(Warp *warp, const Row *row, u64 address, u64 value)
{
    u64 *seen = &warp->polled[(row - warp->launch->rows) % 4], now = address * 31 + value;
    warp->idle_polls += *seen == now;
    *seen = now;
}

INLINE void load_elements(Warp *warp, const Row *row, Lanes lanes, u32 size, u32 count)
{
    u64 address[32];
    find_addresses(warp, row, row->slot[0], row->space, row->offset, lanes, address);
    count_traffic(warp, row, address, lanes, size * count);
    FOR_LANES(lane, lanes) {
        u8 bytes[LARGEST_ACCESS];
        Place place = reach(warp, row, lane, address[lane], size * count, READS, row->space);
        read_bytes(warp, row, lane, place, size * count, bytes);
        for (u32 i = 0; i < count; ++i) {
            u64 value = 0;
            __builtin_memcpy(&value, bytes + i * size, size);
            if (row->type[0] == SIGNED) value = (s64)(value << (64 - 8 * size)) >> (64 - 8 * size);
            set(warp, row->slot[1 + i], lane, value, taint_at(warp, row, lane, place, i * size, size));
        }
    }
    u32 first = __builtin_ctz(lanes);
    if (row->flags & (VOLATILE | ATOMIC)) note_poll(warp, row, address[first], get(warp, row->slot[1], first));
}

INLINE void store_elements(Warp *warp, const Row *row, Lanes lanes, u32 size, u32 count)
{
    u64 address[32];
    find_addresses(warp, row, row->slot[0], row->space, row->offset, lanes, address);
    count_traffic(warp, row, address, lanes, size * count);
    if (row->flags & RELEASES) fence(warp, row, lanes);
    FOR_LANES(lane, lanes) {
        u8 bytes[LARGEST_ACCESS];
        Place place = reach(warp, row, lane, address[lane], size * count, WRITES, row->space);
        for (u32 i = 0; i < count; ++i) {
            u64 value = get(warp, row->slot[1 + i], lane);
            __builtin_memcpy(bytes + i * size, &value, size);
            mark(warp, row, lane, place, i * size, size, origin_of(warp, row, row->slot[1 + i], 1u << lane));
        }
        write_bytes(warp, row, lane, place, size * count, bytes);
    }
}

// The usual widths get code of their own.
#define BY_WIDTH(function)                                                   \
    if (row->size == 4 && row->count == 1) function(warp, row, lanes, 4, 1); \
    else if (row->size == 4 && row->count == 4) function(warp, row, lanes, 4, 4); \
    else if (row->size == 8 && row->count == 1) function(warp, row, lanes, 8, 1); \
    else if (row->size == 2 && row->count == 1) function(warp, row, lanes, 2, 1); \
    else function(warp, row, lanes, row->size, row->count)

// Slots: the address, then each element.
HANDLER(load) { BY_WIDTH(load_elements); }
HANDLER(store) { BY_WIDTH(store_elements); }

#define EXCHANGE(type)                                                                              \
    for (type *at = (type *)target, old = __atomic_load_n(at, __ATOMIC_RELAXED);;)                  \
        if (__atomic_compare_exchange_n(at, &old, (type)(*new = row->combine(old, b, c)), false,    \
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))                        \
            return old

static u64 exchange(const Row *row, u8 *target, u64 b, u64 c, u64 *new)
{
    if (row->size == 2) EXCHANGE(u16);
    if (row->size == 4) EXCHANGE(u32);
    EXCHANGE(u64);
}

// Slots: the address, the result, and two operands.
HANDLER(atomic)
{
    u64 address[32];
    find_addresses(warp, row, row->slot[0], row->space, row->offset, lanes, address);
    if (row->flags & RELEASES) fence(warp, row, lanes);
    FOR_LANES(lane, lanes) {
        u64 b = get(warp, row->slot[2], lane), c = get(warp, row->slot[3], lane), old = -1, new = -1;
        Place place = reach(warp, row, lane, address[lane], row->size, UPDATES, row->space);
        Region *region = place.region;
        if (region && region->role == IN_LOCAL) fault(warp, row, lane, OUT_OF_BOUNDS, address[lane]);
        // An exchange replaces whatever was there, so that need not have been a value.
        bool replaces = row->variant == ANY, is_used = row->flags & RESULT_IS_USED;
        u32 held = replaces && !is_used ? CLEAN : taint_at(warp, row, lane, place, 0, row->size);
        u32 added = origin_of(warp, row, row->slot[2], 1u << lane);
        if (region && region->role == READ_ONLY) {
            old = 0;
            __builtin_memcpy(&old, region->bytes + place.offset, row->size);
            new = row->combine(old, b, c);
            refuse_to_change(warp, row, lane, place, row->size, &new);
        } else if (region && region->written) {
            if (warp->launch->clocks && is_used) acquire(warp, region, place.address);
            Access now = access_now(warp, row->line, lane, region, place.offset, row->size, manner_of(row, region, UPDATES));
            watch_read(warp, region, place.address, place.offset, row->size, now, is_used);
            old = exchange(row, region->bytes + place.offset, b, c, &new);
            mark(warp, row, lane, place, 0, row->size, added || replaces ? added : held);
            if ((old ^ new) & low_bits(8 * row->size)) ++warp->worker->changes;
            else if (is_used && lane == __builtin_ctz(lanes)) note_poll(warp, row, place.address, old);
            if (warp->launch->clocks && (old != new || !(row->flags & SWAPS))) release(warp, row, lane, region, place.address);
        }
        set(warp, row->slot[1], lane, old, held);
    }
}

// The bytes move at once, but are poison until their group is waited for.
// Slots: the target, the source, and how many bytes of the source to read.
HANDLER(start_copy)
{
    u64 to[32], from[32];
    Lanes reading = 0;
    FOR_LANES(lane, lanes) reading |= (u32)(get(warp, row->slot[2], lane) != 0) << lane;
    find_addresses(warp, row, row->slot[0], SHARED, 0, lanes, to);
    find_addresses(warp, row, row->slot[1], GLOBAL, 0, lanes, from);
    count_traffic(warp, row, to, lanes, row->size);
    count_traffic(warp, row, from, reading, row->size);
    if (warp->copy_count + 32 > warp->copy_room) {
        Copy *larger = realloc(warp->copies, (2 * warp->copy_room + 32) * sizeof(Copy));
        if (!larger) return (void)fault(warp, row, 0, EXHAUSTED, 0);
        warp->copies = larger;
        warp->copy_room = 2 * warp->copy_room + 32;
    }
    FOR_LANES(lane, lanes) {
        u8 bytes[16] = {};
        u32 count = MIN(get(warp, row->slot[2], lane), row->size), taint = CLEAN;
        if (count) {
            Place source = locate(warp, from[lane]);
            if (!is_inside(source, count) || source.address % row->size || source.address >> ARRAY_BITS < FIRST_ARRAY)
                source = (Place){.origin = refuse(warp, row, lane, source, row->size, READS)};
            read_bytes(warp, row, lane, source, count, bytes);
            taint = taint_at(warp, row, lane, source, 0, count);
        }
        Place target = reach(warp, row, lane, to[lane], row->size, WRITES, SHARED);
        write_bytes(warp, row, lane, target, row->size, bytes);
        mark(warp, row, lane, target, 0, row->size, IN_FLIGHT);
        if (target.region) warp->copies[warp->copy_count++] = (Copy){to[lane], warp->groups[lane], row->line, lane, row->size, taint};
    }
}

HANDLER(commit_copies) { FOR_LANES(lane, lanes) ++warp->groups[lane]; }

// Its offset is how many of the latest groups may still be under way.
HANDLER(wait_for_copies)
{
    u32 kept = 0;
    for (u32 i = 0; i < warp->copy_count; ++i) {
        Copy copy = warp->copies[i];
        if (!(lanes >> copy.lane & 1) || copy.group + row->offset >= warp->groups[copy.lane]) {
            warp->copies[kept++] = copy;
            continue;
        }
        // The write counts as made now, so other threads need a barrier after the wait.
        Place place = locate(warp, copy.address);
        Access now = access_now(warp, copy.line, copy.lane, place.region, place.offset, copy.size, PLAIN_WRITE);
        for (u32 at = 0; at < copy.size; at += 1 << place.region->granule_bits)
            place.region->written[(place.offset + at) >> place.region->granule_bits] = now;
        mark(warp, row, copy.lane, place, 0, copy.size, copy.taint);
    }
    // A later copy to the same place is still under way.
    for (u32 i = 0; kept < warp->copy_count && i < kept; ++i)
        mark(warp, row, warp->copies[i].lane, locate(warp, warp->copies[i].address), 0, warp->copies[i].size, IN_FLIGHT);
    warp->copy_count = kept;
}

// A function's local variables start each call unwritten. Slots: the first. The offset counts them.
HANDLER(forget)
{
    for (u32 i = 0; i < row->offset; ++i) set_poison(warp, row->slot[0] + i, lanes, lanes, CLEAN);
}

// Slots: the result, the format, and the address of the arguments.
HANDLER(print)
{
    FOR_LANES(lane, lanes) {
        u64 format = get(warp, row->slot[1], lane), arguments = get(warp, row->slot[2], lane);
        set(warp, row->slot[0], lane, warp->launch->is_printing ? warp->launch->print(warp, lane, format, arguments) : 0, CLEAN);
    }
}
