// Finds races with the earlier launches and copies of other streams. Their records are still in
// shadow memory, and the page of a stamp tells whose it is.
#include "engine.h"

// Whether it is of earlier work that nothing orders before the work at hand.
INLINE bool is_rival(const Streams *streams, Record record)
{
    u32 page = record.stamp >> PAGE_BITS;
    if (!page || page >= streams->first_page) return false;
    return page >= streams->known[streams->stream_of_page[page]];
}

INLINE Record latest_in(const Region *region, enum Group group, u64 granule)
{
    return region->is_used[group] ? *place_in(region, group, LATEST, granule) : (Record){};
}

INLINE bool is_change(Record access)
{
    return access.action != READS && access.manner != SAME_VALUE;
}

// The rules are those within a launch.
INLINE bool conflicts(Record now, Record earlier)
{
    if (was_strong(now) && was_strong(earlier)) return false;
    if (now.manner == COMPARE_AND_SWAP && earlier.action == READS) return false;
    if (earlier.manner == COMPARE_AND_SWAP && now.action == READS) return false;
    if (is_change(now)) return true;
    if (earlier.manner == AGREED || !is_change(earlier)) return false;
    return now.manner != SAME_VALUE || earlier.action == UPDATES;
}

// An access that `now` races with. Its stamp is zero if there is none.
INLINE Record rival_of(const Streams *streams, const Region *region, u64 granule, Record now)
{
#define RETURN_IF_RIVAL(record)                                                    \
    do {                                                                           \
        Record earlier = (record);                                                 \
        if (is_rival(streams, earlier) && conflicts(now, earlier)) return earlier; \
    } while (0)
    RETURN_IF_RIVAL(region->written[granule]);
    RETURN_IF_RIVAL(latest_in(region, UPDATERS, granule));
    if (!is_change(now)) return (Record){};
    RETURN_IF_RIVAL(latest_in(region, READERS, granule));
    RETURN_IF_RIVAL(latest_in(region, POLLERS, granule));
    RETURN_IF_RIVAL(region->displaced[granule]);
    return (Record){};
}

// Before an access that changes nothing takes its place among the readers.
INLINE void make_way_for_reader(const Streams *streams, Region *region, u64 granule, Record now)
{
    Record latest = latest_in(region, READERS, granule), *write = &region->written[granule];
    if (is_rival(streams, latest)) region->displaced[granule] = latest;
    // Either stream may read back what both have written.
    if (now.manner == SAME_VALUE && is_rival(streams, *write)) write->manner = AGREED;
}

// False if some lane must be looked at by itself.
static bool follows_other_streams(Warp *warp, const Request *request)
{
    const Streams *streams = &warp->launch->streams;
    Region *region = request->region;
    if (!region->displaced) return true;
    Record now = {.action = request->action};
    Access access = {.region = region, .size = request->size};
    FOR_LANES(lane, request->lanes) {
        access.offset = request->offsets[lane];
        FOR_GRANULES(granule, access)
        {
            if (rival_of(streams, region, granule, now).stamp) return false;
            make_way_for_reader(streams, region, granule, now);
        }
    }
    return true;
}

// A kernel that polls a flag which another stream's kernel has set has waited for that kernel.
static void receive_from_stream(Streams *streams, Record signal)
{
    if (!is_rival(streams, signal) || !was_strong(signal)) return;
    u32 page = signal.stamp >> PAGE_BITS, stream = streams->stream_of_page[page];
    while (page < streams->first_page && streams->stream_of_page[page] == stream) ++page;
    streams->known[stream] = page;
}

// Before the access is recorded, and for a write before its bytes are in.
static void watch_streams(Warp *warp, Access access)
{
    Streams *streams = &warp->launch->streams;
    Region *region = access.region;
    FOR_GRANULES(granule, access)
    {
        Record now = record_of(warp, access);
        if (access.new_bytes && !was_strong(now) && !changes(access, granule))
            now.manner = SAME_VALUE;
        if (now.action == READS && was_strong(now)) {
            receive_from_stream(streams, region->written[granule]);
            receive_from_stream(streams, latest_in(region, UPDATERS, granule));
        }
        Record earlier = rival_of(streams, region, granule, now);
        if (!is_change(now)) make_way_for_reader(streams, region, granule, now);
        if (!earlier.stamp) continue;
        Finding found = {
            .kind = STREAM_RACE,
            .address = access.address,
            .line = now.line,
            .action = access.action,
            .other_line = earlier.line,
            .other_action = earlier.action,
            .other_block = earlier.stamp >> PAGE_BITS,
            .is_harmful = true,
        };
        report(warp, access.lane, found);
    }
}

INLINE bool is_changed_by(const Transfer *transfer, const Region *region, u64 granule)
{
    if (!transfer->new_bytes || region->origins[granule] != CLEAN) return true;
    u64 start = MAX(granule << region->granule_bits, transfer->offset);
    u64 end = MIN((granule + 1) << region->granule_bits, transfer->offset + transfer->size);
    const u8 *old = region->bytes + start, *new = transfer->new_bytes + (start - transfer->offset);
    return end - start == 4 ? __builtin_memcmp(old, new, 4)
                            : __builtin_memcmp(old, new, end - start);
}

// Checks a transfer, and records it if it has a stamp. For a write, before its bytes are in.
EXPORT void watch_transfer(const Streams *streams, Region *region, Transfer *transfer)
{
    u32 bits = region->granule_bits;
    u64 last = (transfer->offset + transfer->size - 1) >> bits;
    for (u64 granule = transfer->offset >> bits; granule <= last; ++granule) {
        Record now = {.stamp = transfer->stamp, .action = transfer->action};
        if (now.action != READS && !is_changed_by(transfer, region, granule))
            now.manner = SAME_VALUE;
        if (streams->known && !transfer->other_page) {
            Record earlier = rival_of(streams, region, granule, now);
            transfer->other_page = earlier.stamp >> PAGE_BITS;
            transfer->other_line = earlier.line;
            transfer->other_action = earlier.action;
            transfer->other_was_strong = was_strong(earlier);
            transfer->other_offset = MAX(granule << bits, transfer->offset);
        }
        if (!now.stamp) {
            if (transfer->other_page) return;
        } else if (is_change(now)) {
            region->written[granule] = now;
        } else {
            if (streams->known) make_way_for_reader(streams, region, granule, now);
            region->is_used[READERS] = true;
            *place_in(region, READERS, LATEST, granule) = now;
        }
    }
}
