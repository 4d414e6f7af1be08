"""Triton's code for sm_90 and sm_100 is proven on cards, so right products confirm our layouts."""

from pathlib import Path

import pytest
import yaml
from conftest import run

KERNEL = """import triton
import triton.language as tl

@triton.jit
def product(m, n, k, a, b, c, TILE: tl.constexpr, SPECIALISES: tl.constexpr):
    of_a = tl.make_tensor_descriptor(a, [m, k], [k, 1], [TILE, 64])
    of_b = tl.make_tensor_descriptor(b, [n, k], [k, 1], [TILE, 64])
    of_c = tl.make_tensor_descriptor(c, [m, n], [n, 1], [TILE, TILE])
    row, col = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    sums = tl.zeros((TILE, TILE), tl.float32)
    for front in tl.range(0, k, 64, warp_specialize=SPECIALISES):
        sums = tl.dot(of_a.load([row, front]), of_b.load([col, front]).T, sums)
    of_c.store([row, col], sums.to(tl.float16))
"""
SPEC = {
    **{"name": "product", "source": "kernel.py", "language": "triton", "entry": "product"},
    **{"sizes": {"m": 200, "n": 136, "k": 264}, "reference": "reference.py:product", "depth": "k"},
    "grid": ["ceil_div(m, TILE)", "ceil_div(n, TILE)"],
    "arguments": [
        *({"name": name, "type": "int32", "value": name} for name in "mnk"),
        {"name": "a", "type": "float16", "shape": ["m", "k"], "role": "in"},
        {"name": "b", "type": "float16", "shape": ["n", "k"], "role": "in"},
        {"name": "c", "type": "float16", "shape": ["m", "n"], "role": "out"},
    ],
}


def verified(arch, expect, kernel=KERNEL, **parameters):
    chosen = {"TILE": 128, "SPECIALISES": 0} | parameters
    spec = SPEC | {"parameters": {name: [value] for name, value in chosen.items()}}
    Path("kernel.yaml").write_text(yaml.safe_dump(spec))
    Path("kernel.py").write_text(kernel)
    Path("reference.py").write_text("def product(a, b):\n    return a @ b.T\n")
    case = ("--size", "m=200,n=136,k=264", "--case", "normal")
    return run("verify", ".", "--arch", arch, *case, expect=expect).stdout


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
@pytest.mark.parametrize("how", [{}, {"TILE": 64}, {"SPECIALISES": 1}, {"num_ctas": 2}], ids=str)
def test_a_product_through_descriptors_is_right(arch, how):
    assert "PASSED" in verified(arch, 0, **how)


def test_a_descriptor_that_is_larger_than_its_array_fails():
    larger = KERNEL.replace("(a, [m, k]", "(a, [m + 8, k]")
    assert "past the end of that array" in verified("sm_90", 1, larger)
