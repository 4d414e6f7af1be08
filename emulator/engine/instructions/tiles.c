// The factors of wgmma and tcgen05.mma, which a descriptor finds in shared memory.
#include "engine.h"

// Each row of a factor has 32 bytes along k.
enum { ROW_BYTES = 32, MOST_ROWS = 256 };

typedef struct {
    u32 start, leading, stride;
    // Of the swizzle, and the row of 128 bytes at which its pattern starts.
    u32 width, first_row;
} Descriptor;

typedef struct {
    f64 at[MOST_ROWS][ROW_BYTES];
    // For each row, the origin of any poison in it.
    u8 origins[MOST_ROWS];
} Factor;

// The host thread's scratch memory holds these.
typedef struct {
    Factor a, b;
} Factors;

static Descriptor descriptor_of(u64 bits, u32 swizzle_width)
{
    return (Descriptor){
        .start = (bits & 0x3fff) << 4,
        .leading = (bits >> 16 & 0x3fff) << 4,
        .stride = (bits >> 32 & 0x3fff) << 4,
        .width = swizzle_width,
        .first_row = bits >> 49 & 7,
    };
}

// Of the 16 bytes that start at `row`, and at byte `along` of k. Transposed, `row` counts bytes
// and `along` counts elements.
INLINE u32 piece_address(Descriptor tile, bool is_transposed, u32 row, u32 along)
{
    u32 width = tile.width, offset;
    if (!is_transposed && !width)
        offset = row % 8 * PIECE + row / 8 * tile.stride + along / PIECE * tile.leading;
    else if (!is_transposed) offset = row % 8 * width + row / 8 * tile.stride + along;
    else if (!width)
        offset = row / PIECE * tile.stride + along % 8 * PIECE + along / 8 * tile.leading;
    else
        offset = (row & (width - 1)) + row / width * tile.leading + along % 8 * width +
                 along / 8 * tile.stride;
    u32 shift = 128 * tile.first_row;
    return (swizzled(tile.start + offset - shift, width) + shift) & low_bits(18);
}

INLINE void decode_piece(enum Element type, const u8 *bytes, f64 *values)
{
    if (type == F16)
        for (u32 i = 0; i < 8; ++i) values[i] = from_f16(element_at(bytes, i, 2));
    else if (type == BF16)
        for (u32 i = 0; i < 8; ++i) values[i] = from_bf16(element_at(bytes, i, 2));
    else if (type == TF32)
        for (u32 i = 0; i < 4; ++i) values[i] = from_tf32(element_at(bytes, i, 4));
    else
        for (u32 i = 0; i < PIECE; ++i) values[i] = decode(type, bytes[i]);
}

// Where a factor lies, and where its rows go.
typedef struct {
    Descriptor tile;
    enum Element type;
    bool is_transposed;
    u32 rank, first_row, rows;
} FactorSource;

static void read_factor(Warp *warp, const Instruction *instruction, u32 lane, Sweep *sweep,
                        FactorSource source, Factor *factor)
{
    u32 size = ELEMENT_BITS[source.type] / 8, each = PIECE / size;
    u64 window = with_rank((u64)SHARED_WINDOW << WINDOW_BITS, source.rank);
    Access access = at_address(warp, access_of(instruction, 1u << lane, READS, PIECE, 1), lane,
                               window + source.tile.start);
    u64 origin_address = access.address - access.offset;
    __builtin_memset(factor->origins + source.first_row, CLEAN, source.rows);
    u32 rows_each = source.is_transposed ? each : 1, k_each = source.is_transposed ? 1 : each;
    for (u32 row = 0; row < source.rows; row += rows_each) {
        for (u32 k = 0; k < ROW_BYTES / size; k += k_each) {
            u32 address = source.is_transposed ? piece_address(source.tile, true, row * size, k)
                                               : piece_address(source.tile, false, row, k * size);
            access.address = window + address;
            access.offset = access.address - origin_address;
            u8 bytes[PIECE], origins[PIECE];
            bool is_clean = read_asynchronously(warp, sweep, access, bytes, origins);
            f64(*rows)[ROW_BYTES] = factor->at + source.first_row + row, values[PIECE];
            decode_piece(source.type, bytes, source.is_transposed ? values : &rows[0][k]);
            for (u32 i = 0; source.is_transposed && i < MIN(each, source.rows - row); ++i)
                rows[i][k] = values[i];
            for (u32 i = 0; !is_clean && i < each; ++i) {
                u32 poisoned = source.first_row + row + (source.is_transposed ? i : 0);
                if (origins[i * size] && poisoned < MOST_ROWS)
                    factor->origins[poisoned] = origins[i * size];
            }
        }
    }
}

// Adds to 8 x 8 sums. Each vector has one k of eight rows of one factor, and `rows` are the
// other's.
INLINE void multiply_tile(Eight *sums, const f64 (*rows)[ROW_BYTES], const Eight *vectors,
                          u32 depth)
{
#pragma clang fp contract(fast)
    // Half of them at a time fit the host's registers.
    for (u32 half = 0; half < 8; half += 4) {
        Eight kept[4] = {sums[half], sums[half + 1], sums[half + 2], sums[half + 3]};
        for (u32 k = 0; k < depth; ++k) {
#pragma unroll
            for (u32 i = 0; i < 4; ++i) kept[i] += rows[half + i][k] * vectors[k];
        }
        for (u32 i = 0; i < 4; ++i) sums[half + i] = kept[i];
    }
}
