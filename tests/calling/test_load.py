"""What a loaded kernel takes, returns and refuses."""

import array
import re
import subprocess
import sys
import textwrap

import numpy as np
import pyopencl.array
import pytest
import scipy.sparse
from conftest import ROOT

import gputool

rng = np.random.default_rng(0)
A, B = rng.integers(-9, 9, (37, 19)).astype("f4"), rng.integers(-9, 9, (19, 45)).astype("f4")


@pytest.fixture(scope="module")
def gemm():
    return gputool.load("gemm")


def test_sizes_and_dtype_come_from_the_arrays(gemm):
    assert np.array_equal(gemm(a=A, b=B), A @ B)
    assert np.array_equal(gemm(a=B.T, b=A[::-1].T), B.T @ A[::-1].T)
    assert gemm(a=A.astype("f8"), b=B.astype("f8")).dtype == np.float64
    assert np.array_equal(gemm(a=np.stack([A, -A]), b=np.stack([B, B])), [A @ B, -A @ B])


def test_c_is_updated_in_place_and_unread_when_beta_is_0(gemm):
    c = np.full((37, 45), np.nan, "f4")
    assert gemm(a=A, b=B, c=c) is c
    assert np.array_equal(gemm(a=A, b=B, c=c, alpha=2, beta=-1), A @ B)


def test_device_arrays_stay_on_the_device(gemm):
    a, b, c = map(gemm.to_device, (A, B, np.zeros((37, 45), "f4")))
    assert gemm(a=a, b=b, c=c) is c and np.array_equal(c.get(), A @ B)
    assert np.array_equal(gemm(a=a, b=b).get(), A @ B)
    kept = gemm.keep(b=B)(a=A)
    assert isinstance(kept, np.ndarray) and np.array_equal(kept, A @ B)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"a": A}, "array b is missing"),
        ({"a": A, "b": A}, r"b has shape \[37, 19\]"),
        ({"a": A, "b": B.astype("f8")}, "b is float64, but must be float32"),
        ({"a": A, "b": B, "alfa": 2}, "Did you mean 'alpha'"),
        ({"a": A, "b": B, "m": 0}, "size m must be"),
        ({"a": np.ma.masked_less(A, 0), "b": B}, "a has a mask"),
    ],
)
def test_a_wrong_call_names_the_cause(gemm, arguments, complaint):
    with pytest.raises(gputool.UsageError, match=complaint):
        gemm(**arguments)


def test_a_pooled_buffer_shows_no_earlier_data_and_a_failed_call_leaks_none(kernel):
    partial = gputool.load(kernel("if (i < n && x[i] > 0) y[i] = 2 * x[i];"), device="opencl:0")
    assert partial(x=np.ones(64, "f4")).tolist() == [2] * 64
    assert partial(x=-np.ones(64, "f4")).tolist() == [0] * 64
    pool = partial._backend._pool
    held = pool.active_blocks
    with pytest.raises(gputool.UsageError, match="read-only") as caught:
        partial(x=np.ones(64, "f4"), y=np.frombuffer(bytes(256), "f4"))
    assert caught.traceback and pool.active_blocks == held


def test_only_a_kernel_that_fills_its_outputs_is_spared_the_zeroing(gemm, kernel, monkeypatch):
    gemm(a=A, b=B)
    assert np.array_equal(gemm(a=A, b=B, beta=1), A @ B)
    for fills_outputs, fills in ((True, 0), (False, 1)):
        twice, calls = gputool.load(kernel(fills_outputs=fills_outputs), device="opencl:0"), []
        monkeypatch.setattr(twice._backend, "fill", lambda *_, calls=calls: calls.append(1))
        x = twice.to_device(np.ones(64, "f4"))
        assert twice(x=x).get().tolist() == [2] * 64 and len(calls) == fills


def test_device_results_do_not_share_memory(gemm):
    a, b = gemm.to_device(A), gemm.to_device(B)
    first, second = gemm(a=a, b=b), gemm(a=a, b=b, alpha=2)
    assert np.array_equal((second - first).get(), A @ B) and first.events is not second.events


def test_strided_in_place_and_sparse_arguments():
    view = rng.integers(9, size=(30, 40)).astype("f4")[2::3, 1::2]
    for x in (view, view.T, view[::-1]):
        want = 2 * x + np.arange(x.size).reshape(x.shape)
        assert np.array_equal(gputool.load("transform")(x=x, slope=1), want)
    x = A.copy()
    assert gputool.load("add", in_place=True)(x=x, y=A) is x and np.array_equal(x, 2 * A)
    csr = scipy.sparse.csr_array(A * (A > 5))
    got = gputool.load("cellwise", operator="add")(
        indptr=csr.indptr, indices=csr.indices, data=csr.data, v=A[0]
    )
    assert np.array_equal(got, csr.toarray() + A[0])


def test_another_byte_order_gives_the_same_numbers(gemm):
    a, b = A.astype(">f4"), B.astype(">f4")
    assert np.array_equal(gemm.keep(b=b)(a=A), A @ B) and np.array_equal(gemm(a=a, b=b), A @ B)
    c = np.ones((37, 45), ">f4")
    assert gemm(a=a, b=b, c=c, beta=1) is c and np.array_equal(c, A @ B + 1)


@pytest.mark.parametrize("device", ["opencl:0", "cpu"])
def test_an_output_may_lie_over_an_input(device):
    x, y = rng.integers(-9, 9, (2, 300, 300)).astype("f4")
    gemm = gputool.load("gemm", device=device)
    d, e = gemm.to_device(x.copy()), gemm.to_device(y)
    assert gemm(a=d, b=e, c=d) is d
    assert np.array_equal(d if device == "cpu" else d.get(), x @ y)


@pytest.mark.slow
def test_device_arrays_that_overlap_in_part():
    transpose, x = gputool.load("transpose"), np.arange(768 * 512, dtype="f4")
    d = transpose.to_device(x[: 512 * 512].reshape(512, 512))
    assert np.array_equal(transpose(x=d, y=d).get(), x[: 512 * 512].reshape(512, 512).T)
    whole = pyopencl.array.to_device(d.queue, x).reshape(768, 512)
    assert np.array_equal(transpose(x=whole[:512], y=whole[256:]).get(), d.get())


def test_two_outputs_may_not_share_memory(kernel):
    arrays = [{"name": name, "type": "float32", "shape": ["n"], "role": "out"} for name in "xy"]
    folder = kernel(arguments=[{"name": "n", "type": "int32", "value": "n"}, *arrays])
    both = np.zeros((8, 2), "f4")
    with pytest.raises(gputool.UsageError, match="share memory"):
        gputool.load(folder)(x=both[:, 0], y=both[:, 0])
    assert set(gputool.load(folder)(x=both[:, 0], y=both[:, 1])) == {"x", "y"}


def test_a_list_cannot_be_an_output_and_a_buffer_can():
    add, x = gputool.load("add"), np.ones(3)
    with pytest.raises(gputool.UsageError, match="out is an output, and a list"):
        add(x=x, y=x, out=[0.0, 0.0, 0.0])
    add(x=x, y=[1.0, 2.0, 3.0], out=(out := array.array("d", [0, 0, 0])))
    assert out.tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    ("indptr", "indices", "complaint"),
    [
        ([0, 1, 2], [0, 3], "there are 3 columns"),
        ([0, 1, 2], [0, -1], "indices run from -1"),
        ([0, 1, 3], [0, 1], "indptr must rise"),
        ([0, 1, 1], [0, 1], "indptr must rise"),
        ([0, 2, 2], [1, 1], "an index repeats"),
    ],
)
def test_a_sparse_matrix_that_does_not_fit_is_refused(indptr, indices, complaint):
    cellwise, rest = gputool.load("cellwise"), {"data": np.ones(2, "f4"), "v": np.ones(3, "f4")}
    structure = {"indptr": np.int32(indptr), "indices": np.int32(indices)}
    resident = {name: cellwise.to_device(values) for name, values in structure.items()}
    for function, given in (
        (cellwise, structure),
        (cellwise, resident),
        (cellwise.keep(**structure), {}),
    ):
        with pytest.raises(gputool.UsageError, match=complaint):
            function(**given, **rest)


def test_an_index_past_its_range_is_refused():
    lookup_in = gputool.load("cellwise", format="dictionary")
    with pytest.raises(gputool.UsageError, match=r"codes runs from 0 to 2, outside .* = \[0, 1\]"):
        lookup_in(codes=np.uint8([[0, 2]]), dictionary=np.ones(2, "f4"), v=np.ones(2, "f4"))


@pytest.mark.slow
def test_empty_arrays_and_numpy_dtypes(gemm):
    assert gemm(a=A[:0], b=B).shape == (0, 45) and gemm.last_route == "empty"
    assert gemm(a=gemm.to_device(A[:0]), b=gemm.to_device(B)).get().shape == (0, 45)
    c = np.ones((37, 45), "f4")
    assert gemm(a=A[:, :0], b=B[:0], c=c, beta=3) is c and (c == 3).all()
    assert gputool.load("add", dtype=A.dtype)(x=A[:0], y=A[:0]).shape == (0, 19)
    assert gputool.load("reduce", axis=1)(x=A[:0]).shape == (0,)
    total = gputool.load("reduce", dtype=np.float32, axis=1)(x=A[:, :0])
    assert total.dtype == np.float32 and total.tolist() == [0] * 37
    assert gputool.verify(
        "add", dtype=np.float64, sizes={"n": 9}, case="zero", variant="simd"
    ).passed


def in_a_new_process(script):
    header = "import os, gputool, psutil, numpy as np\nadd = gputool.load('add')\n"
    command = [sys.executable, "-c", header + textwrap.dedent(script)]
    return subprocess.check_output(command, text=True, timeout=100)


@pytest.mark.slow
def test_growing_arrays_do_not_fill_the_pool():
    printed = in_a_new_process("""
        n, pool, peak = 2**20, add._backend._pool, 0
        while (n := int(n * 1.04)) < 15 * 2**20:
            add(x=(x := add.to_device(np.ones(n, "f4"))), y=x).finish()
            del x
            peak = max(peak, pool.managed_bytes)
        del add
        print(peak >> 20, pool.managed_bytes)
    """)
    peak_mib, left = map(int, printed.split())
    assert 150 < peak_mib < 330 and left == 0


def test_a_call_after_fork_says_to_use_spawn():
    printed = in_a_new_process("""
        x = np.ones(9, "f4")
        add(x=x, y=x)
        if os.fork() == 0:
            for work in (lambda: add(x=x, y=x), lambda: add.keep(x=x), lambda: gputool.load("add")):
                try:
                    work()
                except gputool.DeviceError as error:
                    print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert printed.count('get_context("spawn")') == 3


def test_the_types_that_callers_meet_are_exported(kernel):
    documented = (
        (ROOT / "docs/commands.md").read_text().partition("| Exported |")[2].partition("\n\n")[0]
    )
    names = re.findall(r"`([A-Z]\w+)`", documented)
    assert len(names) > 15 and all(getattr(gputool, name).__name__ == name for name in names)
    with pytest.raises(gputool.KernelFault, match="did not build"):
        gputool.load(kernel("undeclared = 1;"))(x=A[0])
    result = gputool.verify(kernel("return;"), sizes={"n": 4}, case="normal")
    assert type(result) is gputool.VerifyResult and type(result.failures[0]) is gputool.Failure


def test_what_is_written_in_place_cannot_be_kept():
    with pytest.raises(gputool.UsageError, match="only inputs can be kept: y"):
        gputool.load("add", in_place=1).keep(x=A)


def test_a_column_and_a_flat_array_are_not_one_shape():
    with pytest.raises(gputool.UsageError, match=r"y has shape \[37\]"):
        gputool.load("add")(x=A[:, :1], y=A[:, 0])
