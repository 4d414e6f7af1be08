"""`gputool init`."""

import json
import re
from pathlib import Path

import pytest
import yaml
from conftest import ROOT, run, run_json
from hypothesis import given
from hypothesis import strategies as st

import gputool
from gputool.kernels import find_kernel
from gputool.probes.plan.cases import Sizing
from gputool.scaffolding.draft import write
from gputool.scaffolding.from_source import draft_from_source
from gputool.scaffolding.from_t1 import draft_from_t1
from gputool.scaffolding.preprocessing import preprocess
from gputool.scaffolding.t1_expressions import values_of
from gputool.spec.languages.c_family import CUDA

SAXPY = """\ufeff// __kernel void old(int gone) {\r
typedef float real;\r
__kernel void saxpy(const uint n, /* scale */ real lambda, __global const real *restrict in,\r
                    __global real *const y) {\r
    const size_t i = get_global_id(0);\r
    if (i < n) y[i] += lambda * in[i] + 0 * FLT_MIN;\r
}\r
"""


def drafted(text, name="k.cl", entry=None):
    Path(name).write_text(text)
    drafter = draft_from_t1 if name.endswith("json") else draft_from_source
    written = write(drafter(Path(name), entry), Path("out"))
    find_kernel("out")
    return yaml.safe_load(Path("out/kernel.yaml").read_text()), written


def summary(keys):
    return [(a["name"], a["type"], a.get("shape"), a.get("role")) for a in keys["arguments"]]


def test_only_the_body_is_left_to_write(outcomes):
    Path("saxpy.cl").write_text(SAXPY)
    assert any("lambda_" in line for line in run_json("init", "saxpy.cl")["guesses"])
    assert "the body of saxpy is not written yet" in run("verify", ".", expect=2).stderr
    reference = Path("reference.py")
    text = reference.read_text().replace("raise NotImplementedError", "return y + lambda_ * in_")
    reference.write_text(text)
    assert not outcomes(find_kernel("."), sizing=Sizing.SOME_SMALL)
    Path("kernel.yaml").unlink()
    assert "reference.py exists" in run("init", "saxpy.cl", expect=2).stderr
    assert reference.read_text() == text and not Path("kernel.yaml").exists()


def test_shapes_macros_and_structs():
    keys, _ = drafted("""
        #ifndef UNROLL
        #define UNROLL 4
        #endif
        #define QK 32
        #define INPUT __global const
        typedef struct { half d; uchar qs[QK / 2]; } Block;
        __kernel void other(__global int *z) {}
        __kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
        void product(int M, int N, int K, float4 bias, INPUT Block *a, __global T *b,
                     __local float2 *spare, __global float *c) {
            int col = get_global_id(0), row = get_global_id(1);
            if (row >= M || col >= N) return;
            const int TWICE = 2 * SPLIT;
            for (int k = 0; k < K; k++) c[row * N + col] += a[k + row * K].d * b[k * N + col];
            __local float tile[TILE];
        }""", entry="product")  # fmt: skip
    assert summary(keys)[3:] == [
        ("bias", "float32x4", None, None),
        ("a", "Block", ["M", "K"], "in"),
        ("b", "float32", ["K", "N"], "in"),
        ("spare", "float32", ["TILE", "TILE", 2], "local"),
        ("c", "float32", ["M", "N"], "inout"),
    ]
    assert keys["structs"] == {"Block": {"d": "float16", "qs": ["uint8", 16]}}
    assert keys["grid"] == ["ceil_div(N, TILE)", "ceil_div(M, TILE)"]
    assert keys["parameters"] == {"TILE": [8, 16], "SPLIT": [1], "UNROLL": [4]}
    assert keys["defines"] == {"T": "'float'"}


def test_a_cuda_template_with_a_symbol():
    keys, _ = drafted("""
        #include <cuda_runtime.h>
        __constant__ float taps[2 * 8 + 1];
        template <typename T, int THREADS = 64>
        __global__ void __launch_bounds__(THREADS) blur(const T* __restrict__ x, T* y,
                                                        long long n) {
            long long i = blockIdx.x * THREADS + threadIdx.x;
            if (i < n) y[i] = taps[0] * x[i];
        }
        int main() { blur<float><<<1, 1>>>(0, 0, 0); }""", "k.cu")  # fmt: skip
    assert keys["entry"] == "blur<float, THREADS>" and keys["grid"] == ["ceil_div(n, THREADS)"]
    assert summary(keys) == [
        ("x", "float32", ["n"], "in"),
        ("y", "float32", ["n"], "out"),
        ("n", "int64", None, None),
        ("taps", "float32", [17], "in"),
    ]


@pytest.mark.parametrize(
    ("text", "entry", "message"),
    [
        ("void f() {}", None, "defines no"),
        ("#if WIDE\n__kernel void a() {}\n#endif", None, "behind an #if.* -D"),
        ("kernel void a() {} kernel void b() {}", None, "several kernels.*a, b"),
        ("kernel void sum() {}", "sun", "Did you mean 'sum'"),
    ],
)
def test_which_kernel(text, entry, message):
    with pytest.raises(gputool.UsageError, match=message):
        drafted(text, entry=entry)


def test_a_macro_from_the_command_line_picks_the_kernel_and_stays_in_the_draft():
    Path("k.cl").write_text(
        "#if VERSION == 2 && defined(SAFE)\n"
        "__kernel void twice(int n, __global const T *x, __global T *y)\n"
        "{ long i = get_global_id(0); if (i < n) y[i] = 2 * x[i]; }\n#endif\n"
    )
    run("init", "k.cl", "-D", "VERSION=2", "-D", "SAFE", "-DT=float")
    assert "VERSION" not in yaml.safe_load(Path("kernel.yaml").read_text())["parameters"]
    Path("reference.py").write_text("def twice(x):\n    return 2 * x\n")
    assert run_json("verify", ".", "--size", 9, "--case", "normal")["cases"]


@pytest.mark.parametrize("name", ["kernel.py", "space.json"])
def test_a_macro_is_refused_where_it_would_do_nothing(name):
    Path(name).write_text("{}")
    assert "leave out -D" in run("init", name, "-D", "N=2", expect=2).stderr


def test_a_t1_file_is_read_and_never_run():
    Path("k.cl").write_text(
        "kernel void add(global float *c, global float *a, int n) { c[0] = 1; }"
    )
    trap = "__import__('pathlib').Path('sprung').touch()"
    space = {
        "TuningParameters": [
            {"Name": "bx", "Values": "[2**i for i in range(4, 8)]", "Default": 64},
            {"Name": "kind", "Values": "['a', 'b']"},
            {"Name": "evil", "Values": f"[{trap}]", "Default": 3},
        ],
        "Conditions": [{"Expression": "bx in (16, 64) or kind != 'a'"}, {"Expression": trap}],
    }
    arguments = [
        {"Type": "float", "Size": "ProblemSize[0] + max(bx)"},
        {"Name": "a", "Type": "float", "Size": 100, "AccessType": "ReadOnly"},
        {"Name": "n", "Type": "int32", "MemoryType": "Scalar", "FillValue": 100},
    ]
    kernel = {"Language": "OpenCL", "KernelName": "add", "KernelFile": "k.cl"}
    kernel |= {"LocalSize": {"X": "bx"}, "ProblemSize": [100], "Arguments": arguments}
    file = {"ConfigurationSpace": space, "KernelSpecification": kernel, "Search": {"Name": "x"}}
    keys, written = drafted(json.dumps(file), "t1.json")
    assert keys["parameters"] == {"bx": [64, 16, 32, 128], "kind": ["a", "b"], "evil": [3]}
    assert keys["constraints"] == ["(bx == 16 or bx == 64) or kind != 'a'"]
    assert keys["grid"] == ["ceil_div(size_x, bx)"]
    assert summary(keys)[0] == ("c", "float32", ["size_x + 128"], "out")
    assert [text[:13] for text in written.left_out] == ["Search", "the values of", "the condition"]
    assert not Path("sprung").exists()


@given(st.integers(-9, 9), st.integers(10, 40), st.integers(1, 5))
def test_t1_values_are_pythons(start, stop, step):
    text = f"[1] + [3 * i - 1 for i in range({start}, {stop + 9}, {step}) if i != 7]"
    assert values_of(text) == list(dict.fromkeys(eval(text)))


@pytest.mark.parametrize("text", ["range(10**30)", "[9**9**9]", "[1] * 10**9", "range(1, 2, 0)"])
def test_t1_values_past_the_limits(text):
    with pytest.raises(gputool.UsageError):
        values_of(text)


def test_the_guide_is_true():
    guide = (ROOT / "docs/your-kernel.md").read_text()
    blocks = dict(re.findall(r"(?s)```(\w+)\n(.*?)```", guide))
    assert drafted(blocks["c"], "saxpy.cl")[0] == yaml.safe_load(blocks["yaml"]) | {
        "source": "../saxpy.cl"
    }
    exec(blocks["python"], names := {"__name__": "guide"})
    names["test_scale"]()


def test_what_a_source_declares_is_not_taken_for_a_macro(tmp_path):
    (path := tmp_path / "k.cu").write_text(
        "__device__ float sum_op(float a, float b) { return a + b; }\n"
        "__global__ void k(float *y) { wmma::fragment<wmma::matrix_a, 16, half> a_frag;\n"
        "fill(a_frag); y[0] = reduce(y, sum_op); y[1] = 0 < y[2] && y[3] > tile_size; }"
    )
    assert preprocess(path, CUDA, {}).undefined == ["tile_size"]


def test_macros_that_multiply_are_refused():
    doubling = "".join(f"#define M{i + 1} M{i} + M{i}\n" for i in range(40))
    with pytest.raises(gputool.UsageError, match="over 600,000 tokens"):
        drafted(f"#define M0 1\n{doubling}kernel void k(global int *y) {{ *y = M40; }}")


def test_a_table_of_macro_calls_does_not_hide_the_kernel():
    entry = "#define CASE(i) if (kind == i) return " + " + ".join(["i"] * 200) + ";\n"
    table = "".join(f"CASE({i})\n" for i in range(2000))
    keys, _ = drafted(
        f"{entry}int pick(int kind) {{ {table} }}\n#define OUTPUT(T) global T *\n"
        "kernel void k(OUTPUT(short) y) { y[0] = pick(1); }"
    )
    assert summary(keys) == [("y", "int16", ["n"], "out")]


def test_a_header_that_is_not_found_is_named():
    _, written = drafted('#include "../types.h"\nkernel void k(global int *y) { *y = 1; }')
    assert "the header ../types.h" in written.left_out[0]
