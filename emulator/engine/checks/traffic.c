// Counts what an access by a warp would cost a card, against the least that it could.
#include "engine.h"

enum { BANKS = 32, SECTOR_BYTES = 32 };

// Shared memory serves 128 bytes at a time: a warp of words, or eight lanes of 16 bytes each.
static void count_banks(Traffic *traffic, const u64 *address, Lanes lanes, u32 size)
{
    u32 words = MAX(size / 4, 1), group = BANKS / words;
    ++traffic->shared_requests;
    for (u32 first = 0; first < 32; first += group) {
        u32 seen[BANKS][32], ways = 1;
        u8 count[BANKS] = {};
        FOR_LANES(lane, lanes & low_bits(group) << first) {
            // Accesses are aligned, so the first word stands for the rest.
            u32 word = (u32)address[lane] / 4, bank = word % BANKS, i = 0;
            while (i < count[bank] && seen[bank][i] != word) ++i;
            if (i < count[bank]) continue;
            seen[bank][count[bank]++] = word;
            ways = MAX(ways, count[bank]);
        }
        traffic->bank_conflicts += ways - 1;
        traffic->worst_ways = MAX(traffic->worst_ways, ways);
    }
}

static void count_sectors(Traffic *traffic, const u64 *address, Lanes lanes, u32 size)
{
    // Lanes mostly ascend, which makes this sort linear.
    u64 sorted[32];
    u32 count = 0, sectors = 1, distinct = 1;
    FOR_LANES(lane, lanes) {
        u32 i = count++;
        for (; i && sorted[i - 1] > address[lane]; --i) sorted[i] = sorted[i - 1];
        sorted[i] = address[lane];
    }
    for (u32 i = 1; i < count; ++i) {
        distinct += sorted[i] != sorted[i - 1];
        sectors += sorted[i] / SECTOR_BYTES != sorted[i - 1] / SECTOR_BYTES;
    }
    u32 least = (distinct * size + SECTOR_BYTES - 1) / SECTOR_BYTES;
    ++traffic->global_requests;
    traffic->excess_sectors += sectors - MIN(least, sectors);
}

INLINE void count_traffic(Warp *warp, Access access, const u64 *addresses)
{
    if (!warp->launch->is_optimised || access.action == UPDATES || access.is_unspecified) return;
    if (access.instruction->flags & READS_CONSTANT) return;
    u64 window = window_of(addresses[first_lane(access.lanes)]);
    Traffic *traffic = &warp->host->traffic[access.instruction->line];
    if (window == SHARED_WINDOW) count_banks(traffic, addresses, access.lanes, access.size);
    else if (window >= FIRST_GLOBAL_WINDOW)
        count_sectors(traffic, addresses, access.lanes, access.size);
}
