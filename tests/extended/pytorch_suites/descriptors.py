"""Tensor descriptors that are made on the host, and in a kernel."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

triton.set_allocator(lambda nbytes, *_: torch.empty(nbytes, dtype=torch.int8, device="cuda"))


@triton.jit
def double(source, y, rows):
    target = tl.make_tensor_descriptor(y, [rows, 64], [64, 1], [16, 64])
    row = tl.program_id(0) * 16
    target.store([row, 0], 2 * source.load([row, 0]))


def test_descriptors():
    assert torch.cuda.get_device_capability() == (9, 0)
    x, y = torch.randn(40, 64, device="cuda"), torch.empty(40, 64, device="cuda")
    double[(3,)](TensorDescriptor.from_tensor(x, [16, 64]), y, 40)
    assert torch.equal(y, 2 * x)
