import cmath
import math

import cupy as cp
import numpy as np
import pytest
from numba import cuda, float32, int32
from numba.cuda import libdevice
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32

TABLE = np.array([3, 5, 7], np.int32)


@cuda.jit(device=True)
def warp_sum(value):
    for distance in (16, 8, 4, 2, 1):
        value += cuda.shfl_down_sync(0xFFFFFFFF, value, distance)
    return value


def test_shared_local_and_constant_arrays():
    @cuda.jit
    def reverse(x):
        tile, extra = cuda.shared.array((2, 32), float32), cuda.shared.array(0, int32)
        own, t = cuda.local.array(3, int32), cuda.threadIdx.x
        own[t % 3] = cuda.const.array_like(TABLE)[t % 3]
        tile[t // 32, t % 32], extra[t] = x[t], own[t % 3]
        cuda.syncthreads()
        x[t] = tile[-1 - t // 32, -1 - t % 32] + extra[63 - t]

    x = np.arange(64, dtype=np.float32)
    reverse[1, 64, 0, 256](x)
    np.testing.assert_array_equal(x, (np.arange(64) + np.resize(TABLE, 64))[::-1])


def test_atomics_and_warp_functions():
    @cuda.jit
    def gather(x, floats, whole):
        i = cuda.grid(1)
        total = warp_sum(x[i])
        if cuda.laneid == 0:
            cuda.atomic.add(floats, 0, total)
        cuda.atomic.max(floats, 1, x[i])
        cuda.atomic.sub(floats, 2, 1)
        cuda.atomic.add(whole, 0, cuda.popc(cuda.ballot_sync(0xFFFFFFFF, i % 4 == 0)))
        cuda.atomic.add(whole, 1, cuda.all_sync(-1, i < 40) + 2 * cuda.any_sync(-1, i > 40))
        cuda.atomic.max(whole, 2, cuda.syncthreads_count(int32(i < 5)) + cuda.ffs(int32(8)))
        cuda.atomic.max(whole, 3, cuda.popc(cuda.match_any_sync(-1, i // 2)))

    floats, whole = np.zeros(3), np.zeros(4, np.int32)
    gather[1, 64](np.arange(64.0), floats, whole)
    assert (floats.tolist(), whole.tolist()) == ([2016, 63, -64], [512, 96, 9, 2])


def test_maths_and_each_kind_of_argument():
    @cuda.jit
    def compute(out, x, z, pair, record):
        out[0], out[1] = math.erf(x) + math.gamma(x), math.frexp(x)[0] + libdevice.sincos(x)[1]
        out[2], out[3] = abs(cmath.exp(z)), x ** pair[1] + pair[0] + record.a

    out, record = np.zeros(4), np.array([(2.0,)], np.dtype([("a", "f4")], align=True))[0]
    compute[1, 1](out, 1.5, 1 + 2j, (-3, 2.0), record)
    expected = [math.erf(1.5) + math.gamma(1.5), 0.75 + math.cos(1.5), math.e, 1.25]
    np.testing.assert_allclose(out, expected)


def test_numbas_own_kernels():
    x = cuda.to_device(np.arange(300.0))
    assert cuda.reduce(lambda a, b: a + b)(x) == 44850
    x[::2] = 1
    assert x[2] == 1 and x[3] == 3

    @cuda.jit
    def draw(states, out):
        out[cuda.grid(1)] = xoroshiro128p_uniform_float32(states, cuda.grid(1))

    draw.forall(64, 32)(create_xoroshiro128p_states(64, seed=1), out := np.zeros(64, np.float32))
    assert len(set(out)) == 64 and 0.3 < out.mean() < 0.7


def test_a_grid_sync_and_an_exception():
    @cuda.jit(debug=True, opt=False)
    def rotate(x, y):
        x[cuda.grid(1)] = cuda.grid(1)
        cuda.cg.this_grid().sync()
        y[cuda.grid(1)] = x[cuda.grid(1) - 32]
        if y.size > 64:
            raise ValueError("too long")

    rotate[2, 32](np.zeros(64), y := np.zeros(64))
    np.testing.assert_array_equal(y, np.roll(np.arange(64), 32))
    with pytest.raises(ValueError, match="too long"):
        rotate[2, 32](np.zeros(64), np.zeros(65))


def test_streams_and_each_kind_of_memory():
    @cuda.jit("void(float64[:])")
    def add(x):
        x[cuda.grid(1)] += 1

    first, second, event = cuda.stream(), cuda.stream(), cuda.event()
    pinned, managed = cuda.pinned_array(8), cuda.managed_array(8)
    pinned[:] = managed[:] = 1
    add[1, 8, first](x := cuda.to_device(pinned, first))
    event.record(first)
    event.wait(second)
    add[1, 8, second](x)
    add[1, 8](managed)
    add[1, 4](cp.asarray(x)[::2])
    cuda.synchronize()
    assert x.copy_to_host().tolist() == [4, 3] * 4 and managed.tolist() == [2] * 8
    assert cuda.get_current_device().compute_capability == (8, 0) and cuda.is_available()
