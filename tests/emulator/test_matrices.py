"""mma and ldmatrix, one instruction at a time, against the PTX ISA's formulas for fragments."""

import ml_dtypes
import numpy as np
import pytest
from emulating import run_ptx

LANES = np.arange(32)[:, None]
GROUP, MEMBER = LANES // 4, LANES % 4
TYPES = {
    **{"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "f32": np.float32},
    **{"f64": np.float64, "s32": np.int32, "s8": np.int8, "u8": np.uint8},
}
# For element i of a lane: its (row, column) in a, and its row in b, whose column is GROUP.
FRAGMENTS = {
    "m16n8k8 f16 bf16": (
        lambda i: (GROUP + i // 2 * 8, MEMBER * 2 + i % 2),
        lambda i: MEMBER * 2 + i,
    ),
    "m16n8k16 f16 bf16": (
        lambda i: (GROUP + i // 2 % 2 * 8, MEMBER * 2 + i % 2 + i // 4 * 8),
        lambda i: MEMBER * 2 + i % 2 + i // 2 * 8,
    ),
    "m16n8k4 tf32": (lambda i: (GROUP + 8 * i, MEMBER), lambda i: MEMBER + 0 * i),
    "m16n8k8 tf32": (lambda i: (GROUP + i % 2 * 8, MEMBER + i // 2 * 4), lambda i: MEMBER + 4 * i),
    "m8n8k4 f64": (lambda i: (GROUP, MEMBER + 0 * i), lambda i: MEMBER + 0 * i),
    "m8n8k16 s8 u8": (lambda i: (GROUP, MEMBER * 4 + i), lambda i: MEMBER * 4 + i),
    "m16n8k16 s8 u8": (
        lambda i: (GROUP + i // 4 * 8, MEMBER * 4 + i % 4),
        lambda i: MEMBER * 4 + i,
    ),
    "m16n8k32 s8 u8": (
        lambda i: (GROUP + i // 4 % 2 * 8, MEMBER * 4 + i % 4 + i // 8 * 16),
        lambda i: MEMBER * 4 + i % 4 + i // 4 * 16,
    ),
    "m8n8k32 s4 u4": (lambda i: (GROUP, MEMBER * 8 + i), lambda i: MEMBER * 8 + i),
    "m16n8k32 s4 u4": (
        lambda i: (GROUP + i // 8 * 8, MEMBER * 8 + i % 8),
        lambda i: MEMBER * 8 + i,
    ),
    "m16n8k64 s4 u4": (
        lambda i: (GROUP + i // 8 % 2 * 8, MEMBER * 8 + i % 8 + i // 16 * 32),
        lambda i: MEMBER * 8 + i % 8 + i // 8 * 32,
    ),
}
SUMS = {"f16": ["f16", "f32"], "bf16": ["f32"], "tf32": ["f32"], "f64": ["f64"]}
FORMS = [
    (key, factor, total)
    for key in FRAGMENTS
    for factor in key.split()[1:]
    for total in SUMS.get(factor, ["s32"])
]


def registers_of(elements, kind):
    """Each lane's elements, packed into its registers."""
    if kind in ("s4", "u4"):
        elements, kind = elements[:, ::2] & 15 | (elements[:, 1::2] & 15) << 4, "u8"
    packed = np.ascontiguousarray(elements.astype(TYPES[kind]))
    return packed.view(np.uint64 if kind == "f64" else np.uint32)


def program(instruction, operands):
    """Loads each lane's row of each operand, runs the instruction, and stores the first operand."""
    bits = 8 * operands[0].itemsize
    lines, stores, vectors = [f".reg .b{bits} %r<99>; .reg .b64 %at<4>; .reg .b32 %lane;"], [], []
    lines.append("mov.u32 %lane, %laneid;")
    for n, operand in enumerate(operands):
        lines.append(f"ld.param.u64 %at{n}, [p{n}];")
        lines.append(f"mad.wide.u32 %at{n}, %lane, {operand[0].nbytes}, %at{n};")
        places = {f"%r{20 * n + i}": f"[%at{n}+{i * bits // 8}]" for i in range(operand.shape[1])}
        lines += [f"ld.b{bits} {name}, {place};" for name, place in places.items()]
        stores = stores or [f"st.b{bits} {place}, {name};" for name, place in places.items()]
        vectors.append(f"{{{', '.join(places)}}}")
    parameters = ", ".join(f".param .u64 p{n}" for n in range(len(operands)))
    body = "\n".join([*lines, instruction.format(*vectors), *stores])
    return f".entry k({parameters}) {{\n{body}\n}}"


@pytest.mark.parametrize(("key", "factor", "total"), FORMS)
def test_mma(key, factor, total):
    (in_a, row_in_b), shape = FRAGMENTS[key], key.split()[0]
    m, n, k = map(int, shape.replace("n", " ").replace("k", " ")[1:].split())
    rng, low = np.random.default_rng(0), 0 if factor[0] == "u" else -7
    a, b, c = (rng.integers(low, 8, extents) for extents in ((m, k), (k, n), (m, n)))
    i = np.arange(m * n // 32)
    in_c = GROUP + i // 2 * 8, MEMBER * 2 + i % 2
    operands = [
        registers_of(c[in_c], total),
        registers_of(a[in_a(np.arange(m * k // 32))], factor),
        registers_of(b[row_in_b(np.arange(k * n // 32)), GROUP], factor),
    ]
    opcode = f"mma.sync.aligned.{shape}.row.col.{total}.{factor}.{factor}.{total}"
    assert not run_ptx(program(opcode + " {0}, {1}, {2}, {0};", operands), *operands).findings
    assert np.array_equal(operands[0].view(TYPES[total]), (a @ b + c)[in_c])


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_ldmatrix(count, is_transposed):
    """Lane i stores row i of a tile, and names row 31 - i."""
    tile = np.arange(256, dtype=np.uint16).reshape(32, 8)
    instruction = (
        ".shared .align 16 .b8 tile[512]; .reg .b32 %row;"
        "mad.lo.u32 %row, %lane, 16, tile; st.shared.v4.b32 [%row], {1}; bar.warp.sync -1;"
        "xor.b32 %row, %lane, 31; mad.lo.u32 %row, %row, 16, tile;"
        f"ldmatrix.sync.aligned.m8n8.x{count}{'.trans' * is_transposed}.shared.b16 {{0}}, [%row];"
    )
    operands = [np.zeros((32, count), np.uint32), tile.view(np.uint32)]
    assert not run_ptx(program(instruction, operands), *operands).findings
    matrices = tile[::-1].reshape(4, 8, 8)[:count]
    if is_transposed:
        matrices = matrices.transpose(0, 2, 1)
    by_lane = matrices.reshape(count, 32, 2).transpose(1, 0, 2)
    assert np.array_equal(operands[0].view(np.uint16).reshape(32, count, 2), by_lane)
