// A window slides over each plane by itself. A work-item computes one number in each of TILE rows.
// The kernel defines WEIGHTS, NEUTRAL, ACCUMULATE(total, pixels, tap) and FINISH(total).
#pragma once
#include "window.h"

KERNEL(THREADS) slide(GEOMETRY, const GLOBAL real *RESTRICT x, WEIGHTS GLOBAL real *RESTRICT y)
{
    FOR_MY_PIXELS(batch * channels, ceil_div(out_h, TILE), out_w) {
        const GLOBAL real *image = x + plane * height * width;
        int64 tap = plane % channels * window_h * window_w;
        number totals[TILE];
        UNROLLED for (int t = 0; t < TILE; ++t) totals[t] = NUMBER(NEUTRAL);
        for (int i = 0; i < window_h; ++i)
            for (int j = 0; j < window_w; ++j, ++tap)
                UNROLLED for (int t = 0; t < TILE; ++t) {
                    number pixels = TAP(image, row * TILE + t, col, i, j, NEUTRAL);
                    totals[t] = ACCUMULATE(totals[t], pixels, tap);
                }
        UNROLLED for (int t = 0; t < TILE; ++t)
            if (row * TILE + t < out_h)
                store_number(y + (plane * out_h + row * TILE + t) * out_w + col, FINISH(totals[t]),
                             out_w - col);
    }
}
