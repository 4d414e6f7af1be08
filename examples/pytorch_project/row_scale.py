"""An ordinary PyTorch operator with Triton kernels. Nothing in it knows of gputool."""

import torch
import triton
import triton.language as tl


@triton.jit
def _forward(x, weight, y, row_stride, cols, BLOCK: tl.constexpr):
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * row_stride + at, mask=at < cols)
    tl.store(y + row * cols + at, values * tl.load(weight + at, mask=at < cols), mask=at < cols)


@triton.autotune(
    [triton.Config({"BLOCK": block}) for block in (64, 256)],
    key=["cols"],
    reset_to_zero=["weight_gradient"],
)
@triton.jit
def _weight_gradient(x, dy, weight_gradient, row_stride, cols, BLOCK: tl.constexpr):
    row, at = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + row * row_stride + at, mask=at < cols)
    products = values * tl.load(dy + row * cols + at, mask=at < cols)
    tl.atomic_add(weight_gradient + at, products, mask=at < cols)


class RowScale(torch.autograd.Function):
    """Each row of `x`, times `weight`."""

    @staticmethod
    def forward(ctx, x, weight):
        assert x.is_cuda and x.stride(1) == 1
        ctx.save_for_backward(x, weight)
        (rows, cols), y = x.shape, x.new_empty(x.shape)
        _forward[(rows,)](x, weight, y, x.stride(0), cols, BLOCK=triton.next_power_of_2(cols))
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        (rows, cols), weight_gradient = x.shape, torch.zeros_like(weight)
        _weight_gradient[lambda meta: (rows, triton.cdiv(cols, meta["BLOCK"]))](
            x, dy.contiguous(), weight_gradient, x.stride(0), cols
        )
        return dy * weight, weight_gradient
