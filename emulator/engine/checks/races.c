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

// How far another thread is from this one. The farther, the less likely the two are to be ordered.
enum Distance { SYNCHRONISED, SAME_WARP, SAME_BLOCK, OTHER_BLOCK };

// One bit for each granule of an access.
typedef u64 Granules;

INLINE enum Manner manner_of(Access access)
{
    u32 flags = access.instruction->flags;
    // Volatile orders nothing between the threads of a warp, though old code relies on it.
    bool is_atomic = flags & ATOMIC || (flags & VOLATILE && access.region->role != IN_SHARED);
    if (access.action == READS) return is_atomic ? ATOMIC_READ : PLAIN_READ;
    if (!is_atomic) return PLAIN_WRITE;
    if (flags & SWAPS) return SWAP;
    return flags & BLOCK_SCOPE ? BLOCK_ATOMIC_WRITE : ATOMIC_WRITE;
}

static enum Action action_of(Record record)
{
    if (record.manner == PLAIN_READ || record.manner == ATOMIC_READ) return READS;
    return record.manner == PLAIN_WRITE || record.manner == AGREED_WRITE ? WRITES : UPDATES;
}

INLINE Record record_of(Warp *warp, Access access)
{
    u32 granule = 1u << access.region->granule_bits;
    return (Record){
        .stamp = warp->block->now,
        .thread = warp->index * 32 + access.lane,
        .bytes = access.size < granule ? low_bits(access.size) << access.offset % granule : 15,
        .manner = manner_of(access),
        .line = access.instruction->line,
    };
}

// An earlier launch comes before all of this one, so its records count as none.
INLINE Record fetch_record(Warp *warp, const Record *from)
{
    u64 bits = __atomic_load_n((const u64 *)from, __ATOMIC_ACQUIRE);
    bool is_current =
        __builtin_bit_cast(Record, bits).stamp >> PAGE_BITS >= warp->launch->first_page;
    return __builtin_bit_cast(Record, is_current ? bits : 0);
}

INLINE void put_record(Record *to, Record record)
{
    __atomic_store_n((u64 *)to, __builtin_bit_cast(u64, record), __ATOMIC_RELEASE);
}

static void report_race(Warp *warp, u64 address, Record now, Record earlier)
{
    Finding found = {
        .kind = RACE,
        .address = address,
        .is_harmful = true,
        .line = now.line,
        .action = action_of(now),
        .other_line = earlier.line,
        .other_action = action_of(earlier),
        .other_thread = earlier.thread,
        .other_block = block_of(warp->launch, earlier),
    };
    if (warp->launch->trusts_blocks && found.other_block == warp->block->id) return;
    report(warp, now.thread % 32, found);
}

INLINE bool is_unordered(Warp *warp, Access access, Record now, Record earlier)
{
    return earlier.bytes & now.bytes && !is_ordered(warp, access, earlier);
}

// Of two accesses that are both kept among the readers.
INLINE bool readers_race(Warp *warp, Access access, Record now, Record earlier)
{
    u32 low = MIN(now.manner, earlier.manner), high = MAX(now.manner, earlier.manner);
    if (high == PLAIN_READ || high >= ATOMIC_READ || !earlier.stamp) return false;
    bool is_out_of_scope =
        high == BLOCK_ATOMIC_WRITE && !is_of_this_block(warp, access.region, earlier);
    return (low == PLAIN_READ || is_out_of_scope) && is_unordered(warp, access, now, earlier);
}

INLINE enum Distance distance(Warp *warp, Access access, Record record)
{
    if (is_synchronised(warp, access, record)) return SYNCHRONISED;
    if (!is_of_this_block(warp, access.region, record)) return OTHER_BLOCK;
    return record.thread / 32 == warp->index ? SAME_WARP : SAME_BLOCK;
}

// Lanes that all wrote one value may each read it back.
INLINE bool is_agreed_in_this_warp(Warp *warp, Access access, Record write)
{
    return write.manner == AGREED_WRITE && write.thread / 32 == warp->index &&
           is_of_this_block(warp, access.region, write);
}

// For a read or an atomic. One that `follows` earlier atomics has seen their result, as the last
// block has that draws a ticket, and so may go on to reset the counter.
INLINE void watch_reader(Warp *warp, Access access, bool follows)
{
    Region *region = access.region;
    Record now = record_of(warp, access);
    if (!region->was_read) region->was_read = true;
    for (u64 at = granule_of(access, 0), last_at = granule_of(access, access.size - 1);
         at <= last_at; ++at) {
        Record write = fetch_record(warp, &region->written[at]);
        Record last = fetch_record(warp, &region->read[at]);
        if (is_unordered(warp, access, now, write) && !is_agreed_in_this_warp(warp, access, write))
            report_race(warp, access.address, now, write);
        put_record(&region->read[at], now);
        if (!last.stamp) continue;

        Record before = fetch_record(warp, &region->read_before[at]);
        bool has_atomic = (now.manner | last.manner | before.manner) != PLAIN_READ;
        if (has_atomic) {
            if (readers_race(warp, access, now, last)) report_race(warp, access.address, now, last);
            else if (readers_race(warp, access, now, before))
                report_race(warp, access.address, now, before);
            if (follows && before.manner != PLAIN_READ) {
                before = (Record){};
                put_record(&region->read_before[at], before);
            }
            if (follows && last.manner != PLAIN_READ) continue;
        }
        // Of the two older readers, the farther is kept.
        enum Distance away = distance(warp, access, last);
        if (away != SYNCHRONISED && away >= distance(warp, access, before))
            put_record(&region->read_before[at], last);
    }
}

// The access to a granule that a plain write is not ordered with. Its stamp is zero if none.
INLINE Record rival_of(Warp *warp, Access access, Record now, u64 granule)
{
    const Region *region = access.region;
    Record rival = fetch_record(warp, &region->written[granule]);
    if (is_unordered(warp, access, now, rival)) return rival;
    if (!region->was_read) return (Record){};
    rival = fetch_record(warp, &region->read[granule]);
    if (!rival.stamp || is_unordered(warp, access, now, rival)) return rival;
    rival = fetch_record(warp, &region->read_before[granule]);
    return is_unordered(warp, access, now, rival) ? rival : (Record){};
}

// Before a plain write. Returns the granules in which it only agrees with a rival's value.
INLINE Granules check_write(Warp *warp, Access access, const u8 *bytes)
{
    Record now = record_of(warp, access);
    Granules agreed = 0;
    u32 step = MIN(access.size, 1u << access.region->granule_bits);
    for (u32 at = 0, i = 0; at < access.size; at += step, ++i) {
        Record rival = rival_of(warp, access, now, granule_of(access, at));
        if (LIKELY(!rival.stamp)) continue;
        bool changes =
            __builtin_memcmp(access.region->bytes + access.offset + at, bytes + at, step);
        if (changes || action_of(rival) == UPDATES)
            report_race(warp, access.address + at, now, rival);
        else agreed |= (Granules)1 << i;
    }
    return agreed;
}

// After the bytes are in, so that whoever sees the record can tell whether its value is the same.
INLINE void record_write(Warp *warp, Access access, Granules agreed)
{
    Record now = record_of(warp, access);
    Record *first = &access.region->written[granule_of(access, 0)];
    Record *last = &access.region->written[granule_of(access, access.size - 1)];
    for (Record *record = first; record <= last; ++record, agreed >>= 1) {
        now.manner = agreed & 1 ? AGREED_WRITE : PLAIN_WRITE;
        put_record(record, now);
    }
}
