"""What the front end takes, what its headers compute, and what is refused."""

import contextlib
import re
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from emulating import X, run_cuda, run_ptx
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from gputool.devices.status import KernelFault, Status
from gputool.emulator import cuda
from gputool.emulator.errors import BadSource, Unsupported
from gputool.source.declarations import declarations_outside

HOST_CODE = """
#include <cstdio>
#include <not_installed/library.h>
#include "../helpers.h"
static library::Handle handle;
struct Scale {
    float factor;
    Scale(library::Options options) : factor{options.factor} { library::log("}"); }
    __device__ Scale(float f) : factor(f) {}
    __host__ __device__ float operator()(float x) const { return factor * x; }
};
template <class T, int N = (1 < 2)> void launch(T *x) { other<<<1, 1>>>(x); CHECK(lib::sync()); }
__global__ void other(float *x) { *x = library::missing(); }
constexpr int twice(int n) { return 2 * n; }
#define UNROLL 2
PYBIND11_MODULE(name, m) { m.def("launch", &launch<float>); }
"""


def test_host_code_and_missing_headers_are_passed_over():
    body = "#pragma unroll UNROLL\nfor (int k = 0; k < 2; ++k) y[t] = Scale(twice(2))(x[t]);"
    y, seen = run_cuda(body, HOST_CODE)
    assert np.array_equal(y, 4 * X[:64])
    notes = "\n".join(seen.notes.values())
    assert "not_installed/library.h, ../helpers.h" in notes and "before.cuh:13" in notes


def test_an_overload_that_does_not_build_is_not_replaced_by_another():
    overloads = (
        "__device__ float f(double x) { return x; }\n__device__ float f(float x) { return typo; }"
    )
    with pytest.raises(KernelFault, match=r"before.cuh:2: error: .*'typo'") as caught:
        run_cuda("y[t] = f(x[t]);", overloads)
    assert caught.value.status is Status.BUILD_FAILED


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ('asm volatile("tex.1d.v4.f32.s32 {_, _, _, _}, [0, {0}];");', "textures"),
        ('asm volatile("add.wobbly.f32 %0, %0, %0;" : "+f"(y[t]));', "add.wobbly.f32"),
        ("y[t] = tex1Dfetch<float>(0, t);", "tex1Dfetch"),
        ("y[t] = *(float *)malloc(4);", "malloc"),
    ],
)
def test_what_is_not_emulated_is_refused_by_name(body, name):
    with pytest.raises(KernelFault, match=f"k.cu:1: the emulator does not have .*{name}") as caught:
        run_cuda(body)
    assert caught.value.status is Status.NOT_EMULATED


def test_maths_and_small_floats():
    def small(dtype):
        return lambda x: x.astype(np.float32).astype(dtype).astype(float)

    half, bfloat = small(np.float16), small(ml_dtypes.bfloat16)
    functions = {
        "expf(v)": np.exp,
        "std::pow(v, 3)": lambda x: x**3,
        "erfinvf(v)": special.erfinv,
        "erfcx(40.0 * v + 38)": lambda x: special.erfcx(40 * x + 38),
        "normcdfinv(fabs(v))": lambda x: special.ndtri(abs(x)),
        "cospif(7 * v)": lambda x: np.cos(np.pi * (7 * x).astype(np.float32).astype(float)),
        "roundf(9 * v) + max(v, 0.25)": lambda x: np.round(9 * x) + np.maximum(x, 0.25),
        "__float2int_rd(9 * v)": lambda x: np.floor(9 * x),
        "half(v) * half(v)": lambda x: half(half(x) ** 2),
        "__high2float(__hadd2(__floats2bfloat162_rn(0, v), __float2bfloat162_rn(1)))": lambda x: (
            bfloat(bfloat(x) + 1)
        ),
        "float(__nv_fp8_e4m3(v))": small(ml_dtypes.float8_e4m3fn),
        "__vsubss4(0x7f80, 0xff01) + __byte_perm(1, 2, 0x1104)": lambda x: 0x7F80 + 0x0102,
    }
    x = np.random.default_rng(0).uniform(-1, 1, 64).astype(np.float32)
    body = "float v = x[t];" + "".join(f"y[{64 * i} + t] = {f};" for i, f in enumerate(functions))
    y, _ = run_cuda(body, "#include <cuda_fp8.h>", x=x, y=np.zeros((len(functions), 64)))
    for (text, function), got in zip(functions.items(), y, strict=True):
        np.testing.assert_allclose(got, function(x.astype(float)), rtol=2e-7, err_msg=text)


def test_wmma_in_each_layout():
    body = """using namespace nvcuda::wmma;
    fragment<matrix_a, 32, 8, 16, half, col_major> a;
    fragment<matrix_b, 32, 8, 16, half, row_major> b;
    fragment<accumulator, 32, 8, 16, float> c; fill_fragment(c, 1);
    load_matrix_sync(a, x, 32); load_matrix_sync(b, x + 512, 8); mma_sync(c, a, b, c);
    store_matrix_sync(y, c, 32, mem_col_major);"""
    x = np.random.default_rng(0).integers(-9, 9, 640).astype(np.float16)
    y, _ = run_cuda(body, "#include <mma.h>", block=32, x=x, y=np.zeros((8, 32), np.float32))
    assert np.array_equal(y.T, 1 + x[:512].reshape(16, 32).T.astype(int) @ x[512:].reshape(16, 8))


def test_printf(capsys):
    run_cuda('if (t == 3) printf("%s %d %5.2f %llx %c%%\\n", "at", -t, x[t], 1ull << 40, 65);')
    assert capsys.readouterr().out == "at -3  3.00 10000000000 A%\n"


def test_no_header_comes_from_outside():
    """Ours include only each other and the standard library."""
    folder = Path(cuda.__file__).with_name("include")
    names = {
        n for f in folder.rglob("*.h") for n in re.findall(r'#include [<"](.*)[>"]', f.read_text())
    }
    own = {file.name for file in folder.rglob("*.h")}
    assert len(own) > 10
    assert {n for n in names if "." in n and Path(n).name not in own} == {"limits.h", "stdint.h"}


@given(
    st.lists(
        st.sampled_from(["{", "}", "(", ")", ";", "struct a", "namespace n", '"}"', "f", "=", ":"])
    )
)
def test_declarations_never_overlap_in_part(words):
    found = declarations_outside('\n# 1 "a"\n' + " ".join(words), ())
    assert not [(a, b) for a in found for b in found if a.start < b.start < a.end < b.end]


SOUND = """.version 7.8
.shared .align 4 .b8 s[128]; .const .u32 c[2] = {1, 2};
.func (.param .b32 r) f(.param .b32 a)
{ .reg .b32 %x; ld.param.b32 %x, [a]; st.param.b32 [r], %x; ret; }
.entry k(.param .u64 p) { .reg .b32 %r<4>; .reg .b64 %d<2>; .reg .pred %p; .local .b8 l[16];
ld.param.u64 %d0, [p]; mov.u32 %r0, %tid.x; mad.wide.u32 %d1, %r0, 4, %d0; ld.const.u32 %r1, [c+4];
L: st.shared.u32 [s], %r1; bar.sync 0; shfl.sync.bfly.b32 %r2|%p, %r0, 1, 31, -1;
st.local.u32 [l+4], %r2;
{ .param .b32 a; .param .b32 r; st.param.b32 [a], %r2; call (r), f, (a); ld.param.b32 %r3, [r]; }
ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [s]; cp.async.ca.shared.global [s+16], [%d0], 4;
@!%p bra L; atom.add.u32 %r2, [%d1], %r3; ret; }"""
TOKENS = re.findall(r"[%\w.]+|\S|\s+", SOUND)
STRAYS = [
    *dict.fromkeys(TOKENS),
    "",
    "99999999999999999999",
    "-1",
    "_",
    "4096",
    "0f7F800000",
    "k",
    "é",
]


def test_the_ptx_that_is_mutated_runs():
    run_ptx(SOUND, y := np.zeros(32, np.uint32))
    assert np.array_equal(y, np.arange(32) ^ 1)


@settings(max_examples=400)
@given(
    st.dictionaries(
        st.integers(0, len(TOKENS) - 1), st.sampled_from(STRAYS), min_size=1, max_size=2
    )
)
def test_bad_ptx_gives_a_message_or_a_finding(changes):
    text = "".join(changes.get(i, token) for i, token in enumerate(TOKENS))
    with contextlib.suppress(BadSource, Unsupported):
        report = run_ptx(text, np.zeros(32, np.uint32), deadline=time.monotonic() + 0.2)
        assert all(finding.message for finding in report.findings)
