// tcgen05. Tensor memory is 128 lanes of 512 words, and lies here by columns in a shared variable.
#include "engine.h"

enum { TENSOR_LANES = 128, TENSOR_COLUMNS = 512, COLUMNS_EACH_BIT = 32 };

INLINE u64 cell_address(u32 rank, u32 lane, u32 column)
{
    u64 start = with_rank((u64)SHARED_WINDOW << WINDOW_BITS, rank) + TENSOR_MEMORY_ADDRESS;
    return start + 4 * (column * TENSOR_LANES + lane);
}

INLINE u32 column_bits(u32 first, u32 count)
{
    u32 start = first / COLUMNS_EACH_BIT,
        end = (first + count + COLUMNS_EACH_BIT - 1) / COLUMNS_EACH_BIT;
    return low_bits(MIN(end, 31)) & ~low_bits(MIN(start, 30));
}

static bool is_allocated(Warp *warp, const Instruction *instruction, u32 lane, const Block *owner,
                         u32 first, u32 count)
{
    if (!(column_bits(first, count) & ~owner->allocated_columns)) return true;
    refuse(warp, instruction, lane, BAD_TENSOR_MEMORY, NOT_ALLOCATED, 0, first);
    return false;
}

// ---- Allocation. Slots: the mask, where the result goes or what is freed, and the columns.
HANDLER(allocate_tensor_memory)
{
    Block *block = warp->block;
    u32 count = checked_value(warp, instruction, 2, 0), first = 0, origin = CLEAN;
    bool is_legal = count >= COLUMNS_EACH_BIT && count <= TENSOR_COLUMNS && !(count & (count - 1));
    while (is_legal && first < TENSOR_COLUMNS &&
           column_bits(first, count) & block->allocated_columns)
        first += count;
    enum Cause flaw = !is_legal ? BAD_COLUMNS : first == TENSOR_COLUMNS ? NO_ROOM : NO_CAUSE;
    if (block->has_relinquished) flaw = RELINQUISHED;
    if (flaw) refuse(warp, instruction, 0, BAD_TENSOR_MEMORY, flaw, 0, count);
    else block->allocated_columns |= column_bits(first, count);
    block->last_allocation = channel_record(warp, instruction, 0);
    on_warp_sync(warp, lanes);
    u64 address = address_in(warp, instruction, 1, 0, instruction->space);
    write_memory(warp, access_of(instruction, 1, WRITES, 4, 1), 0, address, (u8 *)&first, &origin);
    on_warp_sync(warp, lanes);
}

// It counts as a write, so all work on those columns must have ended.
HANDLER(free_tensor_memory)
{
    u32 first = (u16)checked_value(warp, instruction, 1, 0),
        count = checked_value(warp, instruction, 2, 0);
    if (!is_allocated(warp, instruction, 0, warp->block, first, count)) return;
    warp->block->allocated_columns &= ~column_bits(first, count);
    on_warp_sync(warp, lanes);
    Access access = access_of(instruction, 1, WRITES, 4 * TENSOR_LANES * count, 1);
    on_freeing(warp, at_address(warp, access, 0, cell_address(warp->block->rank, 0, first)));
}

HANDLER(relinquish_allocation)
{
    warp->block->has_relinquished = true;
}

// ---- Between registers and tensor memory
enum TensorShape { BY_32x32, BY_16x32_TWICE, BY_16x64, BY_16x128, BY_16x256 };

// Where a thread has its word `i`.
INLINE Cell cell_in(enum TensorShape shape, u32 thread, u32 i)
{
    switch (shape) {
    case BY_32x32: return (Cell){thread, i};
    case BY_16x32_TWICE: return (Cell){thread % 16, i};
    case BY_16x64: return (Cell){thread / 4 + thread % 2 * 8, thread / 2 % 2 + 2 * i};
    case BY_16x128: return (Cell){thread / 4 + i % 2 * 8, thread % 4 + i / 2 * 4};
    default: return (Cell){thread / 4 + i / 2 % 2 * 8, thread % 4 * 2 + i % 2 + i / 4 * 8};
    }
}

// Slots: the mask, the address, the offset of the second half, and `count` registers. A register
// with the halves of two columns has `shape[1]` set.
HANDLER(move_tensor_memory)
{
    u32 address = checked_value(warp, instruction, 1, 0) + instruction->offset;
    u32 first_row = address >> 16, first_column = (u16)address, parts = 1 + instruction->shape[1];
    // Kernels that are known to work add 128 in the second block of a pair.
    if (first_row >= TENSOR_LANES)
        refuse(warp, instruction, 0, FRAGILE_WORK, HIGH_LANES, 0, first_row);
    first_row %= TENSOR_LANES;
    u32 second_half = get(warp, instruction->slot[2], 0);
    bool is_load = !(instruction->flags & TO_TENSOR_MEMORY);
    Access access = access_of(instruction, ALL_LANES, is_load ? READS : WRITES, 4, 1);
    u32 last_row = first_row + (instruction->shape[0] == BY_32x32 ? 31 : 15);
    bool is_own = first_row / 32 == warp->index % 4 && last_row / 32 == first_row / 32;
    if (!is_own) refuse(warp, instruction, 0, BAD_TENSOR_MEMORY, OTHER_LANES, 0, first_row);
    on_warp_sync(warp, lanes);
    for (u32 i = 0; i < instruction->count; ++i) {
        Slot slot = instruction->slot[3 + i];
        EACH_LANE {
            Cell cell = cell_in(instruction->shape[0], lane, i);
            u32 column = first_column + cell.column * parts;
            if (instruction->shape[0] == BY_16x32_TWICE) column += lane / 16 * second_half;
            u32 whole = is_load ? 0 : get(warp, slot, lane);
            u32 origin = is_load ? CLEAN : origin_of(warp, instruction, slot, 1u << lane);
            bool is_there =
                is_own && is_allocated(warp, instruction, lane, warp->block, column, parts);
            for (u32 part = 0; is_there && part < parts; ++part) {
                u64 place = cell_address(warp->block->rank, first_row + cell.row, column + part);
                u32 word = parts == 1 ? whole : (u16)(whole >> 16 * part);
                if (is_load) read_memory(warp, access, lane, place, (u8 *)&word, &origin);
                else write_memory(warp, access, lane, place, (u8 *)&word, &origin);
                if (is_load) whole |= parts == 1 ? word : (u32)(u16)word << 16 * part;
            }
            if (is_load) set(warp, slot, lane, whole, origin);
        }
    }
    on_warp_sync(warp, lanes);
    warp->host->steps += instruction->count;
}

// ---- Products
// The slots of one. A is a descriptor, or an address in tensor memory if `registers[MATRIX_A]` is
// set.
enum { TENSOR_D, TENSOR_A, TENSOR_B, TENSOR_HOW, TENSOR_KEEPS_SUMS };

// What an instruction descriptor says. For a pair of blocks, each has half of the rows of a and of
// b.
typedef struct {
    enum Element a, b, d;
    u32 rows, columns, blocks;
    bool transposes_a, transposes_b, negates, saturates;
} Product;

// `type[MATRIX_A]` gives the instruction's kind. False for a type that the emulator lacks.
static bool decode_product(const Instruction *instruction, u32 how, Product *product)
{
    enum Element kind = instruction->type[MATRIX_A], types[2];
    for (u32 i = 0; i < 2; ++i) {
        u32 code = how >> (7 + 3 * i) & 7;
        if (code > 1 && !(kind == TF32 && code == 2)) return false;
        types[i] = kind == F16    ? (code ? BF16 : F16)
                   : kind == E4M3 ? (code ? E5M2 : E4M3)
                   : kind == S8   ? (code ? S8 : U8)
                                  : TF32;
    }
    u32 blocks = instruction->flags & IN_PAIRS ? 2 : 1, of_d = how >> 4 & 3;
    *product = (Product){
        .a = types[0],
        .b = types[1],
        .d = of_d == 0   ? F16
             : of_d == 1 ? F32
                         : S32,
        .rows = (how >> 24 & 31) * 16 / blocks,
        .columns = (how >> 17 & 63) * 8,
        .blocks = blocks,
        .transposes_a = how >> 15 & 1,
        .transposes_b = how >> 16 & 1,
        .negates = (how >> 13 ^ how >> 14) & 1,
        .saturates = how >> 3 & 1,
    };
    return !(how >> 2 & 1);
}

// Of element (row, column), from the address of d. 64 rows fill half of each warp's lanes, or in a
// pair of blocks the other lanes take the later half of the columns.
INLINE Cell place_of_sum(Product product, u32 row, u32 column)
{
    if (product.rows == TENSOR_LANES) return (Cell){row, column};
    if (product.blocks == 1) return (Cell){row / 16 * 32 + row % 16, column};
    u32 half = product.columns / 2;
    return (Cell){row + column / half * 64, column % half};
}

static bool tensor_source(u64 bits, enum Element type, bool is_transposed, u32 rank, u32 rows,
                          FactorSource *source)
{
    static const u8 WIDTHS[] = {0, 128, 64, 32};
    *source =
        (FactorSource){descriptor_of(bits, WIDTHS[bits >> 62]), type, is_transposed, rank, 0, rows};
    return !(bits >> 61 & 1) && !(bits >> 52 & 1);
}

INLINE Access tensor_access(Warp *warp, const Instruction *instruction, u32 lane,
                            enum Action action, u32 rank, u32 base, Cell cell)
{
    Access access = access_of(instruction, 1u << lane, action, 4, 8);
    access.alignment = 4;
    return at_address(warp, access, lane,
                      cell_address(rank, (base >> 16) + cell.row, (u16)base + cell.column));
}

static void read_tensor_factor(Warp *warp, const Instruction *instruction, u32 lane, Sweep *sweep,
                               Product product, u32 rank, u32 base, Factor *a)
{
    u32 size = ELEMENT_BITS[product.a] / 8, each = 4 / size;
    __builtin_memset(a->origins, CLEAN, product.rows);
    for (u32 row = 0; row < product.rows; row += 8) {
        for (u32 column = 0; column < ROW_BYTES / 4; ++column) {
            Cell cell = {place_of_sum(product, row, 0).row, column};
            u8 bytes[32], origins[32];
            Access access = tensor_access(warp, instruction, lane, READS, rank, base, cell);
            bool is_clean = read_asynchronously(warp, sweep, access, bytes, origins);
            for (u32 i = 0; i < 8 * each; ++i) {
                a->at[row + i / each][column * each + i % each] =
                    decode(product.a, element_at(bytes, i, size));
                if (!is_clean && origins[i * size]) a->origins[row + i / each] = origins[i * size];
            }
        }
    }
}

INLINE u32 encoded_sum(Product product, f64 sum)
{
    if (product.d == F32) return truncated(sum);
    return product.d == F16 ? to_f16(sum, TO_EVEN, false)
                            : wrapped_or_saturated(sum, product.saturates);
}

static void add_products(Warp *warp, const Instruction *instruction, u32 lane, Record work,
                         Product product, u32 rank)
{
    const Factors *factors = (const Factors *)warp->host->scratch;
    u32 base = get(warp, instruction->slot[TENSOR_D], lane),
        depth = 8 * ROW_BYTES / ELEMENT_BITS[product.a];
    bool keeps_sums = get(warp, instruction->slot[TENSOR_KEEPS_SUMS], lane);
    Sweep sweep = {work, warp, .warp_count = 1};
    for (u32 row = 0; row < product.rows; row += 8) {
        Eight vectors[ROW_BYTES];
        for (u32 k = 0; k < depth; ++k)
            for (u32 i = 0; i < 8; ++i)
                vectors[k][i] = (product.negates ? -1 : 1) * factors->a.at[row + i][k];
        for (u32 column = 0; column < product.columns; column += 8) {
            Eight sums[8] = {};
            multiply_tile(sums, factors->b.at + column, vectors, depth);
            for (u32 j = 0; j < 8; ++j) {
                Cell cell = place_of_sum(product, row, column + j);
                Access access = tensor_access(warp, instruction, lane, WRITES, rank, base, cell);
                u32 words[8] = {};
                u8 origins[32] = {};
                // The write conflicts with all that this read would.
                if (keeps_sums) peek_with_origins(warp, access, (u8 *)words, origins);
                bool has_poison = false;
                for (u32 i = 0; i < 8; ++i) {
                    words[i] = encoded_sum(product, sums[j][i] + decode(product.d, words[i]));
                    u32 origin =
                        either_origin(factors->a.origins[row + i], factors->b.origins[column + j]);
                    has_poison |= origins[4 * i] = either_origin(origins[4 * i], origin);
                }
                write_asynchronously(warp, &sweep, access, (u8 *)words,
                                     has_poison ? origins : nullptr);
            }
        }
    }
}

static void multiply_for(Warp *warp, const Instruction *instruction, u32 lane)
{
    u64 operands[TENSOR_KEEPS_SUMS + 1];
    for (u32 i = 0; i <= TENSOR_KEEPS_SUMS; ++i)
        operands[i] = checked_value(warp, instruction, i, lane);
    Product product;
    FactorSource a, b;
    bool is_a_in_tensor_memory = instruction->registers[MATRIX_A];
    bool is_known = decode_product(instruction, operands[TENSOR_HOW], &product) &&
                    tensor_source(operands[TENSOR_B], product.b, product.transposes_b, 0,
                                  product.columns / product.blocks, &b) &&
                    tensor_source(is_a_in_tensor_memory ? 0 : operands[TENSOR_A], product.a,
                                  product.transposes_a, 0, product.rows, &a);
    if (!is_known)
        return (void)refuse(warp, instruction, lane, BEYOND_THE_EMULATOR, RARE_PRODUCT, 0, 0);
    u32 first_rank = warp->block->rank & -product.blocks;
    bool is_shaped = (product.rows == 64 || product.rows == 128) && product.columns &&
                     product.columns <= MOST_ROWS && product.columns % (8 * product.blocks) == 0;
    if (!is_shaped || first_rank + product.blocks > warp->launch->cluster_size)
        return (void)refuse(warp, instruction, lane, BAD_PRODUCT, BAD_SHAPE, 0,
                            operands[TENSOR_HOW]);

    Factors *factors = (Factors *)warp->host->scratch;
    Sweep sweep = {channel_record(warp, instruction, FIRST_TENSOR_CHANNEL + warp->index), warp,
                   .warp_count = 1};
    for (b.rank = first_rank; b.rank < first_rank + product.blocks; ++b.rank, b.first_row += b.rows)
        read_factor(warp, instruction, lane, &sweep, b, &factors->b);
    u32 width = place_of_sum(product, 0, product.columns - 1).column + 1;
    for (a.rank = first_rank; a.rank < first_rank + product.blocks; ++a.rank) {
        const Block *owner = warp->block->leader->members[a.rank];
        if (!is_allocated(warp, instruction, lane, owner, (u16)operands[TENSOR_D], width)) return;
        if (is_a_in_tensor_memory)
            read_tensor_factor(warp, instruction, lane, &sweep, product, a.rank, operands[TENSOR_A],
                               &factors->a);
        else read_factor(warp, instruction, lane, &sweep, a, &factors->a);
        add_products(warp, instruction, lane, sweep.record, product, a.rank);
    }
    warp->host->steps += product.blocks * product.rows * product.columns / 32;
}

HANDLER(multiply_in_tensor_memory)
{
    FOR_LANES(lane, lanes) multiply_for(warp, instruction, lane);
}

// An arrival that comes after the warp's products so far. Slots: the mbarrier, and the ranks.
HANDLER(commit_tensor_products)
{
    FOR_LANES(lane, lanes) {
        Record work = channel_record(warp, instruction, FIRST_TENSOR_CHANNEL + warp->index);
        Clock clock =
            joined(warp->host->ordering, release_of(warp, 1u << lane), completion_of(warp, work));
        u64 own = address_in(warp, instruction, 0, lane, instruction->space);
        bool multicasts = instruction->flags & MULTICASTS;
        FOR_LANES(rank, multicasts ? (u16)checked_value(warp, instruction, 1, lane) : 1) {
            u64 address = multicasts ? with_rank(own, rank) : own;
            Mbarrier *barrier = barrier_at(warp, instruction, lane, address, work);
            if (!barrier) continue;
            // The products take long enough for each warp to have seen the phase before.
            arrive_at(warp, instruction, lane, address, barrier, 1, 1, clock);
            add_landing(warp, instruction, barrier, (Landing){work, .bytes = 1, .is_commit = true});
        }
    }
}
