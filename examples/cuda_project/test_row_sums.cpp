// Usage: test_row_sums ROWS COLUMNS
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

cudaError_t row_sums(int rows, int columns, const float *matrix, float *sums);

int main(int, char **words)
{
    const int rows = atoi(words[1]), columns = atoi(words[2]);
    float *matrix, *sums;
    cudaMallocHost(&matrix, sizeof(float) * rows * columns);
    cudaMallocHost(&sums, sizeof(float) * rows);
    for (int i = 0; i < rows * columns; ++i) matrix[i] = i / columns + 1;

    const cudaError_t error = row_sums(rows, columns, matrix, sums);
    int wrong = 0;
    for (int row = 0; row < rows; ++row) wrong += sums[row] != (row + 1) * columns;
    printf("%s, and %d of %d sums are wrong\n", cudaGetErrorString(error), wrong, rows);
    cudaFreeHost(matrix);
    cudaFreeHost(sums);
    return error || wrong;
}
