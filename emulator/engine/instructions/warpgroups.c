// wgmma. A warpgroup's four warps meet at each product, which gives them no order of memory.
#include "engine.h"

enum { WARPGROUP = 4, WARPGROUP_ROWS = 64 };

// The slots of a product. The registers of d follow, and then those of a, if it is in registers.
enum { DESCRIPTOR_A, DESCRIPTOR_B, KEEPS_SUMS, FIRST_SUM };

static void enter_warpgroup(Warp *warp, const Instruction *instruction, Lanes lanes)
{
    warp->at_barrier |= lanes;
    warp->at_product |= lanes;
    Warp *first = warp - warp->index % WARPGROUP;
    if (first->index + WARPGROUP > warp->block->warp_count) {
        refuse(warp, instruction, first_lane(lanes), BAD_PRODUCT, PARTIAL_WARPGROUP, 0, 0);
        return;
    }
    for (Warp *other = first; other < first + WARPGROUP; ++other) {
        bool is_here = other->at_product == ALL_LANES && are_together(other, ALL_LANES);
        if (!is_here || instruction_of(other, 0) != instruction) return;
    }
    for (Warp *other = first; other < first + WARPGROUP; ++other) on_warp_sync(other, ALL_LANES);
    instruction->run(first, instruction, ALL_LANES);
    for (Warp *other = first; other < first + WARPGROUP; ++other) {
        other->at_product = 0;
        pass_barrier(other);
    }
}

// ---- Fences
static u32 fingerprint_of(Warp *warp, Slot slot)
{
    u64 hash = 0;
    EACH_LANE hash = mixed(hash, warp->value[slot][lane]);
    return hash >> 32;
}

// Sums that a product has left need no fence. Any others have been written since, and do.
static void check_fenced(Warp *warp, const Instruction *instruction, bool keeps_sums)
{
    Slot first = instruction->slot[FIRST_SUM];
    bool needs_fence = warp->fence_need == NEEDS_FIRST_FENCE;
    if (warp->fence_need == HAS_WAITED_SINCE && keeps_sums) {
        needs_fence = true;
        for (u32 i = 0; i < GROUPS_KEPT; ++i)
            needs_fence &= warp->sums_left[i] != fingerprint_of(warp, first);
    }
    if (needs_fence) refuse(warp, instruction, 0, MISSING_FENCE, NO_WGMMA_FENCE, 0, 0);
}

// Slots, for this and the next two: the mask.
HANDLER(fence_products)
{
    warp->fence_need = IS_FENCED;
}

HANDLER(commit_products)
{
    commit_group(warp, &warp->product_groups);
}

// Its offset is how many of the latest groups may still be under way.
HANDLER(wait_for_products)
{
    u32 end = end_of_groups(&warp->product_groups, instruction->offset);
    if (!end) return;
    Record work = {.stamp = end,
                   .thread = FIRST_WARPGROUP_CHANNEL + warp->index / WARPGROUP,
                   .manner = IN_CHANNEL};
    acquire(warp, lanes, completion_of(warp, work));
    // Moves have carried the sums to other slots, which on a card are the same registers.
    u32 done = warp->product_groups.count - MIN((u32)instruction->offset, GROUPS_KEPT - 1);
    for (u32 slot = 0; slot < warp->launch->slots; ++slot)
        if (warp->poison[slot].origin - FIRST_PENDING < done) warp->poison[slot] = (Poison){};
    if (warp->fence_need == IS_FENCED) warp->fence_need = HAS_WAITED_SINCE;
}

// ---- The product
INLINE Fragment warps_fragment(enum Element type, u32 columns, bool is_factor)
{
    u32 bits = ELEMENT_BITS[type], per_register = 32 / bits;
    return (Fragment){
        16, columns, type, bits, per_register, columns / 2, is_factor ? per_register : 2};
}

static void take_factor_from_registers(Warp *warp, const Instruction *instruction, Factor *a)
{
    enum Element type = instruction->type[MATRIX_A];
    Fragment fragment = warps_fragment(type, 8 * ROW_BYTES / ELEMENT_BITS[type], true);
    Operand operand = {fragment, instruction->slot + FIRST_SUM + instruction->registers[MATRIX_D]};
    Spread elements[LANE_ELEMENTS];
    unpack(warp, operand, elements);
    u32 first_row = warp->index % WARPGROUP * 16;
    __builtin_memset(a->origins + first_row, CLEAN, 16);
    for (u32 i = 0; i < fragment.elements; ++i) {
        EACH_LANE {
            Cell cell = cell_of(fragment, first_cell(fragment, i), lane);
            a->at[first_row + cell.row][cell.column] = elements[i].lanes[lane];
            u32 origin =
                origin_of(warp, instruction, operand.slots[i / fragment.per_register], 1u << lane);
            if (origin) a->origins[first_row + cell.row] = origin;
        }
    }
}

// For a warp's 16 x 8 sums. What is not poison is under way until its group is waited for.
INLINE void mark_sums(Warp *warp, Operand d, const Poison *before, const u8 *of_rows,
                      const u8 *of_columns)
{
    bool has_poison =
        element_at(of_rows, 0, 8) | element_at(of_rows, 1, 8) | element_at(of_columns, 0, 8);
    for (u32 i = 0; i < d.fragment.elements; i += d.fragment.per_register) {
        Poison poison = before[i / d.fragment.per_register];
        for (u32 lane = 0; has_poison && lane < 32; ++lane) {
            Cell cell = cell_of(d.fragment, first_cell(d.fragment, i), lane);
            u32 origin = either_origin(of_rows[cell.row], of_columns[cell.column]);
            if (origin) poison = (Poison){poison.lanes | 1u << lane, origin};
        }
        if (!poison.lanes) poison = (Poison){ALL_LANES, FIRST_PENDING + warp->product_groups.count};
        *poison_of(warp, d.slots[i / d.fragment.per_register]) = poison;
    }
}

// For the 8 columns from `column`, whose elements are in `vectors`.
INLINE void multiply_columns(Warp *warp, const Instruction *instruction, const Factors *factors,
                             u32 column, const Eight *vectors, bool keeps_sums)
{
    Fragment fragment = warps_fragment(instruction->type[MATRIX_D], 8, false);
    u32 registers = fragment.elements / fragment.per_register,
        first_row = warp->index % WARPGROUP * 16;
    Operand d = {fragment, instruction->slot + FIRST_SUM + column / 8 * registers};
    Spread sums[4] = {};
    Poison before[4] = {};
    if (keeps_sums) unpack(warp, d, sums);
    for (u32 i = 0; keeps_sums && i < registers; ++i) {
        const Poison *poison = poison_of(warp, d.slots[i]);
        if (poison->lanes && poison->origin < FIRST_PENDING)
            before[i] =
                (Poison){poison->lanes, origin_of(warp, instruction, d.slots[i], ALL_LANES)};
    }
    for (u32 half = 0; half < 2; ++half) {
        Spread *even = &sums[2 * half], *odd = even + 1;
        Eight rows[8];
        for (u32 row = 0; row < 8; ++row)
            rows[row] =
                __builtin_shufflevector(even->rows[row], odd->rows[row], 0, 1, 2, 3, 4, 5, 6, 7);
        u32 depth = 8 * ROW_BYTES / ELEMENT_BITS[instruction->type[MATRIX_A]];
        multiply_tile(rows, factors->a.at + first_row + 8 * half, vectors, depth);
        for (u32 row = 0; row < 8; ++row)
            even->rows[row] = rows[row].lo, odd->rows[row] = rows[row].hi;
    }
    pack(warp, d, sums, instruction->flags & SATURATES);
    mark_sums(warp, d, before, factors->a.origins + first_row, factors->b.origins + column);
}

static FactorSource source_of(Warp *warp, const Instruction *instruction, enum Matrix matrix,
                              u32 rows)
{
    static const u8 WIDTHS[] = {0, 128, 64, 32};
    u64 bits =
        checked_value(warp, instruction, matrix == MATRIX_A ? DESCRIPTOR_A : DESCRIPTOR_B, 0);
    bool is_transposed = instruction->flags & (matrix == MATRIX_A ? TRANSPOSED : TRANSPOSES_B);
    Descriptor tile = descriptor_of(bits, WIDTHS[bits >> 62]);
    return (FactorSource){tile, instruction->type[matrix], is_transposed, warp->block->rank, 0,
                          rows};
}

// It is given the warpgroup's first warp. `shape[1]` is n / 8.
HANDLER(multiply_in_warpgroup)
{
    Factors *factors = (Factors *)warp->host->scratch;
    u32 columns = 8 * instruction->shape[1],
        channel = FIRST_WARPGROUP_CHANNEL + warp->index / WARPGROUP;
    Sweep sweep = {channel_record(warp, instruction, channel), warp, .warp_count = WARPGROUP};
    read_factor(warp, instruction, 0, &sweep, source_of(warp, instruction, MATRIX_B, columns),
                &factors->b);
    if (!instruction->registers[MATRIX_A])
        read_factor(warp, instruction, 0, &sweep,
                    source_of(warp, instruction, MATRIX_A, WARPGROUP_ROWS), &factors->a);
    bool keeps_sums = checked_value(warp, instruction, KEEPS_SUMS, 0);
    for (Warp *each = warp; each < warp + WARPGROUP; ++each) {
        check_fenced(each, instruction, keeps_sums);
        if (instruction->registers[MATRIX_A])
            take_factor_from_registers(each, instruction, &factors->a);
    }
    f64 sign = instruction->flags & NEGATES_PRODUCT ? -1 : 1;
    for (u32 column = 0; column < columns; column += 8) {
        // The even columns, and then the odd ones, as two of a lane's sums hold a row.
        Eight vectors[ROW_BYTES];
        for (u32 k = 0; k < 8 * ROW_BYTES / ELEMENT_BITS[instruction->type[MATRIX_B]]; ++k)
            for (u32 i = 0; i < 8; ++i)
                vectors[k][i] = sign * factors->b.at[column + i % 4 * 2 + i / 4][k];
        for (Warp *each = warp; each < warp + WARPGROUP; ++each)
            multiply_columns(each, instruction, factors, column, vectors, keeps_sums);
    }
    for (Warp *each = warp; each < warp + WARPGROUP; ++each)
        each->sums_left[each->products++ % GROUPS_KEPT] =
            fingerprint_of(each, instruction->slot[FIRST_SUM]);
    warp->host->steps += 2 * columns;
    check_room(warp, instruction);
}
