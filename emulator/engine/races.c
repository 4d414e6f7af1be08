// Finds races. Each granule of memory remembers its last write and two readers.
//
// Atomics commute as reads do, so they are kept among the readers. Threads of the host share these
// records without a lock: two that meet in the same instant may miss a race, but never invent one.
#include "engine.h"

enum Manner {
    PLAIN_READ,
    PLAIN_WRITE,
    // Several threads wrote the same value, which is harmless.
    AGREED_WRITE,
    ATOMIC_WRITE,
    BLOCK_ATOMIC_WRITE,
    // These two conflict with plain writes only.
    ATOMIC_READ,
    SWAP,
};

INLINE Access fetch_record(const Access *from) { return __builtin_bit_cast(Access, __atomic_load_n((const u64 *)from, __ATOMIC_ACQUIRE)); }
INLINE void put_record(Access *to, Access access) { __atomic_store_n((u64 *)to, __builtin_bit_cast(u64, access), __ATOMIC_RELEASE); }

INLINE Access access_now(Warp *warp, u32 line, u32 lane, const Region *region, u64 offset, u32 size, enum Manner manner)
{
    u32 granule = 1u << region->granule_bits, bytes = size < granule ? low_bits(size) << offset % granule : 15;
    return (Access){warp->block->now, warp->index * 32 + lane, bytes, manner, line};
}

static enum Action action_of(Access access)
{
    if (access.manner == PLAIN_READ || access.manner == ATOMIC_READ) return READS;
    return access.manner <= AGREED_WRITE ? WRITES : UPDATES;
}

static void report_race(Warp *warp, u64 address, Access now, Access earlier)
{
    Finding found = {
        .kind = RACE, .address = address, .is_harmful = true,
        .line = now.line, .action = action_of(now),
        .other_line = earlier.line, .other_action = action_of(earlier),
        .other_thread = earlier.thread, .other_block = block_of(warp->launch, earlier),
    };
    if (!warp->launch->trusts_blocks || found.other_block != warp->block->id) report(warp, now.thread % 32, found);
}

INLINE bool is_unordered(Warp *warp, const Region *region, Access now, Access earlier)
{
    return earlier.bytes & now.bytes && !is_ordered(warp, now.thread % 32, region, earlier);
}

// Of two accesses that are both kept among the readers.
INLINE bool conflict(Warp *warp, const Region *region, Access now, Access earlier)
{
    u32 low = MIN(now.manner, earlier.manner), high = MAX(now.manner, earlier.manner);
    if (high == PLAIN_READ || high >= ATOMIC_READ || !earlier.stamp) return false;
    return low == PLAIN_READ || (high == BLOCK_ATOMIC_WRITE && !is_of_this_block(warp, region, earlier));
}

// The farther away a reader is, the less likely it is to be ordered before a later write.
INLINE int distance(Warp *warp, u32 lane, const Region *region, Access access)
{
    if (is_synchronised(warp, lane, region, access)) return 0;
    return !is_of_this_block(warp, region, access) ? 3 : access.thread / 32 != warp->index ? 2 : 1;
}

// For a read or an atomic. One that `follows` earlier atomics has seen their result, as the last
// block has that draws a ticket, and so may go on to reset the counter.
INLINE void watch_read(Warp *warp, Region *region, u64 address, u64 offset, u32 size, Access now, bool follows)
{
    u32 lane = now.thread % 32;
    if (!region->was_read) region->was_read = true;
    for (u64 cell = offset >> region->granule_bits; cell <= (offset + size - 1) >> region->granule_bits; ++cell) {
        Access write = fetch_record(&region->written[cell]), last = fetch_record(&region->read[cell]);
        if (is_unordered(warp, region, now, write) &&
            !(write.manner == AGREED_WRITE && write.thread / 32 == warp->index && is_of_this_block(warp, region, write)))
            report_race(warp, address, now, write);
        put_record(&region->read[cell], now);
        if (!last.stamp) continue;
        Access before = fetch_record(&region->read_before[cell]);
        if (now.manner | last.manner | before.manner) {
            if (conflict(warp, region, now, last) && is_unordered(warp, region, now, last)) report_race(warp, address, now, last);
            else if (conflict(warp, region, now, before) && is_unordered(warp, region, now, before)) report_race(warp, address, now, before);
            if (follows && before.manner) put_record(&region->read_before[cell], before = (Access){});
            if (follows && last.manner) continue;
        }
        int away = distance(warp, lane, region, last);
        if (away && away >= distance(warp, lane, region, before)) put_record(&region->read_before[cell], last);
    }
}

// Makes a plain write. The bytes go in before the record does, so that whoever sees the record can
// tell whether its own value is the same.
INLINE void watch_write(Warp *warp, Region *region, u64 address, u64 offset, u32 size, Access now, const u8 *bytes)
{
    u32 step = MIN(size, 1u << region->granule_bits);
    for (u32 at = 0; at < size; at += step) {
        u64 cell = (offset + at) >> region->granule_bits;
        Access own = now, rival = fetch_record(&region->written[cell]);
        bool races = is_unordered(warp, region, now, rival);
        if (!races && region->was_read)
            races = is_unordered(warp, region, now, rival = fetch_record(&region->read[cell])) ||
                    (rival.stamp && is_unordered(warp, region, now, rival = fetch_record(&region->read_before[cell])));
        if (races && __builtin_memcmp(region->bytes + offset + at, bytes + at, step)) report_race(warp, address + at, now, rival);
        else if (races && action_of(rival) == UPDATES) report_race(warp, address + at, now, rival);
        else if (races) own.manner = AGREED_WRITE;
        if (step == 4) __builtin_memcpy(region->bytes + offset + at, bytes + at, 4);
        else for (u32 i = at; i < at + step; ++i) region->bytes[offset + i] = bytes[i];
        put_record(&region->written[cell], own);
    }
}
