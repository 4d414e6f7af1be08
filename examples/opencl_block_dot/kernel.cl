// Multiplies a matrix of 4-bit weights by a vector. One work-group computes one row.
// BLOCK: work-items in a work-group, a power of two.

typedef struct {
    ushort scale;      // the bits of a float16
    uchar pairs[8];    // two weights each, the low four bits first, both offset by 8
} Weights;

__kernel void block_dot(int blocks, __global const Weights *w, __global const float *x,
                        __local float *sums, __global float *y)
{
    int item = get_local_id(0);
    __global const Weights *row = w + get_group_id(0) * blocks;
    float sum = 0.0f;
    for (int b = item; b < blocks; b += BLOCK) {
        float unscaled = 0.0f;
        for (int j = 0; j < 16; j++)
            unscaled += ((row[b].pairs[j / 2] >> j % 2 * 4 & 15) - 8) * x[16L * b + j];
        sum += vload_half(0, (__global const half *)&row[b].scale) * unscaled;
    }
    sums[item] = sum;
    for (int gap = BLOCK / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < gap) sums[item] += sums[item + gap];
    }
    if (item == 0) y[get_group_id(0)] = sums[0];
}
