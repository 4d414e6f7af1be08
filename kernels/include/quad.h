// Four neighbouring elements, which a GPU moves with one instruction.
#pragma once
#include "real.h"

typedef struct __attribute__((aligned(16))) { real lane[4]; } Quad;

// Whether every row of a matrix starts where a quad may be read.
FUNCTION bool quad_aligned(const GLOBAL storage *matrix, int64 stride)
{
    return (((uint64)matrix / sizeof(storage) | stride) & 3) == 0;
}

#if REAL_BYTES > 2
FUNCTION Quad load_quad(const GLOBAL storage *from) { return *(const GLOBAL Quad *)from; }
FUNCTION void store_quad(GLOBAL storage *to, Quad quad) { *(GLOBAL Quad *)to = quad; }
#else
FUNCTION Quad load_quad(const GLOBAL storage *from)
{
    Quad quad;
    UNROLLED for (int i = 0; i < 4; ++i) quad.lane[i] = load(from + i);
    return quad;
}
FUNCTION void store_quad(GLOBAL storage *to, Quad quad)
{
    UNROLLED for (int i = 0; i < 4; ++i) store(to + i, quad.lane[i]);
}
#endif

// The first `count` elements at any alignment, then zeros.
FUNCTION Quad load_part(const GLOBAL storage *from, int64 count)
{
    Quad quad;
    UNROLLED for (int i = 0; i < 4; ++i) quad.lane[i] = i < count ? load(from + i) : 0;
    return quad;
}

FUNCTION void store_part(GLOBAL storage *to, Quad quad, int64 count)
{
    UNROLLED for (int i = 0; i < 4; ++i)
        if (i < count) store(to + i, quad.lane[i]);
}
