// The memory of a block and its warps. It is used again for one block after another.
#include "engine.h"

// A block, its warps and its shared memory are one allocation, carved up by this.
static void *carve(u8 **rest, u64 bytes)
{
    u8 *start = (u8 *)(((u64)*rest + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
    *rest = start + bytes;
    return start;
}

static void broadcast(Warp *warp, Slot slot, u32 value)
{
    EACH_LANE warp->value[slot][lane] = value;
}

static void prepare_warp(Warp *warp, u32 threads)
{
    const LaunchState *launch = warp->launch;
    warp->present = low_bits(MIN(threads - 32 * warp->index, 32));
    __builtin_memcpy(warp->value, launch->constants, launch->constant_slots * sizeof *warp->value);
    for (u32 word = 0; word < launch->argument_words; ++word)
        broadcast(warp, FRAME + word, launch->arguments[word]);
    for (u32 axis = 0, below = 1; axis < 3; below *= launch->block[axis++]) {
        EACH_LANE
            warp->value[TID + axis][lane] = (32 * warp->index + lane) / below % launch->block[axis];
        broadcast(warp, NTID + axis, launch->block[axis]);
        broadcast(warp, NCTAID + axis, launch->grid[axis]);
        broadcast(warp, CLUSTER_NCTAID + axis, launch->cluster[axis]);
    }
    EACH_LANE warp->value[LANEID][lane] = lane;
    broadcast(warp, CLUSTER_RANK, warp->block->rank);
    broadcast(warp, WARPID, warp->index);
    broadcast(warp, DYNAMIC_SHARED, launch->dynamic_shared_bytes);
}

static Block *new_block(HostThread *host, u32 rank)
{
    LaunchState *launch = host->launch;
    u32 threads = launch->block[0] * launch->block[1] * launch->block[2],
        warps = (threads + 31) / 32;
    u64 granules = launch->shared_bytes >> launch->shared_granule_bits;
    u32 planes = 1 + launch->groups * PLANES;
    u64 for_warp = sizeof(Warp) + (u64)launch->slots * (128 + sizeof(Poison)) + 2 * CACHE_LINE;
    u64 for_shared = launch->shared_count * sizeof(Region) + launch->shared_bytes +
                     granules * (1 + planes * sizeof(Record));
    u64 for_visits =
        launch->has_ranks ? VISITS_EACH_BLOCK * launch->cluster_size * sizeof(Record) : 0;
    u64 for_channels = launch->has_asynchronous_work ? BARRIER_CHANNELS * sizeof(u8 *) : 0;
    u64 for_block = sizeof(Block) + for_visits + for_channels + 10 * CACHE_LINE;
    Block *block = calloc(1, for_block + warps * for_warp + for_shared);
    if (!block) return nullptr;
    u8 *rest = (u8 *)(block + 1);
    block->host = host;
    block->rank = rank;
    block->warp_count = warps;
    block->visits = carve(&rest, for_visits);
    block->channels = carve(&rest, for_channels);
    block->warps = carve(&rest, warps * sizeof(Warp));
    block->shared = carve(&rest, launch->shared_count * sizeof(Region));
    block->memory = carve(&rest, launch->shared_bytes);
    block->origins = carve(&rest, granules);
    Record *records = carve(&rest, planes * granules * sizeof(Record));
    for (u32 i = 0; i < launch->shared_count; ++i) {
        Region *region = &block->shared[i];
        u32 granule = launch->shared[i].start >> launch->shared_granule_bits;
        *region = launch->shared[i];
        region->granule_bits = launch->shared_granule_bits;
        region->bytes = block->memory + region->start;
        region->origins = block->origins + granule;
        region->written = records + granule;
        region->granules = granules;
        for (u32 group = 0; group < launch->groups; ++group)
            region->groups[group] = records + (1 + group * PLANES) * granules + granule;
    }
    for (u32 i = 0; i < warps; ++i) {
        Warp *warp = &block->warps[i];
        warp->value = carve(&rest, (u64)launch->slots * 128);
        warp->poison = carve(&rest, launch->slots * sizeof(Poison));
        warp->name_origin = name_origin;
        warp->launch = launch;
        warp->host = host;
        warp->block = block;
        warp->index = i;
        prepare_warp(warp, threads);
    }
    return block;
}

static void start_clocks(Block *block)
{
    const LaunchState *launch = block->host->launch;
    block->cluster_gathering = block->cluster_published = block->known_at_exit = 0;
    block->mbarrier_count = block->channel_count = block->allocated_columns = 0;
    block->has_relinquished = false;
    if (launch->has_ranks)
        __builtin_memset(block->visits, 0,
                         VISITS_EACH_BLOCK * launch->cluster_size * sizeof(Record));
    for (Warp *warp = block->warps; warp < block->warps + block->warp_count; ++warp) {
        __builtin_memset(warp->views, 0, sizeof warp->views);
        __builtin_memset(&warp->awaited, 0, sizeof *warp - __builtin_offsetof(Warp, awaited));
    }
}

// The records of an earlier block need no clearing, as their stamps are before this one's start.
static void start_block(Block *block, const u32 *place)
{
    const LaunchState *launch = block->host->launch;
    block->id = place[0] + launch->grid[0] * (place[1] + launch->grid[1] * place[2]);
    block->first_stamp = block->last_barrier = new_page(block);
    block->live_warps = low_bits(block->warp_count);
    block->has_exits = block->has_met = block->is_stuck = false;
    block->rounds = block->quiet_rounds = block->spills.count = block->settled_spills = 0;
    block->last_signal = (Record){};
    for (; block->barriers_in_use; block->barriers_in_use &= block->barriers_in_use - 1)
        block->barriers[__builtin_ctzll(block->barriers_in_use)] = (Barrier){};
    if (launch->has_clocks) start_clocks(block);
    __builtin_memset(block->memory, 0xff, launch->shared_bytes);
    __builtin_memset(block->origins, UNWRITTEN,
                     launch->shared_bytes >> launch->shared_granule_bits);
    for (Warp *warp = block->warps; warp < block->warps + block->warp_count; ++warp) {
        for (u32 axis = 0; axis < 3; ++axis) broadcast(warp, CTAID + axis, place[axis]);
        __builtin_memcpy(warp->poison, launch->poison, launch->slots * sizeof(Poison));
        EACH_LANE warp->pc[lane] = warp->groups[lane] = 0;
        warp->live = warp->present;
        warp->copy_count = warp->idle_polls = warp->suspect = warp->lock_holders = 0;
    }
}

static void free_block(Block *block)
{
    for (u32 i = 0; i < block->warp_count; ++i) free(block->warps[i].copies);
    for (u32 i = 0; i < block->mbarrier_room; ++i) free(block->mbarriers[i].landings);
    free(block->mbarriers);
    free(block->spills.spills);
    free(block);
}

// ---- Clusters. Each is known by its first block.
static void free_cluster(Block *leader)
{
    for (u32 rank = leader->host->launch->cluster_size; rank--;)
        if (leader->members[rank]) free_block(leader->members[rank]);
}

static Block *new_cluster(HostThread *host)
{
    Block *leader = new_block(host, 0);
    for (u32 rank = 0; leader && rank < host->launch->cluster_size; ++rank) {
        Block *block = leader->members[rank] = rank ? new_block(host, rank) : leader;
        if (!block) return free_cluster(leader), nullptr;
        block->leader = leader;
    }
    return leader;
}

static void start_cluster(Block *leader, u32 id)
{
    const LaunchState *launch = leader->host->launch;
    on_cluster_start(leader->host);
    FOR_BLOCKS(block, leader) {
        u32 place[3];
        for (u32 axis = 0, index = id, rank = block->rank; axis < 3; ++axis) {
            u32 blocks = launch->cluster[axis], clusters = launch->grid[axis] / blocks;
            place[axis] = index % clusters * blocks + rank % blocks;
            index /= clusters;
            rank /= blocks;
        }
        start_block(block, place);
    }
}
