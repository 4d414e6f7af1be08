"""A five-point stencil in Numba, and its test."""

import numpy as np
import scipy.ndimage
from numba import cuda

BLOCK = (16, 16)


@cuda.jit(device=True)
def or_zero(image, row, column):
    is_inside = 0 <= row < image.shape[0] and 0 <= column < image.shape[1]
    return image[row, column] if is_inside else 0.0


@cuda.jit
def smooth(image, result):
    column, row = cuda.grid(2)
    if row < image.shape[0] and column < image.shape[1]:
        across = or_zero(image, row, column - 1) + or_zero(image, row, column + 1)
        down = or_zero(image, row - 1, column) + or_zero(image, row + 1, column)
        result[row, column] = (image[row, column] + across + down) / 5


def test_smooth():
    image = np.random.default_rng(0).random((45, 70), np.float32)
    result = cuda.device_array_like(image)
    smooth[(5, 3), BLOCK](cuda.to_device(image), result)
    weights = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]]) / 5
    expected = scipy.ndimage.convolve(image, weights, mode="constant")
    np.testing.assert_allclose(result.copy_to_host(), expected, rtol=1e-5)
