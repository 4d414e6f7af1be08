"""No assertion here can fail for the fault that its test has."""

import numpy as np
from numba import cuda, float32


@cuda.jit(device=True)
def next_of(x, i):
    return x[i + 1]


@cuda.jit
def step(x, y):
    y[cuda.grid(1)] = next_of(x, cuda.grid(1))


def test_past_an_array():
    step[1, 8](np.ones(8), np.ones(8))


def test_a_device_array_that_nothing_wrote():
    step[1, 8](cuda.device_array(9), np.ones(8))


def test_past_an_axis():
    @cuda.jit
    def first_row(x, y):
        y[cuda.grid(1)] = x[0, cuda.grid(1)]

    first_row[1, 5](np.ones((4, 4)), np.ones(5))


def test_no_barrier():
    @cuda.jit
    def reverse(x):
        tile = cuda.shared.array(64, float32)
        tile[cuda.threadIdx.x] = 0
        cuda.syncthreads()
        tile[cuda.threadIdx.x] = 1
        x[cuda.threadIdx.x] = tile[63 - cuda.threadIdx.x]

    reverse[1, 64](np.ones(64))


def test_past_a_local_array():
    @cuda.jit
    def spill(x, n):
        own = cuda.local.array(4, float32)
        for i in range(n):
            own[i] = i
        x[0] = own[0]

    spill[1, 1](np.ones(1), 5)


def test_what_is_lacking():
    cuda.to_device(np.ones(8)).get_ipc_handle()


def test_past_a_row():
    @cuda.jit
    def first_row(x, y):
        y[cuda.grid(1)] = x[0][cuda.grid(1)]

    first_row[1, 5](np.ones((4, 4)), np.ones(5))


def test_another_type_than_the_signatures():
    cuda.jit("void(float32[:], float32[:])")(step.py_func)[1, 8](np.ones(9), np.ones(8))


def test_another_layout_than_the_signatures():
    cuda.jit("void(float64[::1], float64[:])")(step.py_func)[1, 4](
        cuda.to_device(np.ones(10))[::2], np.ones(4)
    )
