// For the variants that read one large operand once, and pack none of it. A work-group takes a
// piece: `height` x `width` of one matrix of C, over one slice of the depth.
#pragma once
#include "slices.h"

#define THIN_KERNEL(threads)                                                                   \
    KERNEL(threads) multiply_thin(int64 batch, int64 m, int64 n, int64 k, real alpha, real beta, \
                                  const GLOBAL storage *RESTRICT a,                            \
                                  const GLOBAL storage *RESTRICT b, GLOBAL storage *c,         \
                                  int64 height, int64 width, int64 slice, GLOBAL real *products)

// Moves `a` and `b` to the piece's first elements, and gives its `rows`, `cols` and `depth`.
#define TAKE_MY_PIECE                                                                          \
    int64 down = ceil_div(m, height), across = ceil_div(n, width), part = GROUP / (down * across); \
    int64 top = GROUP % down * height, left = GROUP / down % across * width;                   \
    int64 matrix = part % batch, front = part / batch * slice;                                 \
    int64 depth = smaller(slice, k - front);                                                   \
    int rows = smaller(height, m - top), cols = smaller(width, n - left);                      \
    a += (matrix * m + top) * k + front;                                                       \
    b += (matrix * k + front) * n + left;

#define DELIVER(row, col, sum)                                                                 \
    deliver(sum, (matrix * m + top + (row)) * n + left + (col), batch * m * n, part / batch,   \
            slice >= k, alpha, beta, products, c)
