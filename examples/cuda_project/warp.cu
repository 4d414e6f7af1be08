// Lane 0 gets the sum of the warp's values.
__device__ float warp_sum(float value)
{
    for (int distance = 16; distance; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
    return value;
}
