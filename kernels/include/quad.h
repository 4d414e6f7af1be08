// A quadword: the QUAD neighbouring reals, 16 bytes, that a GPU moves with one instruction.
#pragma once
#include "real.h"

#define QUAD (REAL_BYTES == 8 ? 2 : 4)

typedef struct __attribute__((aligned(16))) { real lane[QUAD]; } Quad;
#if REAL_BYTES == 2
// Moved as one word, as a compiler may split a struct of halves.
typedef uint64 QuadBits;
#else
typedef Quad QuadBits;
#endif
typedef union { QuadBits bits; storage lane[QUAD]; } StoredQuad;

#define EACH_OF_QUAD(i) UNROLLED for (int i = 0; i < QUAD; ++i)

// Whether every row of a matrix starts at a multiple of `count` elements, a power of two.
FUNCTION bool rows_aligned(const GLOBAL storage *matrix, int64 stride, int count)
{
    return (((uint64)matrix / sizeof(storage) | stride) & (count - 1)) == 0;
}

FUNCTION Quad load_quad(const GLOBAL storage *from)
{
    StoredQuad stored = {*(const GLOBAL QuadBits *)from};
    Quad quad;
    EACH_OF_QUAD(i) quad.lane[i] = widened(stored.lane[i]);
    return quad;
}

FUNCTION void store_quad(GLOBAL storage *to, Quad quad)
{
    StoredQuad stored;
    EACH_OF_QUAD(i) stored.lane[i] = narrowed(quad.lane[i]);
    *(GLOBAL QuadBits *)to = stored.bits;
}

// The first `count` elements at any alignment, then zeros.
FUNCTION Quad load_part(const GLOBAL storage *from, int64 count)
{
    if (count >= QUAD && rows_aligned(from, 0, QUAD)) return load_quad(from);
    Quad quad;
    EACH_OF_QUAD(i) quad.lane[i] = i < count ? load(from + i) : 0;
    return quad;
}

FUNCTION void store_part(GLOBAL storage *to, Quad quad, int64 count)
{
    if (count >= QUAD && rows_aligned(to, 0, QUAD)) store_quad(to, quad);
    else EACH_OF_QUAD(i) if (i < count) store(to + i, quad.lane[i]);
}
