// Reads and edits tensor maps, and finds the rows of a box.
#include "engine.h"

enum { MAP_BYTES = 128, MAP_ALIGNMENT = 64, MOST_AXES = 5, PIECE = 16 };

// As tensormap.replace numbers them.
enum MapType {
    MAP_U8,
    MAP_U16,
    MAP_U32,
    MAP_S32,
    MAP_U64,
    MAP_S64,
    MAP_F16,
    MAP_F32,
    MAP_F32_FTZ,
    MAP_F64,
    MAP_BF16,
    MAP_TF32,
    MAP_TF32_FTZ,
    MAP_TYPES
};

static const u8 MAP_ELEMENT_BYTES[MAP_TYPES] = {1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4};

// 32, 64 or 128 bytes, or 0 for no swizzle.
INLINE u32 swizzle_width(u32 mode)
{
    return mode ? PIECE << mode : 0;
}

INLINE u32 swizzled(u32 address, u32 width)
{
    return width ? address ^ (address >> 7 & (width / PIECE - 1)) << 4 : address;
}

// The elements that a box takes along an axis.
INLINE u32 box_count(const TensorMap *map, u32 axis)
{
    return axis ? (map->box[axis] + map->steps[axis] - 1) / map->steps[axis] : map->box[0];
}

// The rule of cuTensorMapEncodeTiled that it breaks, as one that a kernel has edited may.
static enum Cause flaw_of(const TensorMap *map, u32 axes)
{
    if (!map->address || map->type >= MAP_TYPES || map->rank >= MOST_AXES) return NO_MAP;
    if (map->rank + 1u != axes) return OTHER_RANK;
    u32 row = map->box[0] * MAP_ELEMENT_BYTES[map->type];
    if (map->address % PIECE || row % PIECE) return MISALIGNED_MAP;
    if (map->swizzle && row > swizzle_width(map->swizzle)) return BAD_BOX;
    for (u32 axis = 0; axis < axes; ++axis) {
        if (!map->box[axis] || map->box[axis] > 256 || !map->steps[axis]) return BAD_BOX;
        if (axis && map->extents[axis] > 1 && map->strides[axis] % PIECE) return MISALIGNED_MAP;
    }
    return NO_CAUSE;
}

// False, with a finding, if there is no good one at this address.
static bool fetch_map(Warp *warp, const Instruction *instruction, u32 lane, u64 address,
                      TensorMap *map)
{
    Access access = access_of(instruction, 1u << lane, READS, MAP_BYTES, 1);
    access.space = GENERIC;
    access.alignment = MAP_ALIGNMENT;
    access = at_address(warp, access, lane, address);
    if (check_bounds(warp, access) != CLEAN) return false;
    access.size = sizeof *map;
    copy_out(warp, access, (u8 *)map);
    enum Cause flaw = access.region->role == IN_SHARED ? NO_MAP : flaw_of(map, instruction->count);
    if (flaw) refuse(warp, instruction, lane, BAD_BULK_COPY, flaw, 0, map->rank + 1);
    else if (map->interleave || map->swizzle > 3 || map->atomicity)
        refuse(warp, instruction, lane, BEYOND_THE_EMULATOR, flaw = RARE_MAP, 0, 0);
    return !flaw;
}

// The part of a box's row that lies inside the tensor.
typedef struct {
    u64 address;
    // In bytes, within the row.
    u32 start, size;
} BoxRow;

static BoxRow row_of(const TensorMap *map, const s32 *corner, u32 index)
{
    u32 element = MAP_ELEMENT_BYTES[map->type];
    s64 first = MAX(corner[0], 0), end = MIN((s64)corner[0] + map->box[0], (s64)map->extents[0]);
    BoxRow row = {map->address + first * element, (first - corner[0]) * element,
                  (end - first) * element};
    if (end <= first) return (BoxRow){};
    for (u32 axis = 1; axis <= map->rank; index /= box_count(map, axis++)) {
        s64 place = (s64)corner[axis] + index % box_count(map, axis) * map->steps[axis];
        if (place < 0 || (u64)place >= map->extents[axis]) return (BoxRow){};
        row.address += place * map->strides[axis];
    }
    return row;
}

// From its first element to the end of its last.
static u64 span_of(const TensorMap *map)
{
    u64 span = map->extents[0] * MAP_ELEMENT_BYTES[map->type];
    for (u32 axis = 1; axis <= map->rank; ++axis)
        span += (map->extents[axis] - 1) * map->strides[axis];
    return span;
}

// Slots: the map, and the new value of the `size` bytes at `shape[0]` in it.
HANDLER(replace_in_map)
{
    FOR_LANES(lane, lanes) {
        u64 address = address_in(warp, instruction, 0, lane, instruction->space);
        u64 value = checked_value(warp, instruction, 1, lane), word;
        // Whole words are written, so that shadow memory need not be finer.
        u32 at = instruction->shape[0], origins[2];
        Access access = access_of(instruction, 1u << lane, READS, 4, 2);
        read_memory(warp, access, lane, address + at / 8 * 8, (u8 *)&word, origins);
        __builtin_memcpy((u8 *)&word + at % 8, &value, instruction->shape[1]);
        access.action = WRITES;
        write_memory(warp, access, lane, address + at / 8 * 8, (u8 *)&word, (u32[2]){});
    }
}

// From shared memory to global. Slots: the mask, the target and the source.
HANDLER(publish_map)
{
    on_warp_sync(warp, lanes);
    u32 lane = first_lane(lanes), word, origin;
    u64 target = operand(warp, lane, 1), source = address_in(warp, instruction, 2, lane, SHARED);
    Access read = access_of(instruction, 1u << lane, READS, 4, 1), write = read;
    write.action = WRITES;
    read.space = SHARED;
    for (u32 at = 0; at < MAP_BYTES; at += 4) {
        read_memory(warp, read, lane, source + at, (u8 *)&word, &origin);
        write_memory(warp, write, lane, target + at, (u8 *)&word, &origin);
    }
    on_warp_sync(warp, lanes);
}
