// What convolutions and pooling share. A work-item computes one number, so NUMBER_WIDTH
// neighbouring pixels, at the same place in TILE output rows or planes.
#pragma once
#include "number.h"

#define GEOMETRY                                                                          \
    int64 batch, int64 channels, int64 height, int64 width, int64 out_h, int64 out_w,     \
        int window_h, int window_w, int stride_h, int stride_w, int pad_h, int pad_w,     \
        int dilation_h, int dilation_w

// A work-group takes ITEMS turns through a list of `planes` x `rows` x `cols` pixels.
#define FOR_MY_PIXELS(planes, rows, cols)                                                      \
    int64 across = ceil_div(cols, NUMBER_WIDTH), down = (rows);                                \
    int64 last = smaller((GROUP + 1) * ITEMS * THREADS, (planes) * down * across);             \
    for (int64 item = GROUP * ITEMS * THREADS + THREAD; item < last; item += THREADS)          \
        for (int64 col = item % across * NUMBER_WIDTH, row = item / across % down,             \
                   plane = item / across / down, once = 1; once; once = 0)

// Pixels from `row`, `col` onwards, `stride` apart, with `rest` for those outside the image.
FUNCTION number load_pixels(const GLOBAL real *image, int64 height, int64 width, int64 row,
                            int64 col, int stride, real rest)
{
    if (row < 0 || row >= height) return NUMBER(rest);
    image += row * width;
    if (stride == 1 && col >= 0) return load_number(image + col, width - col, rest);
    Lanes lanes;
    UNROLLED for (int i = 0; i < NUMBER_WIDTH; ++i, col += stride)
        lanes.lane[i] = col >= 0 && col < width ? image[col] : rest;
    return lanes.whole;
}

// What the tap i, j of the window sees for the output pixels from `row`, `col`.
#define TAP(image, row, col, i, j, rest)                                                \
    load_pixels(image, height, width, (row) * stride_h - pad_h + (int64)(i) * dilation_h, \
                (col) * stride_w - pad_w + (int64)(j) * dilation_w, stride_w, rest)
