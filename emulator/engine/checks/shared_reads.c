// Puts off recording the reads of shared memory. Most are never needed, as a barrier comes before
// any thread writes there again. Those that are put off are recorded, in their order, before any
// other access to a place that one of them may have read.
//
// A thread of the host has one list, for the block that it is running.
#include "engine.h"

enum { PIECE_BITS = 4, MOST_DEFERRED = 1 << 14 };

typedef struct {
    Request request;
    // That of its first lane.
    Record record;
} DeferredRead;

struct SharedReads {
    DeferredRead *deferred;
    u32 count, room, words;
    // A bit for each piece of shared memory: may a deferred read have touched it, and may it have
    // been written since the last barrier of the whole block?
    u64 *read, *written;
};

// Both ends count.
typedef struct {
    u32 first, last;
} Pieces;

// Null where a kernel can order only some of a block, as that needs every read at its time.
static SharedReads *new_shared_reads(const LaunchState *launch)
{
    u32 words = (launch->shared_bytes >> PIECE_BITS) / 64 + 1;
    SharedReads *reads = nullptr;
    if (!launch->orders_partly && launch->cluster_size == 1)
        reads = calloc(1, sizeof *reads + 2 * words * sizeof(u64));
    if (!reads) return nullptr;
    reads->words = words;
    reads->read = (u64 *)(reads + 1);
    reads->written = reads->read + words;
    return reads;
}

static void free_shared_reads(SharedReads *reads)
{
    if (reads) free(reads->deferred);
    free(reads);
}

INLINE Pieces pieces_of(const Region *region, u32 start, u32 end)
{
    return (Pieces){(region->start + start) >> PIECE_BITS, (region->start + end - 1) >> PIECE_BITS};
}

INLINE u64 bits_in_word(Pieces pieces, u32 word)
{
    u64 from_first = word == pieces.first / 64 ? ~(u64)0 << pieces.first % 64 : ~(u64)0;
    return word == pieces.last / 64 ? from_first & ~(u64)0 >> (63 - pieces.last % 64) : from_first;
}

INLINE void mark_pieces(u64 *marks, Pieces pieces)
{
    SCALAR
    for (u32 word = pieces.first / 64; word <= pieces.last / 64; ++word)
        marks[word] |= bits_in_word(pieces, word);
}

INLINE bool is_any_marked(const u64 *marks, Pieces pieces)
{
    for (u32 word = pieces.first / 64; word <= pieces.last / 64; ++word)
        if (marks[word] & bits_in_word(pieces, word)) return true;
    return false;
}

static void record_read(Warp *warp, const Request *request, Record record)
{
    if (join_readers_quietly(warp, request, record)) return;
    Access access = {.instruction = request->instruction, .region = request->region};
    access.size = request->size;
    FOR_LANES(lane, request->lanes) {
        access.lane = lane;
        access.offset = request->offsets[lane];
        record.thread = warp->index * 32 + lane;
        FOR_GRANULES(granule, access) join_group(warp, access, READERS, granule, record);
    }
}

static void drop_deferred_reads(SharedReads *reads)
{
    if (reads->count) __builtin_memset(reads->read, 0, reads->words * sizeof(u64));
    reads->count = 0;
}

static void record_deferred_reads(Block *block)
{
    SharedReads *reads = block->host->shared_reads;
    for (const DeferredRead *read = reads->deferred; read < reads->deferred + reads->count; ++read)
        record_read(&block->warps[read->record.thread / 32], &read->request, read->record);
    drop_deferred_reads(reads);
}

static bool make_room_for_a_read(Block *block)
{
    SharedReads *reads = block->host->shared_reads;
    u32 room = 2 * reads->room + 64;
    DeferredRead *larger = nullptr;
    if (room <= MOST_DEFERRED) larger = realloc(reads->deferred, room * sizeof *larger);
    if (larger) reads->deferred = larger, reads->room = room;
    else record_deferred_reads(block);
    return reads->room;
}

// False if it may conflict with a write, and then it does nothing.
INLINE bool defer_read(Warp *warp, const Request *request)
{
    SharedReads *reads = warp->host->shared_reads;
    Pieces pieces = pieces_of(request->region, request->start, request->end);
    if (is_any_marked(reads->written, pieces) && !follows_its_writes(warp, request)) return false;
    if (reads->count == reads->room && !make_room_for_a_read(warp->block)) return false;
    DeferredRead *read = &reads->deferred[reads->count++];
    read->request = *request;
    read->record = plain_record(warp, request, first_lane(request->lanes));
    mark_pieces(reads->read, pieces);
    return true;
}

// Before any access to these bytes that is not put off.
INLINE void catch_up_on_reads(Warp *warp, const Region *region, u32 start, u32 end, bool writes)
{
    SharedReads *reads = warp->host->shared_reads;
    if (region->role != IN_SHARED || !reads) return;
    Pieces pieces = pieces_of(region, start, end);
    if (reads->count && is_any_marked(reads->read, pieces)) record_deferred_reads(warp->block);
    if (writes) mark_pieces(reads->written, pieces);
}

// Once nothing can conflict with the accesses so far.
static void forget_shared_accesses(SharedReads *reads)
{
    if (!reads) return;
    drop_deferred_reads(reads);
    __builtin_memset(reads->written, 0, reads->words * sizeof(u64));
}

// The list is needed for another block, and which one comes next is not known.
static void set_shared_accesses_aside(Block *block)
{
    SharedReads *reads = block->host->shared_reads;
    if (!reads) return;
    if (block->live_warps) record_deferred_reads(block);
    drop_deferred_reads(reads);
    __builtin_memset(reads->written, 0xff, reads->words * sizeof(u64));
}
