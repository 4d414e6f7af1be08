// Tensor cores: ldmatrix, mma, and wmma, whose fragments are laid out here as those of mma are.
#include "engine.h"

// The most rows or columns of d, and the largest k.
enum { SIDE = 32, DEPTH = 64 };

// Of each row, and what the programming guide asks of the first.
enum { WMMA_ROW_ALIGNMENT = 16, WMMA_ALIGNMENT = 32 };

static const u8 ELEMENT_BITS[] = {
    [F16] = 16, [BF16] = 16, [TF32] = 32, [F32] = 32, [F64] = 64,
    [S32] = 32, [S8] = 8,    [U8] = 8,    [S4] = 4,   [U4] = 4,
};

// ---- Fragments: the part of a matrix that one lane holds
typedef struct {
    // Of the whole matrix. The rows of b are taken along n, so that it is laid out as a is.
    u32 rows, columns;
    enum Element type;
    u32 bits, per_register, elements;
    // The elements that lie side by side in a row.
    u32 run;
} Fragment;

typedef struct {
    u32 row, column;
} Cell;

static Fragment fragment_of(const Instruction *instruction, enum Matrix matrix)
{
    u32 m = instruction->shape[0], n = instruction->shape[1], k = instruction->shape[2];
    u32 bits = ELEMENT_BITS[instruction->type[matrix]], per_register = MAX(32 / bits, 1);
    bool is_factor = matrix == MATRIX_A || matrix == MATRIX_B;
    return (Fragment){
        .rows = matrix == MATRIX_B ? n : m,
        .columns = is_factor ? k : n,
        .type = instruction->type[matrix],
        .bits = bits,
        .per_register = per_register,
        .elements = per_register * instruction->registers[matrix],
        .run = is_factor ? per_register : 2,
    };
}

// Four lanes share a row, each with a run of it. A lane's next run is 8 rows down, and then to the
// right. A fragment with room to spare starts again. This is where lane 0 has element i.
INLINE Cell first_cell(Fragment fragment, u32 i)
{
    u32 tile = i / fragment.run, tiles_down = fragment.rows / 8;
    u32 column = 4 * fragment.run * (tile / tiles_down) + i % fragment.run;
    return (Cell){8 * (tile % tiles_down), column % fragment.columns};
}

INLINE Cell cell_of(Fragment fragment, Cell first, u32 lane)
{
    return (Cell){first.row + lane / 4, first.column + lane % 4 * fragment.run};
}

// ---- mma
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
    bool was_rounded_up =
        __builtin_fabs(nearest) > __builtin_fabs(value) && __builtin_fabs(nearest) < INF;
    return bits_f32(nearest) - was_rounded_up;
}

typedef struct {
    f64 values[SIDE][DEPTH];
    // For a factor, only column 0 is used: it stands for the whole row.
    u8 origins[SIDE][SIDE];
} Unpacked;

// `slots` are the registers of that matrix.
static void unpack(Warp *warp, const Instruction *instruction, enum Matrix matrix,
                   const Slot *slots, Unpacked *whole)
{
    Fragment fragment = fragment_of(instruction, matrix);
    __builtin_memset(whole->origins, CLEAN, fragment.rows * SIDE);
    for (u32 i = 0; i < MIN(fragment.elements, fragment.rows * fragment.columns / 32); ++i) {
        Slot slot = slots[i / fragment.per_register];
        Cell first = first_cell(fragment, i);
        u32 shift = i % fragment.per_register * fragment.bits;
        f64 values[32];
        EACH_LANE values[lane] = decode(fragment.type, get(warp, slot, lane) >> shift);
        EACH_LANE {
            Cell cell = cell_of(fragment, first, lane);
            whole->values[cell.row][cell.column] = values[lane];
        }
        FOR_LANES(lane, poison_of(warp, slot)->lanes) {
            Cell cell = cell_of(fragment, first, lane);
            u32 origin = origin_of(warp, instruction, slot, 1u << lane);
            whole->origins[cell.row][matrix == MATRIX_C ? cell.column : 0] = origin;
        }
    }
}

// c += a b, eight columns at a time.
INLINE void accumulate(const u8 *shape, const Unpacked *a, const Unpacked *b, Unpacked *c)
{
    typedef f64 Eight __attribute__((ext_vector_type(8), aligned(8), may_alias));
    u32 rows = shape[0], columns = shape[1], depth = shape[2];
    for (u32 column = 0; column < columns; column += 8) {
        f64 across[DEPTH][8];
        for (u32 k = 0; k < depth; ++k)
            for (u32 n = 0; n < 8; ++n) across[k][n] = b->values[column + n][k];
        for (u32 row = 0; row < rows; ++row) {
            Eight sum = *(Eight *)&c->values[row][column];
            for (u32 k = 0; k < depth; ++k) sum += a->values[row][k] * *(Eight *)across[k];
            *(Eight *)&c->values[row][column] = sum;
        }
    }
}

// d = a b + c. Slots: the mask, then the registers of d, a, b and c.
HANDLER(multiply_matrices)
{
    const u8 *registers = instruction->registers;
    const Slot *d_slots = instruction->slot + 1, *a_slots = d_slots + registers[MATRIX_D];
    const Slot *b_slots = a_slots + registers[MATRIX_A], *c_slots = b_slots + registers[MATRIX_B];
    Unpacked a, b, c;
    unpack(warp, instruction, MATRIX_A, a_slots, &a);
    unpack(warp, instruction, MATRIX_B, b_slots, &b);
    unpack(warp, instruction, MATRIX_C, c_slots, &c);
    accumulate(instruction->shape, &a, &b, &c);
    Fragment d = fragment_of(instruction, MATRIX_D);
    for (u32 i = 0; i < d.elements; i += d.per_register) {
        Cell first = first_cell(d, i);
        EACH_LANE {
            Cell cell = cell_of(d, first, lane);
            const f64 *sum = &c.values[cell.row][cell.column];
            u64 bits = encode(d.type, sum[0], instruction->flags & SATURATES);
            if (d.per_register == 2) bits |= encode(d.type, sum[1], false) << 16;
            u32 origin = a.origins[cell.row][0];
            if (origin == CLEAN) origin = b.origins[cell.column][0];
            if (origin == CLEAN) origin = c.origins[cell.row][cell.column];
            set(warp, d_slots[i / d.per_register], lane, bits, origin);
        }
    }
}

// ---- ldmatrix and movmatrix, on 8 x 8 matrices of 16-bit elements
// Each group of 8 lanes names the rows of one matrix. Slots: the mask, the address, the results.
HANDLER(load_matrices)
{
    Access access = access_of(instruction, low_bits(8 * instruction->count), READS, 4, 4);
    u64 addresses[32];
    start_request(warp, access, instruction->slot[1], addresses);
    for (u32 matrix = 0; matrix < instruction->count; ++matrix) {
        u16 values[8][8];
        // One for each pair of elements.
        u32 origins[8][4];
        for (u32 row = 0, lane = 8 * matrix; row < 8; ++row, ++lane)
            read_memory(warp, access, lane, addresses[lane], (u8 *)values[row], origins[row]);
        Slot result = instruction->slot[2 + matrix];
        EACH_LANE {
            u32 row = lane / 4, column = lane % 4 * 2;
            if (instruction->flags & TRANSPOSED) {
                bool are_both_poison = origins[column + 1][row / 2] != CLEAN;
                u32 origin = are_both_poison ? origins[column][row / 2] : CLEAN;
                set(warp, result, lane, values[column][row] | (u32)values[column + 1][row] << 16,
                    origin);
            } else {
                u32 origin = origins[row][column / 2];
                set(warp, result, lane, values[row][column] | (u32)values[row][column + 1] << 16,
                    origin);
            }
        }
    }
}

// Slots: the mask, the result, and the matrix.
HANDLER(transpose_matrix)
{
    u32 pairs[32];
    EACH_LANE pairs[lane] = get(warp, instruction->slot[2], lane);
    EACH_LANE {
        u32 source = lane % 4 * 8 + lane / 8, shift = lane / 4 % 2 * 16;
        u32 pair = (pairs[source] >> shift & 0xffff) | pairs[source + 4] >> shift << 16;
        set(warp, instruction->slot[1], lane, pair, CLEAN);
    }
}

// ---- wmma's loads and stores
// A register's elements are at `address`, `step` bytes apart.
INLINE void load_register(Warp *warp, Access access, u32 lane, Slot slot, u64 address, u64 step,
                          u32 count)
{
    u64 bits = 0;
    u32 origin = CLEAN, poisoned = 0;
    for (u32 i = 0; i < count; ++i) {
        read_memory(warp, access, lane, address + i * step, (u8 *)&bits + i * access.size, &origin);
        poisoned += origin != CLEAN;
    }
    set(warp, slot, lane, bits, poisoned == count ? origin : CLEAN);
}

INLINE void store_register(Warp *warp, Access access, u32 lane, Slot slot, u64 address, u64 step,
                           u32 count)
{
    u64 bits = get(warp, slot, lane);
    u32 origin = origin_of(warp, access.instruction, slot, 1u << lane);
    for (u32 i = 0; i < count; ++i)
        write_memory(warp, access, lane, address + i * step, (u8 *)&bits + i * access.size,
                     &origin);
}

// Which lane touches which element is unspecified, so this joins the warp before and after.
// Slots: the mask, the address, the stride, then the registers.
INLINE void move_fragment(Warp *warp, const Instruction *instruction, Lanes lanes,
                          enum Action action)
{
    Fragment fragment = fragment_of(instruction, instruction->matrix);
    Access access = access_of(instruction, lanes, action, fragment.bits / 8, 1);
    access.is_unspecified = true;
    u64 addresses[32], stride = (u32)get(warp, instruction->slot[2], 0) * (u64)access.size;
    start_request(warp, access, instruction->slot[1], addresses);
    on_alignment_needed(warp, access, addresses[0], WMMA_ROW_ALIGNMENT, WMMA_ALIGNMENT);
    on_alignment_needed(warp, access, addresses[0] + stride, WMMA_ROW_ALIGNMENT,
                        WMMA_ROW_ALIGNMENT);
    bool is_transposed = instruction->flags & TRANSPOSED;
    u64 down = is_transposed ? access.size : stride, across = is_transposed ? stride : access.size;
    on_warp_sync(warp, lanes);
    for (u32 i = 0; i < instruction->registers[instruction->matrix]; ++i) {
        Slot slot = instruction->slot[3 + i];
        Cell first = first_cell(fragment, i * fragment.per_register);
        EACH_LANE {
            Cell cell = cell_of(fragment, first, lane);
            u64 address = addresses[lane] + cell.row * down + cell.column * across;
            if (action == READS)
                load_register(warp, access, lane, slot, address, across, fragment.per_register);
            else store_register(warp, access, lane, slot, address, across, fragment.per_register);
        }
    }
    on_warp_sync(warp, lanes);
}

HANDLER(load_fragment)
{
    move_fragment(warp, instruction, lanes, READS);
}
HANDLER(store_fragment)
{
    move_fragment(warp, instruction, lanes, WRITES);
}
