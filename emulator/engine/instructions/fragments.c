// The part of a matrix that one lane holds. wmma's fragments are laid out here as those of mma are.
#include "engine.h"

static const u8 ELEMENT_BITS[] = {
    [F16] = 16, [BF16] = 16, [TF32] = 32, [F32] = 32, [F64] = 64, [S32] = 32,
    [S8] = 8,   [U8] = 8,    [S4] = 4,    [U4] = 4,   [E4M3] = 8, [E5M2] = 8,
};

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
    u32 bits = ELEMENT_BITS[instruction->type[matrix]],
        per_register = MAX(32 >> __builtin_ctz(bits), 1);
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
