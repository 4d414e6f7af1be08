// A number's pixels lie a stride apart in an output row, so that the same taps reach them all.
#pragma once
#include "window.h"

// Whether a tap carries an input row or column to the output's `place`, and if so which.
// The input may lie outside the image.
FUNCTION bool is_reached(int64 place, int tap, int stride, int pad, int dilation, int64 *from)
{
    int64 shifted = place + pad - tap * (int64)dilation;
    *from = stride == 1 ? shifted : shifted / stride;
    return *from * stride == shifted;
}

FUNCTION void store_spaced(GLOBAL real *row, number value, int64 col, int stride, int64 width)
{
    if (stride == 1) {
        store_number(row + col, value, width - col);
        return;
    }
    Lanes lanes = {value};
    for (int i = 0; i < NUMBER_WIDTH && col < width; ++i, col += stride) row[col] = lanes.lane[i];
}

// Runs `body` for each tap `i`, `j` that reaches `out_row`, `out_col` from `in_row`, `in_col`.
#define FOR_REACHING_TAPS(body)                                                           \
    for (int i = 0; i < window_h; ++i) {                                                  \
        int64 in_row, in_col;                                                             \
        if (!is_reached(out_row, i, stride_h, pad_h, dilation_h, &in_row)) continue;      \
        if (in_row < 0 || in_row >= height) continue;                                     \
        for (int j = 0; j < window_w; ++j)                                                \
            if (is_reached(out_col, j, stride_w, pad_w, dilation_w, &in_col)) body        \
    }
