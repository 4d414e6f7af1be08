"""The values of CUDA's device functions, and that what CUDA lacks does not build."""

import math
import re

import ml_dtypes
import numpy as np
import pytest
from emulating import run_cuda
from scipy import special

from gputool.devices.emulated.builds import toolchain
from gputool.devices.status import KernelFault, Status
from gputool.emulator.architectures import DEFAULT_ARCHITECTURE
from gputool.emulator.cuda.frontend import Source
from gputool.emulator.cuda.lacking import lacking_feature

SMALL_FLOATS = "#include <cuda_fp8.h>"


def evaluated(expressions, x, start, **how):
    """A row for each expression, with a thread for each row of x."""
    count = len(x)
    body = "".join(f"y[{count * i} + t] = {text};\n" for i, text in enumerate(expressions))
    y = np.zeros((len(expressions), count))
    return run_cuda(start + body, SMALL_FLOATS, block=count, x=x, y=y, **how)[0]


def test_maths():
    rng = np.random.default_rng(0)
    a = np.r_[rng.uniform(-40, 40, 56), 0, 1e-9, 19.99, 20, -20, 700, -713, 7.5]
    b = np.r_[rng.uniform(-3, 3, 63), 3]
    rest = np.array(list(map(math.remainder, a, b)))
    length, half_way = np.sqrt(a**2 + b**2 + 5), np.exp(abs(a) / 2)
    expected = {
        "cyl_bessel_i0(a)": special.i0e(a) * half_way * half_way,
        "cyl_bessel_i1(a)": special.i1e(a) * half_way * half_way,
        "cyl_bessel_i1f(b)": special.i1(b),
        "norm(4, parts)": length,
        "rnorm(4, parts)": 1 / length,
        "rnorm4d(a, b, 1.0, 2.0)": 1 / length,
        "normf(2, large)": 1e30 * np.hypot(a, b),
        "rnormf(2, large)": 1e-30 / np.hypot(a, b),
        "(remquo(a, b, &quotient), quotient)": np.fmod(np.rint(a / b), 8),
        "remquo(a, b, &quotient)": rest,
        "scalbln(a, -3)": a / 8,
        "scalbln(a, -(1l << 40))": 0 * a,
        "__signbit(a) + 2 * __isinf(1 / a) + 4 * __finite(a)": (a < 0) + 2 * (a == 0) + 4,
        "__fmaf_ieee_rd(b, b, 1) + fdivide(a, b)": b * b + 1 + a / b,
    }
    start = """double a = x[2 * t], b = x[2 * t + 1], parts[] = {a, b, 1, 2};
    float large[] = {1e30f * (float)a, 1e30f * (float)b}; int quotient;"""
    rows = evaluated(expected, np.c_[a, b], start)
    for (text, values), row in zip(expected.items(), rows, strict=True):
        tolerance = 1e-5 if re.search(r"f\(|fmaf", text) else 1e-13
        np.testing.assert_allclose(row, values, rtol=tolerance, err_msg=text)


def test_dpx_and_other_integer_functions():
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (64, 3)).astype(np.int32)
    x[:8, 1] = x[:8, 0]
    expected = {"__nv_bswap32(a)": x[:, 0].byteswap()}
    shorts, chars = x[:, :1].copy().view("i2").astype(int), x[:, 1:2].copy().view("i1")
    packed = "__dp2a_hi(__builtin_bit_cast(short2, a), __builtin_bit_cast(char4, b), 7)"
    expected[packed] = ((shorts * chars[:, 2:]).sum(1) + 7).astype(np.int32)
    for kind, dtype in {"s32": "i4", "u32": "u4", "s16x2": "i2", "u16x2": "u2"}.items():
        a, b, c = (column.copy().view(dtype) for column in x.T)
        for name, pick in {"max": np.maximum, "min": np.minimum}.items():
            results = {f"{name}3": pick(pick(a, b), c), f"add{name}": pick(a + b, c)}
            for stem, result in results.items():
                expected[f"__vi{stem}_{kind}(a, b, c)"] = result
                if kind[0] == "s":
                    expected[f"__vi{stem}_{kind}_relu(a, b, c)"] = np.maximum(result, 0)
            if kind[0] == "s":
                expected[f"__vi{name}_{kind}_relu(a, b)"] = np.maximum(pick(a, b), 0)
            is_pair = kind.endswith("x2")
            call = f"__vib{name}_{kind}(a, b, {'&high, ' * is_pair}&low)"
            expected[call] = pick(a, b)
            expected[f"({call}, low{' | high << 16' * is_pair})"] = (pick(a, b) == a).astype(dtype)
    start = "int a = x[3 * t], b = x[3 * t + 1], c = x[3 * t + 2]; bool high, low;"
    rows = evaluated([f"(int){text}" for text in expected], x, start)
    for (text, values), row in zip(expected.items(), rows, strict=True):
        assert np.array_equal(row, values.view(np.int32)), text


def test_small_floats_saturate_and_multiply_as_complex_numbers():
    x = np.r_[np.linspace(-300, 300, 58), -6e4, 6e4, -0.0, 0.5, np.inf, -np.inf].astype(np.float32)
    expected = {}
    small_types = {"half": np.float16, "nv_bfloat16": ml_dtypes.bfloat16}
    integers = {"signed char": "i1", "unsigned char": "u1", "short": "i2", "unsigned": "u4"}
    for small, dtype in small_types.items():
        value, name = x.astype(dtype).astype(float), small.removeprefix("nv_")
        for integer, code in integers.items():
            limits = np.iinfo(code)
            expected[f"({integer}){small}(v)"] = np.clip(np.trunc(value), limits.min, limits.max)
        expected[f"__{name}2char_rz(v)"] = expected[f"(signed char){small}(v)"]
        expected[f"__{name}2uchar_rz(v)"] = expected[f"(unsigned char){small}(v)"]
        expected[f"(bool){small}(v)"] = value != 0
        expected[f"(shared_{name}[t] = {small}(v), {small}(shared_{name}[t]))"] = value
        product = (np.arange(64) % 8 + 2j) * (3 - 4j) + (5 + 6j)
        call = f"__hcmadd({small}2(t % 8, 2), {small}2(3, -4), {small}2(5, 6))"
        expected |= {f"{call}.x": product.real, f"{call}.y": product.imag}
    byte = np.clip(x, -448, 448).astype(ml_dtypes.float8_e4m3fn).astype(float)
    expected["(signed char)__nv_fp8_e4m3(v)"] = np.clip(np.trunc(byte), -128, 127)
    start = """float v = x[t]; volatile __shared__ half shared_half[64];
    volatile __shared__ nv_bfloat16 shared_bfloat16[64];"""
    for (text, values), row in zip(expected.items(), evaluated(expected, x, start), strict=True):
        assert np.array_equal(row, values), text


def test_a_source_can_define_the_operators_that_its_flags_take_away():
    before = """#include <cuda_fp8.h>
    #include <mma.h>
    __device__ half operator+(const half &a, const half &b) { return __hmul(a, b); }"""
    flags = tuple(f"-D__CUDA_NO_HALF_{part}__" for part in ("OPERATORS", "CONVERSIONS"))
    y, _ = run_cuda("y[t] = __half2float(__int2half_rn(t) + __float2half(3));", before, flags=flags)
    assert np.array_equal(y, 3 * np.arange(64))


@pytest.mark.parametrize("is_optimised", [False, True])
def test_atomics_with_an_order(is_optimised):
    body = """
    #define HOW __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_BLOCK
    __shared__ int whole[6]; __shared__ float real; __shared__ long long wide;
    __shared__ unsigned short small; __shared__ signed char byte;
    if (!t) { for (int &w : whole) w = 0; real = wide = small = 0; whole[2] = -1; }
    if (!t) __nv_atomic_store_n(&byte, -3, __NV_ATOMIC_SEQ_CST);
    __syncthreads();
    y[16 + __nv_atomic_fetch_add(whole, 1, __NV_ATOMIC_ACQ_REL)] = 1;
    __nv_atomic_sub(&real, 0.5f, HOW); __nv_atomic_min(&wide, -t * (1ll << 33), HOW);
    __nv_atomic_or(whole + 1, t, HOW); __nv_atomic_and(whole + 2, ~t, HOW);
    __nv_atomic_xor(whole + 3, t * t, HOW); __nv_atomic_max(whole + 4, t - 9, HOW);
    y[80 + t] = __nv_atomic_exchange_n(whole + 5, 7, HOW);
    unsigned short seen = 0;
    while (!__nv_atomic_compare_exchange_n(&small, &seen, seen + 2, 1, __NV_ATOMIC_RELEASE, HOW));
    __nv_atomic_thread_fence(__NV_ATOMIC_SEQ_CST);
    __syncthreads();
    if (t < 6) y[t] = whole[t];
    float copy; __nv_atomic_load(&real, &copy, HOW);
    if (!t) y[6] = copy, y[7] = wide, y[8] = small, y[9] = __nv_atomic_load_n(&byte, HOW);"""
    y, _ = run_cuda(body, y=np.zeros(144), is_optimised=is_optimised)
    mixed = np.bitwise_xor.reduce(np.arange(64) ** 2)
    assert list(y[:10]) == [64, 63, -64, mixed, 54, 7, -32, -63 * 2**33, 128, -3]
    assert y[16:80].all() and sorted(y[80:]) == [0] + [7] * 63


@pytest.mark.parametrize(
    ("order", "scope", "is_race"),
    [("RELEASE", "DEVICE", False), ("RELAXED", "DEVICE", True), ("RELEASE", "BLOCK", True)],
)
def test_a_flag_between_blocks_needs_its_order_and_its_scope(order, scope, is_race):
    body = f"""if (blockIdx.x == 0) {{
        y[0] = 5; __nv_atomic_store_n(&flag, 1, __NV_ATOMIC_{order}, __NV_THREAD_SCOPE_{scope});
    }} else {{
        while (!__nv_atomic_load_n(&flag, __NV_ATOMIC_ACQUIRE, __NV_THREAD_SCOPE_DEVICE));
        y[1] = y[0] + 1;
    }}"""
    if is_race:
        with pytest.raises(KernelFault) as caught:
            run_cuda(body, "__device__ int flag;", block=1, grid=2)
        assert caught.value.status is Status.RACE
    else:
        assert list(run_cuda(body, "__device__ int flag;", block=1, grid=2)[0]) == [5, 6]


def errors_of(statements):
    """Each is the body of a function, which is left out with its error if it does not build."""
    head = f"{SMALL_FLOATS}\ntemplate <class T> __device__ T &a();\n"
    text = head + "".join(
        f'#line 1 "{i}.cu"\n__device__ void f{i}() {{ {statement}; }}\n'
        for i, statement in enumerate(statements)
    )
    source = Source(toolchain(), DEFAULT_ARCHITECTURE, text, "", (), ())
    errors = {int(error.partition(".")[0]): error for error in source.removal_errors}
    return {statement: errors.get(i) for i, statement in enumerate(statements)}


def test_what_cuda_refuses_is_the_users_mistake():
    refused = """
        atomicAdd(a<long long *>(), 1)
        atomicExch(a<long long *>(), 1)
        atomicCAS(a<long long *>(), 0, 1)
        atomicSub(a<unsigned long long *>(), 1)
        atomicCAS_block(a<unsigned short *>(), 0, 1)
        atomicMax(a<float *>(), 1)
        __nv_atomic_add(a<long long *>(), 1, __NV_ATOMIC_RELAXED)
        __nv_atomic_add(a<int *>(), 1, a<int>())
        __nv_atomic_load_n(a<int *>(), __NV_ATOMIC_RELEASE)
        __match_any_sync(1, a<int *>())
        __shfl_down(1, 1)
        __ballot(1)
        a<float>() += a<half>()
        a<half>() + a<nv_bfloat16>()
        max(a<half>(), a<half>())
        isnan(a<half>())
        a<half>().__x
        __hdiv2(a<half2>(), a<half2>())
        __vadd2(1)
        __int2double_rz(1)
        powif(1, 2)
        __shared__ float sums[warpSize]
        __syncthread()
        tex2d(0, 1, 2)
        cluster_sizes[0] = 1
        __vimax3_u32_relu(1, 2, 3)
    """
    allowed = "atomicMax(a<long long *>(), 1); a<float>() += (float)a<half>()"
    errors = errors_of([allowed, *map(str.strip, refused.strip().splitlines())])
    assert [statement for statement, error in errors.items() if not error] == [allowed]
    assert [error for error in errors.values() if error and lacking_feature(error)] == []


def test_a_kernel_with_clusters_names_the_architecture_that_has_them():
    with pytest.raises(KernelFault, match=r"`__cluster_dims__` .* It needs sm_90") as caught:
        run_cuda("y[t] = 1;", "__cluster_dims__(2, 1, 1)")
    assert caught.value.status is Status.BUILD_FAILED


def test_a_documented_function_that_is_missing_is_named():
    named = {
        "tex3DLod<float>(0, 1, 2, 3, 4)": "textures, for `tex3DLod`",
        "__cluster_map_shared_multicast(0, 1)": "clusters",
        "__fadd2_rn(a<float2>(), a<float2>())": "`__fadd2_rn`",
        "__nv_fp8_e8m0 scale": "e8m0",
        "atomicAdd(a<float4 *>(), a<float4>())": "a vector before sm_90",
        "cudaGetCurrentGraphExec()": "the runtime API",
        "__isConstant(a<void *>())": "`__isConstant`",
    }
    for statement, error in errors_of(named).items():
        assert named[statement] in lacking_feature(error)
    with pytest.raises(KernelFault, match=r"k.cu:1: .* does not have `__pm0`") as caught:
        run_cuda("y[t] = __pm0();")
    assert caught.value.status is Status.NOT_EMULATED
