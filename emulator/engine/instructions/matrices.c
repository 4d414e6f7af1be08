// Moves matrices for the tensor cores: ldmatrix, stmatrix, movmatrix, and wmma's loads and stores.
#include "engine.h"

// Of each row, and what the programming guide asks of the first.
enum { WMMA_ROW_ALIGNMENT = 16, WMMA_ALIGNMENT = 32 };

// ---- ldmatrix, stmatrix and movmatrix, on 8 x 8 matrices of 16-bit elements
INLINE void transpose(u16 matrix[8][8])
{
    typedef u16 Whole __attribute__((ext_vector_type(64), aligned(2), may_alias));
#define COLUMN(i) i, i + 8, i + 16, i + 24, i + 32, i + 40, i + 48, i + 56
    Whole rows = *(Whole *)matrix;
    *(Whole *)matrix =
        __builtin_shufflevector(rows, rows, COLUMN(0), COLUMN(1), COLUMN(2), COLUMN(3), COLUMN(4),
                                COLUMN(5), COLUMN(6), COLUMN(7));
#undef COLUMN
}

INLINE bool load_matrices_together(Warp *warp, Access access, const u64 *addresses)
{
    const Instruction *instruction = access.instruction;
    LINED_UP u16 values[4][8][8];
    if (!read_together(warp, access, addresses, (u8 *)values)) return false;
    for (u32 matrix = 0; matrix < instruction->count; ++matrix) {
        if (instruction->flags & TRANSPOSED) transpose(values[matrix]);
        put_words(warp, instruction->slot[2 + matrix], ALL_LANES, (const u32 *)values[matrix]);
    }
    return true;
}

// Each group of 8 lanes names the rows of one matrix. Slots: the mask, the address, the results.
HANDLER(load_matrices)
{
    Access access = access_of(instruction, low_bits(8 * instruction->count), READS, 4, 4);
    LINED_UP u64 addresses[32];
    start_request(warp, access, instruction->slot[1], addresses);
    if (load_matrices_together(warp, access, addresses)) return;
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

// Slots: the mask, the address, and the matrices.
HANDLER(store_matrices)
{
    Access access = access_of(instruction, low_bits(8 * instruction->count), WRITES, 4, 4);
    LINED_UP u64 addresses[32];
    start_request(warp, access, instruction->slot[1], addresses);
    for (u32 matrix = 0; matrix < instruction->count; ++matrix) {
        Slot slot = instruction->slot[2 + matrix];
        LINED_UP u16 values[8][8];
        EACH_LANE set_element_at((u8 *)values, lane, 4, get(warp, slot, lane));
        bool is_transposed = instruction->flags & TRANSPOSED;
        if (is_transposed) transpose(values);
        for (u32 row = 0, lane = 8 * matrix; row < 8; ++row, ++lane) {
            u32 origins[4];
            for (u32 pair = 0; pair < 4; ++pair) {
                u32 holder = is_transposed ? 8 * pair + row / 2 : 4 * row + pair;
                origins[pair] = origin_of(warp, instruction, slot, 1u << holder);
            }
            write_memory(warp, access, lane, addresses[lane], (u8 *)values[row], origins);
        }
    }
    // The lane that names a row does not hold it, so this joins the warp.
    on_warp_sync(warp, lanes);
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

// One element of each lane's register at a time. False if that did not read them all.
INLINE bool load_register_together(Warp *warp, Access access, Slot slot, const u64 *firsts,
                                   u64 step, u32 count)
{
    u64 bits[32] = {}, addresses[32];
    for (u32 i = 0; i < count; ++i) {
        LINED_UP u8 bytes[32 * sizeof(u64)];
        EACH_LANE addresses[lane] = firsts[lane] + i * step;
        if (!read_together(warp, access, addresses, bytes)) return false;
        EACH_LANE bits[lane] |= element_at(bytes, lane, access.size) << 8 * access.size * i;
    }
    put_lanes(warp, slot, ALL_LANES, bits);
    return true;
}

// For a register of one element. Returns the lanes that are left.
INLINE Lanes store_register_together(Warp *warp, Access access, Slot slot, const u64 *addresses)
{
    if (access.size != 4 || slot & WIDE || poison_of(warp, slot)->lanes) return ALL_LANES;
    return write_together(warp, access, addresses, slot_at(warp, slot), CLEAN);
}

// Which lane touches which element is unspecified, so this joins the warp before and after.
// Slots: the mask, the address, the stride, then the registers.
INLINE void move_fragment(Warp *warp, const Instruction *instruction, Lanes lanes,
                          enum Action action, u32 size)
{
    Fragment fragment = fragment_of(instruction, instruction->matrix);
    Access access = access_of(instruction, lanes, action, size, 1);
    access.is_unspecified = true;
    LINED_UP u64 addresses[32], stride = (u32)get(warp, instruction->slot[2], 0) * (u64)access.size;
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
        u64 firsts[32];
        EACH_LANE {
            Cell cell = cell_of(fragment, first, lane);
            firsts[lane] = addresses[lane] + cell.row * down + cell.column * across;
        }
        u32 count = fragment.per_register;
        if (action == WRITES) {
            FOR_LANES(lane, store_register_together(warp, access, slot, firsts))
                store_register(warp, access, lane, slot, firsts[lane], across, count);
        } else if (!load_register_together(warp, access, slot, firsts, across, count)) {
            EACH_LANE load_register(warp, access, lane, slot, firsts[lane], across, count);
        }
    }
    on_warp_sync(warp, lanes);
}

HANDLER(load_fragment)
{
    if (instruction->size == 2) move_fragment(warp, instruction, lanes, READS, 2);
    else move_fragment(warp, instruction, lanes, READS, instruction->size);
}
HANDLER(store_fragment)
{
    move_fragment(warp, instruction, lanes, WRITES, instruction->size);
}
