// The products of tensor cores, mma and wmma. They are summed in float64, and then rounded.
#include "engine.h"

// The most rows or columns of d, and the most elements that a lane has of one matrix.
enum { SIDE = 32, LANE_ELEMENTS = 32 };

typedef f64 Eight __attribute__((ext_vector_type(8)));
typedef f64 Four __attribute__((ext_vector_type(4)));

// One element of a fragment, in every lane. Each four lanes are in one row.
typedef union {
    f64 lanes[32];
    Four rows[8];
    Eight quarters[4];
} Spread;

typedef struct {
    Fragment fragment;
    // Its registers.
    const Slot *slots;
} Operand;

// ---- Values
INLINE f64 decode(enum Element type, u64 bits)
{
    switch (type) {
    case F16: return from_f16(bits);
    case BF16: return from_bf16(bits);
    case TF32: return from_tf32(bits);
    case F32: return as_f32(bits);
    case F64: return as_f64(bits);
    case S32: return (s32)bits;
    case E4M3: return from_e4m3((u8)bits);
    case E5M2: return from_e5m2((u8)bits);
    case S8: return (s8)bits;
    case U8: return (u8)bits;
    case S4: return (s8)(bits << 4) >> 4;
    default: return bits & 15;
    }
}

// A tensor core truncates as it accumulates, and so does this, so that a pass allows for that.
INLINE u32 truncated(f64 value)
{
    f32 nearest = value;
    bool was_rounded_up =
        __builtin_fabs(nearest) > __builtin_fabs(value) && __builtin_fabsf(nearest) < INF;
    return bits_f32(nearest) - was_rounded_up;
}

INLINE u32 rounded_pair(f64 first, f64 second)
{
    return to_f16(first, TO_EVEN, false) | to_f16(second, TO_EVEN, false) << 16;
}

INLINE u32 wrapped_or_saturated(f64 value, bool saturates)
{
    return (s64)(saturates ? CLAMP(value, -0x1p31, 0x1p31 - 1) : value);
}

// The usual types get a loop of their own, so that it can use vectors.
static void unpack(Warp *warp, Operand operand, Spread *elements)
{
    Fragment fragment = operand.fragment;
    enum Element type = fragment.type;
    for (u32 i = 0; i < fragment.rows * fragment.columns / 32; ++i) {
        Slot slot = operand.slots[i >> __builtin_ctz(fragment.per_register)];
        const u32 *words = slot_at(warp, slot);
        u32 shift = i * fragment.bits % 32;
        f64 *values = elements[i].lanes;
        if (slot & WIDE) EACH_LANE values[lane] = decode(type, get(warp, slot, lane) >> shift);
        else if (type == F32) EACH_LANE values[lane] = decode(F32, words[lane]);
        else if (type == F16) EACH_LANE values[lane] = decode(F16, words[lane] >> shift);
        else if (type == BF16) EACH_LANE values[lane] = decode(BF16, words[lane] >> shift);
        else if (type == TF32) EACH_LANE values[lane] = decode(TF32, words[lane]);
        else EACH_LANE values[lane] = decode(type, words[lane] >> shift);
    }
}

static void pack(Warp *warp, Operand d, const Spread *elements, bool saturates)
{
    enum Element type = d.fragment.type;
    const Slot *slot = d.slots;
    for (u32 i = 0; i < d.fragment.elements; i += d.fragment.per_register) {
        const f64 *sums = elements[i].lanes, *next = sums + 32;
        LINED_UP u32 words[32];
        if (type == F32) EACH_LANE words[lane] = truncated(sums[lane]);
        if (type == F16) EACH_LANE words[lane] = rounded_pair(sums[lane], next[lane]);
        if (type == S32) EACH_LANE words[lane] = wrapped_or_saturated(sums[lane], saturates);
        if (type == F64) put_lanes(warp, *slot++, ALL_LANES, (const u64 *)sums);
        else put_words(warp, *slot++, ALL_LANES, words);
    }
}

// Lane 4 n + t of an element of b is in column n. Quarter t then has the even columns of those
// lanes, and then the odd ones, which is how two elements of c hold a row.
INLINE void gather_columns(Spread *element)
{
    typedef f64 Whole __attribute__((ext_vector_type(32), aligned(64), may_alias));
#define QUARTER(t) t, t + 8, t + 16, t + 24, t + 4, t + 12, t + 20, t + 28
    Whole lanes = *(Whole *)element;
    *(Whole *)element =
        __builtin_shufflevector(lanes, lanes, QUARTER(0), QUARTER(1), QUARTER(2), QUARTER(3));
#undef QUARTER
}

// Adds to 8 x 8 sums, which two elements hold. `a` and `b` are the first elements of those rows
// and columns. A run of them is followed by the next `a_step` and `b_step` further on.
INLINE void accumulate_tile(Spread *sums, const Spread *a, u32 a_step, const Spread *b, u32 b_step,
                            u32 run, u32 runs)
{
#pragma clang fp contract(fast)
    Eight rows[8];
    for (u32 row = 0; row < 8; ++row)
        rows[row] =
            __builtin_shufflevector(sums[0].rows[row], sums[1].rows[row], 0, 1, 2, 3, 4, 5, 6, 7);
    for (; runs; --runs, a += a_step, b += b_step) {
        for (u32 i = 0; i < run; ++i) {
#pragma unroll
            for (u32 t = 0; t < 4; ++t) {
#pragma unroll
                for (u32 row = 0; row < 8; ++row)
                    rows[row] += a[i].lanes[4 * row + t] * b[i].quarters[t];
            }
        }
    }
    for (u32 row = 0; row < 8; ++row) {
        sums[0].rows[row] = rows[row].lo;
        sums[1].rows[row] = rows[row].hi;
    }
}

static void multiply_values(Warp *warp, const Operand *operands, bool saturates)
{
    Spread a[LANE_ELEMENTS], b[LANE_ELEMENTS], sums[LANE_ELEMENTS];
    unpack(warp, operands[MATRIX_A], a);
    unpack(warp, operands[MATRIX_B], b);
    unpack(warp, operands[MATRIX_C], sums);
    Fragment factor = operands[MATRIX_B].fragment;
    u32 down = operands[MATRIX_A].fragment.rows / 8, across = factor.rows / 8;
    u32 run = factor.run, runs = factor.columns / 4 >> __builtin_ctz(run);
    for (u32 i = 0; i < across * runs * run; ++i) gather_columns(&b[i]);
    for (u32 column = 0; column < across; ++column)
        for (u32 row = 0; row < down; ++row)
            accumulate_tile(sums + 2 * (column * down + row), a + row * run, down * run,
                            b + column * run, across * run, run, runs);
    pack(warp, operands[MATRIX_D], sums, saturates);
}

// ---- Poison
// For a factor, only column 0 is used: it stands for the whole row.
typedef struct {
    u8 at[SIDE][SIDE];
} Origins;

RARE void find_origins(Warp *warp, const Instruction *instruction, Operand operand,
                         bool is_factor, Origins *origins)
{
    Fragment fragment = operand.fragment;
    *origins = (Origins){};
    for (u32 i = 0; i < fragment.rows * fragment.columns / 32; ++i) {
        Slot slot = operand.slots[i / fragment.per_register];
        FOR_LANES(lane, poison_of(warp, slot)->lanes) {
            Cell cell = cell_of(fragment, first_cell(fragment, i), lane);
            u32 origin = origin_of(warp, instruction, slot, 1u << lane);
            origins->at[cell.row][is_factor ? 0 : cell.column] = origin;
        }
    }
}

RARE void poison_results(Warp *warp, Operand d, const Origins *origins)
{
    for (u32 i = 0; i < d.fragment.elements; i += d.fragment.per_register) {
        EACH_LANE {
            Cell cell = cell_of(d.fragment, first_cell(d.fragment, i), lane);
            u32 origin = either_origin(origins[MATRIX_A].at[cell.row][0],
                                       origins[MATRIX_B].at[cell.column][0]);
            origin = either_origin(origin, origins[MATRIX_C].at[cell.row][cell.column]);
            Slot slot = d.slots[i / d.fragment.per_register];
            if (origin != CLEAN) set_poison(warp, slot, 1u << lane, 1u << lane, origin);
        }
    }
}

// d = a b + c. Slots: the mask, then the registers of d, a, b and c.
HANDLER(multiply_matrices)
{
    Operand operands[4];
    const Slot *end = instruction->slot + 1;
    for (enum Matrix matrix = MATRIX_D; matrix <= MATRIX_C; ++matrix) {
        operands[matrix] = (Operand){fragment_of(instruction, matrix), end};
        end += instruction->registers[matrix];
    }
    Lanes poisoned = 0;
    for (const Slot *slot = operands[MATRIX_A].slots; slot < end; ++slot)
        poisoned |= poison_of(warp, *slot)->lanes;
    Origins origins[4];
    for (enum Matrix matrix = MATRIX_A; poisoned && matrix <= MATRIX_C; ++matrix)
        find_origins(warp, instruction, operands[matrix], matrix != MATRIX_C, &origins[matrix]);
    multiply_values(warp, operands, instruction->flags & SATURATES);
    if (poisoned) poison_results(warp, operands[MATRIX_D], origins);
}
