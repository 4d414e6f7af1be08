// cp.async.bulk and its kin, with and without a tensor map. A tile passes through the host
// thread's scratch memory, in which it lies densely.
#include "engine.h"

enum { TILE_ALIGNMENT = 128, LARGEST_TILE = 1 << 18, BYTES_EACH_STEP = 64 };

// The slots of each. The corner of a box comes last, and so does the size of a copy with no map.
enum { COPY_TARGET, COPY_SOURCE, COPY_BARRIER, COPY_RANKS, COPY_REST };

typedef struct {
    Warp *warp;
    const Instruction *instruction;
    u32 lane, size;
    // With an origin for each byte.
    u8 *bytes, *origins;
    bool has_poison;
    Sweep sweep;
    // Null for a copy of plain bytes.
    const TensorMap *map;
    s32 corner[MOST_AXES];
} Bulk;

// ---- Reductions. `how` is the operation, and then the type.
enum Reduction { ADD, LEAST, GREATEST, AND, OR, XOR, INCREMENT, DECREMENT };

static f64 number_in(enum MapType type, u64 bits)
{
    return type == MAP_F16    ? from_f16(bits)
           : type == MAP_BF16 ? from_bf16(bits)
           : type == MAP_F64  ? as_f64(bits)
                              : as_f32(bits);
}

EXPORT u64 reduce_element(u64 a, u64 b, u64 how)
{
    enum Reduction operation = how >> 8;
    enum MapType type = how & 255;
    if (type >= MAP_F16) {
        f64 x = number_in(type, a), y = number_in(type, b);
        f64 z = operation == ADD ? x + y : operation == LEAST ? LESSER(x, y) : GREATER(x, y);
        if (type == MAP_F16) return to_f16(z, TO_EVEN, false);
        if (type == MAP_BF16) return to_bf16(z, TO_EVEN, false);
        return type == MAP_F64 ? bits_f64(z) : bits_f32(z);
    }
    bool is_less = type == MAP_S32 ? (s32)a < (s32)b : type == MAP_S64 ? (s64)a < (s64)b : a < b;
    switch (operation) {
    case ADD: return a + b;
    case LEAST: return is_less ? a : b;
    case GREATEST: return is_less ? b : a;
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case INCREMENT: return a >= b ? 0 : a + 1;
    default: return !a || a > b ? b : a - 1;
    }
}

static void reduce_range(Bulk *copy, Access access, u32 at)
{
    const Instruction *instruction = copy->instruction;
    enum MapType type = copy->map ? copy->map->type : instruction->shape[1];
    u32 size = MAP_ELEMENT_BYTES[type], how = instruction->shape[0] << 8 | type;
    if (size == 1)
        return (void)refuse(copy->warp, instruction, copy->lane, BAD_BULK_COPY, NO_MAP, 0, 0);
    Access element = access_of(instruction, access.lanes, UPDATES, size, 1);
    for (u32 i = 0; i < access.size; i += size) {
        u32 origin = copy->has_poison ? copy->origins[at + i] : CLEAN;
        u64 value = element_at(copy->bytes + at + i, 0, size);
        update_memory(copy->warp, element, copy->lane, access.address + i, value, how, &origin);
    }
}

// ---- Between memory and the tile
// Moves `size` bytes at `at` in the tile.
static void move_range(Bulk *copy, enum Action action, u64 address, u32 at, u32 size)
{
    Access access = access_of(copy->instruction, 1u << copy->lane, action, size, 1);
    access.space = GENERIC;
    access.alignment = 1;
    access = at_address(copy->warp, access, copy->lane, address);
    if (action == READS) {
        if (!read_asynchronously(copy->warp, &copy->sweep, access, copy->bytes + at,
                                 copy->origins + at))
            copy->has_poison = true;
    } else if (copy->instruction->combine) {
        reduce_range(copy, access, at);
    } else {
        const u8 *origins = copy->has_poison ? copy->origins + at : nullptr;
        write_asynchronously(copy->warp, &copy->sweep, access, copy->bytes + at, origins);
    }
}

// The swizzle goes by the address in shared memory, and undoes itself.
static void swizzle_tile(Bulk *copy, u32 address)
{
    u32 width = copy->map ? swizzle_width(copy->map->swizzle) : 0;
    for (u32 at = 0; width && at < copy->size; at += PIECE) {
        u32 other = swizzled(address + at, width) - address;
        if (other <= at || other >= copy->size) continue;
        for (u32 part = 0; part <= copy->has_poison; ++part) {
            u8 *data = part ? copy->origins : copy->bytes, kept[PIECE];
            __builtin_memcpy(kept, data + at, PIECE);
            __builtin_memcpy(data + at, data + other, PIECE);
            __builtin_memcpy(data + other, kept, PIECE);
        }
    }
}

static void fill_outside(const TensorMap *map, u8 *row, u32 size)
{
    // A NaN in each type of float.
    __builtin_memset(row, map->fill ? 0xff : 0, size);
}

static void round_to_tf32(Bulk *copy)
{
    for (u32 *word = (u32 *)copy->bytes; word < (u32 *)(copy->bytes + copy->size); ++word)
        *word = to_tf32(as_f32(*word), TO_EVEN, false);
}

// Between the tile and the tensor. What is outside the tensor is filled in, or is not stored.
static void move_box(Bulk *copy, enum Action action)
{
    const TensorMap *map = copy->map;
    u32 row_size = map->box[0] * MAP_ELEMENT_BYTES[map->type];
    Access whole = access_of(copy->instruction, 1u << copy->lane, action, 1, 1);
    whole = at_address(copy->warp, whole, copy->lane, map->address);
    u64 room = is_inside(whole, 1) ? whole.region->size - whole.offset : 0;
    bool has_strayed = false;
    for (u32 at = 0, index = 0; at < copy->size; at += row_size, ++index) {
        BoxRow row = row_of(map, copy->corner, index);
        bool strays = row.size && room && row.address - map->address + row.size > room;
        has_strayed |= strays;
        if (action == READS && (row.size < row_size || strays)) {
            fill_outside(map, copy->bytes + at, row_size);
            __builtin_memset(copy->origins + at, CLEAN, row_size);
        }
        if (row.size && !strays) move_range(copy, action, row.address, at + row.start, row.size);
    }
    if (room && span_of(map) > room) {
        enum Kind kind = has_strayed ? BAD_BULK_COPY : FRAGILE_WORK;
        u32 excess = MIN(span_of(map) - room, ~0u);
        refuse(copy->warp, copy->instruction, copy->lane, kind, LARGE_MAP, map->address, excess);
    }
    if (action == READS && map->type >= MAP_TF32) round_to_tf32(copy);
}

// ---- One lane's copy
static bool is_aligned(Bulk *copy, u64 address, u32 alignment)
{
    Access access = access_of(copy->instruction, 1u << copy->lane, WRITES, 1, 1);
    access.space = GENERIC;
    return on_tile_address(copy->warp, at_address(copy->warp, access, copy->lane, address),
                           alignment);
}

// False, with a finding, if its operands are wrong.
static bool prepare_copy(Bulk *copy, u64 shared, u64 other, TensorMap *map)
{
    Warp *warp = copy->warp;
    const Instruction *instruction = copy->instruction;
    if (!instruction->count) {
        copy->size = checked_value(warp, instruction, COPY_REST, copy->lane);
        if (copy->size % PIECE || copy->size > LARGEST_TILE)
            return refuse(warp, instruction, copy->lane, BAD_BULK_COPY, BAD_SIZE, 0, copy->size),
                   false;
        return is_aligned(copy, shared, PIECE) && is_aligned(copy, other, PIECE);
    }
    if (!fetch_map(warp, instruction, copy->lane, other, map)) return false;
    u64 size = MAP_ELEMENT_BYTES[map->type];
    for (u32 axis = 0; axis < instruction->count; ++axis) {
        copy->corner[axis] = checked_value(warp, instruction, COPY_REST + axis, copy->lane);
        size *= box_count(map, axis);
    }
    copy->map = map;
    copy->size = size;
    enum Cause flaw = size > LARGEST_TILE ? BAD_BOX : NO_CAUSE;
    if (copy->corner[0] * MAP_ELEMENT_BYTES[map->type] % PIECE) flaw = MISALIGNED_CORNER;
    if (flaw) refuse(warp, instruction, copy->lane, BAD_BULK_COPY, flaw, 0, copy->corner[0]);
    return !flaw && is_aligned(copy, shared, TILE_ALIGNMENT);
}

static Bulk new_copy(Warp *warp, const Instruction *instruction, u32 lane)
{
    u8 *scratch = warp->host->scratch;
    return (Bulk){warp,
                  instruction,
                  lane,
                  .bytes = scratch,
                  .origins = scratch + LARGEST_TILE,
                  .sweep = {.warps = warp, .warp_count = 1}};
}

// The mbarrier that a copy completes on, for its target in the block of this rank.
static u64 barrier_for(const Instruction *instruction, u64 barrier, u32 rank)
{
    bool keeps_side = instruction->flags & IN_PAIRS;
    return with_rank(barrier, keeps_side ? (rank & ~1u) | (rank_in(barrier) & 1) : rank);
}

// Sets the record of the work, for this mbarrier. Null after a finding.
static Mbarrier *start_on_barrier(Bulk *copy, u64 address)
{
    Mbarrier *barrier = barrier_at(copy->warp, copy->instruction, copy->lane, address, NO_VISIT);
    if (!barrier) return nullptr;
    u32 channel = channel_for(copy->warp, copy->instruction, barrier);
    copy->sweep.record = channel_record(copy->warp, copy->instruction, channel);
    copy->sweep.region = nullptr;
    add_landing(copy->warp, copy->instruction, barrier,
                (Landing){copy->sweep.record, .bytes = copy->size});
    return barrier;
}

// To shared memory, from global or from the block's own.
HANDLER(load_bulk)
{
    FOR_LANES(lane, lanes) {
        TensorMap map;
        Bulk copy = new_copy(warp, instruction, lane);
        u64 target = address_in(warp, instruction, COPY_TARGET, lane, SHARED);
        enum Space from = instruction->flags & FROM_SHARED ? SHARED : GENERIC;
        u64 source = address_in(warp, instruction, COPY_SOURCE, lane, from);
        u64 barrier = address_in(warp, instruction, COPY_BARRIER, lane, SHARED);
        if (!prepare_copy(&copy, target, source, &map)) continue;
        bool multicasts = instruction->flags & MULTICASTS, has_read = false;
        u32 ranks = multicasts ? (u16)checked_value(warp, instruction, COPY_RANKS, lane) : 1;
        FOR_LANES(rank, ranks) {
            if (!start_on_barrier(&copy,
                                  multicasts ? barrier_for(instruction, barrier, rank) : barrier))
                continue;
            if (!has_read) {
                if (copy.map) move_box(&copy, READS);
                else if (copy.size) move_range(&copy, READS, source, 0, copy.size);
                swizzle_tile(&copy, target);
                has_read = true;
            }
            if (copy.size)
                move_range(&copy, WRITES, multicasts ? with_rank(target, rank) : target, 0,
                           copy.size);
            warp->host->steps += copy.size / BYTES_EACH_STEP;
        }
    }
}

// From shared memory to global.
HANDLER(store_bulk)
{
    FOR_LANES(lane, lanes) {
        TensorMap map;
        Bulk copy = new_copy(warp, instruction, lane);
        u64 target = address_in(warp, instruction, COPY_TARGET, lane, GENERIC);
        u64 source = address_in(warp, instruction, COPY_SOURCE, lane, SHARED);
        if (!prepare_copy(&copy, source, target, &map) || !copy.size) continue;
        for (u32 axis = 0; axis < instruction->count; ++axis)
            if (copy.corner[axis] < 0)
                refuse(warp, instruction, lane, BAD_BULK_COPY, NEGATIVE_CORNER, 0, axis);
        copy.sweep.record = bulk_group_record(warp, instruction, lane);
        move_range(&copy, READS, source, 0, copy.size);
        swizzle_tile(&copy, source);
        if (copy.map) move_box(&copy, WRITES);
        else move_range(&copy, WRITES, target, 0, copy.size);
        warp->host->steps += copy.size / BYTES_EACH_STEP;
    }
}

// st.async. Slots: the target, the mbarrier, and each element.
HANDLER(store_asynchronously)
{
    FOR_LANES(lane, lanes) {
        Bulk copy = new_copy(warp, instruction, lane);
        u32 size = instruction->size;
        copy.size = size * instruction->count;
        for (u32 i = 0; i < instruction->count; ++i) {
            u32 origin = origin_of(warp, instruction, instruction->slot[2 + i], 1u << lane);
            set_element_at(copy.bytes, i, size, get(warp, instruction->slot[2 + i], lane));
            __builtin_memset(copy.origins + i * size, origin, size);
            copy.has_poison |= origin != CLEAN;
        }
        u64 target = address_in(warp, instruction, 0, lane, instruction->space);
        u64 barrier = address_in(warp, instruction, 1, lane, instruction->space);
        if (is_aligned(&copy, target, copy.size) && start_on_barrier(&copy, barrier))
            move_range(&copy, WRITES, target, 0, copy.size);
    }
}

// ---- Groups
static void commit_group(Warp *warp, Groups *groups)
{
    groups->ends[groups->count++ % GROUPS_KEPT] = tick(warp->block);
}

// A time after the work of all but the `pending` latest. 0 if there are no others.
static u32 end_of_groups(const Groups *groups, u32 pending)
{
    pending = MIN(pending, GROUPS_KEPT - 1);
    return groups->count > pending ? groups->ends[(groups->count - pending - 1) % GROUPS_KEPT] : 0;
}

HANDLER(commit_bulk_group)
{
    FOR_LANES(lane, lanes & warp->bulk_lanes) commit_group(warp, &warp->bulk_groups[lane]);
}

// Its offset is how many of the latest groups may still be under way.
HANDLER(wait_for_bulk_groups)
{
    // Triton has every thread wait, and only one has copied.
    FOR_LANES(lane, lanes & warp->bulk_lanes) {
        u32 end = end_of_groups(&warp->bulk_groups[lane], instruction->offset);
        Record work = {.stamp = end, .thread = 32 * warp->index + lane, .manner = IN_BULK_GROUP};
        if (end) acquire(warp, 1u << lane, completion_of(warp, work));
        work.action = WRITES;
        if (end && !(instruction->flags & ONLY_READS))
            acquire(warp, 1u << lane, completion_of(warp, work));
    }
}
