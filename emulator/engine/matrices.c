// Tensor cores: ldmatrix, mma, and wmma, whose fragments are laid out here as those of mma are.
#include "engine.h"

enum { SIDE = 32, DEPTH = 64 };
static const u8 ELEMENT_BITS[] = {[F16] = 16, [BF16] = 16, [TF32] = 32, [F32] = 32, [F64] = 64, [S32] = 32, [S8] = 8, [U8] = 8, [S4] = 4, [U4] = 4};

// Operand 0 is d, then a, b and c. The rows of b are taken along n, so that it is laid out as a is.
typedef struct { u32 rows, columns, bits, per_register, run, elements; enum Element type; } Fragment;

static Fragment fragment_of(const Row *row, u32 operand)
{
    bool is_factor = operand == 1 || operand == 2;
    u32 bits = ELEMENT_BITS[row->type[operand]], per_register = MAX(32 / bits, 1);
    return (Fragment){row->shape[operand == 2], row->shape[is_factor ? 2 : 1], bits, per_register,
                      is_factor ? per_register : 2, per_register * row->registers[operand], row->type[operand]};
}

// Four lanes share a row, each with a run of it. A lane's next run is 8 rows down, and then to the
// right. A fragment with room to spare starts again. This is where lane 0 has element i.
typedef struct { u32 row, column; } Cell;
INLINE Cell first_cell(Fragment of, u32 i)
{
    u32 tile = i / of.run, down = of.rows / 8;
    return (Cell){8 * (tile % down), (4 * of.run * (tile / down) + i % of.run) % of.columns};
}
INLINE Cell cell_of(Fragment of, Cell first, u32 lane) { return (Cell){first.row + lane / 4, first.column + lane % 4 * of.run}; }

INLINE f64 decode(enum Element type, u64 bits)
{
    switch (type) {
    case F16: return from_f16(bits);
    case BF16: return from_bf16(bits);
    case TF32: return from_tf32(bits);
    case F32: return as_f32(bits);
    case F64: return as_f64(bits);
    case S32: return (s32)bits;
    case S8: return (s8)bits;
    case U8: return (u8)bits;
    case S4: return (s8)(bits << 4) >> 4;
    default: return bits & 15;
    }
}

// A tensor core truncates as it accumulates, and so does this, so that a pass allows for that.
INLINE u64 encode(enum Element type, f64 value, bool saturates)
{
    if (type == F16) return to_f16(value, TO_EVEN, false);
    if (type == F64) return bits_f64(value);
    if (type == S32) return (u32)(s64)(saturates ? CLAMP(value, -0x1p31, 0x1p31 - 1) : value);
    f32 nearest = value;
    return bits_f32(nearest) - (__builtin_fabs(nearest) > __builtin_fabs(value) && __builtin_fabs(nearest) < INF);
}

typedef struct { f64 value[SIDE][DEPTH]; u8 origin[SIDE][SIDE]; } Matrix;

// For a factor, only column 0 of `origin` is used: it stands for the whole row.
static const Slot *unpack(Warp *warp, const Row *row, u32 operand, const Slot *slot, Matrix *matrix)
{
    Fragment of = fragment_of(row, operand);
    __builtin_memset(matrix->origin, CLEAN, of.rows * SIDE);
    for (u32 i = 0; i < MIN(of.elements, of.rows * of.columns / 32); ++i) {
        Slot holder = slot[i / of.per_register];
        Cell first = first_cell(of, i);
        u32 shift = i % of.per_register * of.bits;
        f64 values[32];
        EACH_LANE values[lane] = decode(of.type, get(warp, holder, lane) >> shift);
        EACH_LANE matrix->value[cell_of(of, first, lane).row][cell_of(of, first, lane).column] = values[lane];
        FOR_LANES(lane, poison_of(warp, holder)->lanes) {
            Cell cell = cell_of(of, first, lane);
            matrix->origin[cell.row][operand == 3 ? cell.column : 0] = origin_of(warp, row, holder, 1u << lane);
        }
    }
    return slot + row->registers[operand];
}

// d = a b + c. Slots: the mask, then the registers of d, a, b and c.
HANDLER(multiply_matrices)
{
    Matrix a, b, c;
    unpack(warp, row, 3, unpack(warp, row, 2, unpack(warp, row, 1, row->slot + 1 + row->registers[0], &a), &b), &c);
    for (u32 j = 0; j < row->shape[1]; j += 8) {
        f64 across[DEPTH][8];
        for (u32 k = 0; k < row->shape[2]; ++k) for (u32 n = 0; n < 8; ++n) across[k][n] = b.value[j + n][k];
        for (u32 i = 0; i < row->shape[0]; ++i) {
            typedef f64 Eight __attribute__((ext_vector_type(8), aligned(8), may_alias));
            Eight sum = *(Eight *)&c.value[i][j];
            for (u32 k = 0; k < row->shape[2]; ++k) sum += a.value[i][k] * *(Eight *)across[k];
            *(Eight *)&c.value[i][j] = sum;
        }
    }
    Fragment of = fragment_of(row, 0);
    for (u32 i = 0; i < of.elements; i += of.per_register) {
        Cell first = first_cell(of, i);
        EACH_LANE {
            Cell cell = cell_of(of, first, lane);
            u64 bits = encode(of.type, c.value[cell.row][cell.column], row->flags & SATURATES);
            if (of.per_register == 2) bits |= encode(of.type, c.value[cell.row][cell.column + 1], false) << 16;
            u32 origin = a.origin[cell.row][0] ?: b.origin[cell.column][0] ?: c.origin[cell.row][cell.column];
            set(warp, row->slot[1 + i / of.per_register], lane, bits, origin);
        }
    }
}

// Each group of 8 lanes names the rows of one 8 x 8 matrix. Slots: the mask, the address, the results.
HANDLER(load_matrices)
{
    u64 address[32];
    Lanes naming = low_bits(8 * row->count);
    find_addresses(warp, row, row->slot[1], row->space, row->offset, naming, address);
    count_traffic(warp, row, address, naming, 16);
    for (u32 matrix = 0; matrix < row->count; ++matrix) {
        u16 value[8][8];
        u8 origin[8][4];
        for (u32 line = 0; line < 8; ++line) {
            Place place = reach(warp, row, 8 * matrix + line, address[8 * matrix + line], 16, READS, row->space);
            read_bytes(warp, row, 8 * matrix + line, place, 16, (u8 *)value[line]);
            for (u32 pair = 0; pair < 4; ++pair) origin[line][pair] = taint_at(warp, row, 8 * matrix + line, place, 4 * pair, 4);
        }
        EACH_LANE {
            u32 group = lane / 4, first = lane % 4 * 2;
            if (row->flags & TRANSPOSED)
                set(warp, row->slot[2 + matrix], lane, value[first][group] | (u32)value[first + 1][group] << 16,
                    origin[first + 1][group / 2] ? origin[first][group / 2] : CLEAN);
            else
                set(warp, row->slot[2 + matrix], lane, value[group][first] | (u32)value[group][first + 1] << 16, origin[group][lane % 4]);
        }
    }
}

// Slots: the mask, the result, and an 8 x 8 matrix of 16-bit elements.
HANDLER(transpose_matrix)
{
    u32 value[32];
    EACH_LANE value[lane] = get(warp, row->slot[2], lane);
    EACH_LANE {
        u32 source = lane % 4 * 8 + lane / 8, shift = lane / 4 % 2 * 16;
        set(warp, row->slot[1], lane, (value[source] >> shift & 0xffff) | value[source + 4] >> shift << 16, CLEAN);
    }
}

// Which lane touches which element is unspecified, so these join the warp before and after.
// The variant is the operand. Slots: the mask, the address, the stride, then the registers.
HANDLER(move_fragment)
{
    Fragment of = fragment_of(row, row->variant);
    u32 size = of.bits / 8;
    u64 address[32], stride = (u32)get(warp, row->slot[2], 0) * (u64)size;
    find_addresses(warp, row, row->slot[1], row->space, row->offset, lanes, address);
    if ((address[0] | stride) % 16) {
        Finding found = {.kind = MISALIGNED, .line = row->line, .size = 16, .is_harmful = true, .action = row->variant ? READS : WRITES};
        found.address = address[0] + (address[0] % 16 ? 0 : stride);
        report(warp, 0, found);
    }
    sync_warp(warp, row, lanes);
    for (u32 held = 0; held < row->registers[row->variant]; ++held) {
        Slot slot = row->slot[3 + held];
        Cell first = first_cell(of, held * of.per_register);
        EACH_LANE {
            Cell cell = cell_of(of, first, lane);
            u64 bits = row->variant ? 0 : get(warp, slot, lane);
            u32 origin = CLEAN, poisoned = 0;
            for (u32 i = 0; i < of.per_register; ++i) {
                u64 at = row->flags & TRANSPOSED ? (cell.column + i) * stride + cell.row * size : cell.row * stride + (cell.column + i) * size;
                Place place = reach(warp, row, lane, address[lane] + at, size, row->variant ? READS : WRITES, row->space);
                if (row->variant) {
                    read_bytes(warp, row, lane, place, size, (u8 *)&bits + i * size);
                    poisoned += (origin = taint_at(warp, row, lane, place, 0, size)) != CLEAN;
                } else {
                    write_bytes(warp, row, lane, place, size, (u8 *)&bits + i * size);
                    mark(warp, row, lane, place, 0, size, origin_of(warp, row, slot, 1u << lane));
                }
            }
            if (row->variant) set(warp, slot, lane, bits, poisoned == of.per_register ? origin : CLEAN);
        }
    }
    sync_warp(warp, row, lanes);
}
