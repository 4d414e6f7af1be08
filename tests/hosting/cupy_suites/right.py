"""Each of these passes on CuPy too, by its documentation and its source."""

import pickle

import cupy as cp
import cupyx.scipy.ndimage
import numpy as np
import pytest
import scipy.sparse
from cupyx.scipy import sparse

MODULE = r"""
#include <cupy/complex.cuh>
__constant__ float weights[2];
__device__ int calls;
float twice(float x) { return 2 * x; }
struct Pair { float *values; int count; };
template <class T> __global__ void fill(T *x, T value) { x[threadIdx.x] = value; }
extern "C" {
__global__ void weigh(float *x) {
    x[threadIdx.x] = twice(weights[threadIdx.x % 2]);
    atomicAdd(&calls, 1);
}
__global__ void tell(int *count) { *count = calls; }
__global__ void turn(complex<float> *z, complex<float> by) {
    z[threadIdx.x] = exp(z[threadIdx.x]) * by;
}
__global__ void clear(Pair pair, float **table) { pair.values[pair.count - 1] = table[0][1] = 0; }
__global__ void tiny(float *x) { *x = *x * 0.5f; }
__global__ void stage(int *x) { extern __shared__ int room[]; room[20000] = 7; *x = room[20000]; }
}
"""
module = cp.RawModule(code=MODULE, name_expressions=["fill<double>"])


def test_a_modules_kernels_share_its_variables():
    cp.ndarray(2, cp.float32, module.get_global("weights"))[:] = cp.array([1, 3])
    x, count = cp.empty(4, cp.float32), cp.empty((), cp.int32)
    module.get_function("weigh")((1,), (4,), (x,))
    module.get_function("tell")((1,), (1,), (count,))
    assert x.tolist() == [2, 6, 2, 6] and count == 4


def test_templates_structs_and_complex_numbers():
    x, z = cp.zeros((2, 3)), cp.array([1j, 1 + 2j], cp.complex64)
    module.get_function("fill<double>")((1,), (3,), (x[1], 2.5))
    assert x.tolist() == [[0] * 3, [2.5] * 3]
    module.get_function("turn")((1,), (2,), (z, cp.complex64(1j)))
    cp.testing.assert_allclose(z, np.exp([1j, 1 + 2j]) * 1j, rtol=1e-6)
    a, b = cp.ones(3, cp.float32), cp.ones(3, cp.float32)
    pair = np.array((a.data.ptr, 3), np.dtype([("values", "u8"), ("count", "i4")], align=True))
    module.get_function("clear")((1,), (1,), (pair, cp.array([b.data.ptr], cp.uint64)))
    assert (a.tolist(), b.tolist()) == ([1, 1, 0], [1, 0, 1])


def test_subnormal_numbers_are_flushed():
    module.get_function("tiny")((1,), (1,), (x := cp.array([2e-38], cp.float32),))
    assert x[0] == 0


def test_what_a_card_refuses_raises():
    stage, x = module.get_function("stage"), cp.zeros(1, cp.int32)
    with pytest.raises(cp.cuda.driver.CUDADriverError, match="max_dynamic_shared_size_bytes"):
        stage((1,), (1,), (x,), shared_mem=90_000)
    stage.max_dynamic_shared_size_bytes = 90_000
    stage((1,), (1,), (x,), shared_mem=90_000)
    assert x[0] == 7
    with pytest.raises(cp.cuda.driver.CUDADriverError, match="NOT_FOUND"):
        cp.RawKernel("__global__ void mangled() {}", "mangled").compile()
    with pytest.raises(cp.cuda.compiler.CompileException, match="nothing"):
        cp.RawKernel('extern "C" __global__ void k(int *x) { *x = nothing; }', "k").compile()
    with pytest.raises(TypeError):
        stage((1,), (1,), (np.zeros(2, np.int32),))


def test_elementwise_kernels_broadcast_and_follow_strides():
    axpy = cp.ElementwiseKernel("T a, T x, T y", "T z", "z = a * x + y", "axpy")
    x, y = np.arange(12.0).reshape(3, 4), np.arange(3.0)
    cp.testing.assert_array_equal(axpy(2, cp.array(x).T[::-1], cp.array(y)), 2 * x.T[::-1] + y)
    out = cp.zeros((2, 2), cp.float16)
    axpy(0.5, cp.float16(3), cp.ones((), cp.float16), out[1, 0])
    assert out.tolist() == [[0, 0], [2.5, 0]]
    with pytest.raises(TypeError, match="mismatched"):
        axpy(2, cp.ones(2, cp.float32), cp.ones(2))
    place = "y = x[{_ind.get()[1], _ind.get()[0]}] + x.shape()[0] + x[i]"
    turn = cp.ElementwiseKernel("raw T x", "T y", place, "turn", reduce_dims=False)
    given = x[:, :3]
    cp.testing.assert_array_equal(turn(cp.array(x)[:, :3], cp.empty((3, 3))), given.T + 3 + given)


@pytest.mark.parametrize("axis", [None, 0, (0, 2), -1])
def test_reductions(axis):
    norm = cp.ReductionKernel("T x, T w", "T y", "w * x * x", "a + b", "y = sqrt(a)", "0", "length")
    x = np.random.default_rng(0).random((5, 3, 70))
    expected = np.sqrt((2 * x * x).sum(axis, keepdims=True))
    cp.testing.assert_allclose(norm(cp.array(x), 2, axis=axis, keepdims=True), expected)


def test_the_two_sides_do_not_mix():
    x, host = cp.arange(4.0), np.arange(4.0)
    for mixing in (
        *(lambda: x + host, lambda: host + x, lambda: cp.add(x, host), lambda: np.asarray(x)),
        *(lambda: cp.concatenate([x, host]), lambda: cp.where(x > 1, x, host), lambda: x @ host),
        lambda: cupyx.scipy.ndimage.gaussian_filter(host, 1),
    ):
        with pytest.raises(TypeError):
            mixing()
    assert not isinstance(x, np.ndarray) and isinstance(np.sum(x), cp.ndarray)
    assert cp.get_array_module(x) is cp and not hasattr(cp, "errstate")
    copy = cp.asarray(host)
    host[0] = x.get()[0] = 9
    assert copy[0] == x[0] == 0 and cp.asarray(x) is x


def test_arrays_behave_as_cupys():
    x = cp.arange(6)
    element = x[2]
    element += 10
    assert x[2] == 12 and element.shape == () and x.sum().shape == ()
    assert x[cp.array([7, -8])].tolist() == x.take([1, 4]).tolist() == [1, 4]
    assert x[1:].data.ptr == x.data.ptr + 8 == x[1:].__cuda_array_interface__["data"][0]
    assert cp.less is cp.less and pickle.loads(pickle.dumps(x)).tolist() == x.tolist()
    assert cp.random.rand(3, dtype=cp.float32).dtype == cp.float32


def test_a_kernel_works_on_a_sparse_matrix():
    matrix = sparse.csr_matrix(host := scipy.sparse.csr_matrix(np.array([[0.0, 2], [3, 4]])))
    cp.ElementwiseKernel("int32 column", "T value", "value *= column", "weigh")(
        matrix.indices, matrix.data
    )
    assert matrix.toarray().tolist() == [[0, 2], [0, 4]] and host[1, 0] == 3
    assert sparse.isspmatrix_csc(matrix.T) and (matrix @ cp.ones(2)).tolist() == [2, 4]


def test_streams_that_wait_for_each_other():
    add = cp.ElementwiseKernel("", "T x", "x += 1", "add")
    x, first, second = cp.zeros(64), cp.cuda.Stream(non_blocking=True), cp.cuda.Stream()
    with first:
        add(x)
    second.wait_event(first.record())
    add(x, stream=second)
    add(x)
    assert x.sum() == 3 * 64


def test_functions_that_differ_from_numpys():
    assert cp.broadcast(cp.ones((3, 1)), cp.ones(4)).values[1].shape == (3, 4)
    doubled = cp.apply_along_axis(lambda row: cp.convolve(cp.ones(2), row), 0, cp.ones(3))
    assert doubled.tolist() == [1, 2, 2, 1]
    assert cp.dot(cp.ones(4), cp.ones(4), out=cp.zeros(1)).tolist() == [4]
