import cupy as cp
import numpy as np
from moving_mean import moving_mean


def test_moving_mean():
    x = np.random.default_rng(0).random(1000, np.float32)
    expected = np.convolve(x, np.ones(3) / 3, "same")
    cp.testing.assert_allclose(moving_mean(cp.asarray(x)), expected, rtol=1e-5)
