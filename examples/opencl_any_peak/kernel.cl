// Finds, for each row, the column of a largest value. One work-group takes one row.
// Which of several equal values it finds depends on BLOCK, the work-items in a work-group.

__kernel void any_peak(int cols, __global const float *x, __global int *peak)
{
    __local int best[BLOCK];
    int item = get_local_id(0), own = 0;
    __global const float *row = x + get_group_id(0) * cols;
    for (int c = item; c < cols; c += BLOCK)
        if (row[c] >= row[own]) own = c;
    best[item] = own;
    for (int gap = BLOCK / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < gap && row[best[item + gap]] > row[best[item]]) best[item] = best[item + gap];
    }
    if (item == 0) peak[get_group_id(0)] = best[0];
}
