"""Triton kernels for the suites in this folder, which test_run_pytorch.py runs."""

import triton
import triton.language as tl


@triton.jit
def scale(x, y, n, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, factor * tl.load(x + at, mask=at < n), mask=at < n)


@triton.jit
def add_up(x, total, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at, mask=at < n, other=0)))


def doubled(x, y=None, n=None):
    y, n = x.new_empty(x.shape) if y is None else y, n or x.numel()
    scale[(triton.cdiv(n, 64),)](x, y, n, 2.0, BLOCK=64)
    return y


def tuned(kernel, blocks=(64, 128), **keywords):
    configurations = [triton.Config({"BLOCK": block}) for block in blocks]
    return triton.autotune(configurations, key=["n"], **keywords)(kernel)


def in_blocks(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)
