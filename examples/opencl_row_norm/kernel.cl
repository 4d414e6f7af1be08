// y[row] = the Euclidean length of x[row]. One work-group computes one row.
// BLOCK    work-items in a work-group, a power of two
// UNROLL   neighbouring elements that a work-item takes in one step
__kernel void row_norm(int rows, int cols, __global const float *x, __global float *y)
{
    __local float sums[BLOCK];
    int me = get_local_id(0);
    long row = get_group_id(0);

    float sum = 0;
    for (long first = me * UNROLL; first < cols; first += BLOCK * UNROLL)
        for (long col = first; col < first + UNROLL && col < cols; ++col)
            sum += x[row * cols + col] * x[row * cols + col];
    sums[me] = sum;

    for (int live = BLOCK / 2; live > 0; live /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < live) sums[me] += sums[me + live];
    }
    if (me == 0) y[row] = sqrt(sums[0]);
}
