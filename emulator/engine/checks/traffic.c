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

// What one instruction's last request cost. The next has mostly the same shape.
typedef struct {
    // From the start of the first lane's sector. Moving them all by whole sectors changes no cost.
    u32 offsets[32];
    const Instruction *instruction;
    Lanes lanes;
    bool is_shared;
    Traffic cost;
} Pattern;

struct TrafficPatterns {
    Pattern by_instruction[256];
};

static void count_request(Pattern *pattern, const u64 *addresses, u32 size)
{
    pattern->cost = (Traffic){};
    if (pattern->is_shared) count_banks(&pattern->cost, addresses, pattern->lanes, size);
    else count_sectors(&pattern->cost, addresses, pattern->lanes, size);
}

INLINE void add_traffic(Traffic *total, const Traffic *more)
{
    total->shared_requests += more->shared_requests;
    total->bank_conflicts += more->bank_conflicts;
    total->worst_ways = MAX(total->worst_ways, more->worst_ways);
    total->global_requests += more->global_requests;
    total->excess_sectors += more->excess_sectors;
}

INLINE void count_traffic(Warp *warp, Access access, const u64 *addresses)
{
    if (!warp->host->patterns || access.action == UPDATES || access.is_unspecified) return;
    if (access.instruction->flags & READS_CONSTANT) return;
    u64 first = addresses[first_lane(access.lanes)];
    bool is_shared = window_of(first) == SHARED_WINDOW;
    if (!is_shared && window_of(first) < FIRST_GLOBAL_WINDOW) return;

    // A copy makes two requests, which must not push each other out.
    u8 index = 2 * (access.instruction - warp->launch->instructions) + is_shared;
    Pattern *pattern = &warp->host->patterns->by_instruction[index];
    u32 sector = first / SECTOR_BYTES * SECTOR_BYTES, differences = 0;
    EACH_LANE {
        u32 offset = has_lane(access.lanes, lane) ? (u32)addresses[lane] - sector : 0;
        differences |= offset ^ pattern->offsets[lane];
        pattern->offsets[lane] = offset;
    }
    if (differences || pattern->instruction != access.instruction ||
        pattern->lanes != access.lanes) {
        pattern->instruction = access.instruction;
        pattern->lanes = access.lanes;
        pattern->is_shared = is_shared;
        count_request(pattern, addresses, access.size);
    }
    add_traffic(&warp->host->traffic[access.instruction->line], &pattern->cost);
}
