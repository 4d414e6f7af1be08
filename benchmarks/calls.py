"""Calls kernels through `gputool.load` on a CUDA card, and checks what comes back.

    python benchmarks/calls.py {load,streams,tensors} [--device cuda:0] [--profile FILE]

load     NumPy and CuPy arrays, through a catalogue kernel, a .cu file and a Triton kernel
streams  a call is ordered behind the work on the caller's CuPy stream
tensors  PyTorch's tensors, also on a stream of PyTorch's

--rehearsal makes everything tiny, and keeps the tensors on the host.
"""

import argparse
import contextlib
from pathlib import Path

import cupy
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gputool

EXAMPLES = Path(__file__).parent.parent / "examples"
# Doublings that keep a stream busy for long enough that a launch on another would overtake them.
DOUBLINGS = 100


def whole_numbers(*shape):
    """Their sums and products are exact in any order, so results can be compared bit for bit."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def rms_norm_of(x, weight):
    x = x.astype(np.float64)
    return x * weight / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 1e-6)


def check_load(load, extent, _):
    a, b = whole_numbers(extent, extent + 1), whole_numbers(extent + 1, extent + 3)
    gemm = load("gemm")
    assert_array_equal(gemm(a=a, b=b), a @ b)
    assert_array_equal(gemm(a=cupy.asarray(a), b=cupy.asarray(b)).get(), a @ b)

    x = whole_numbers(extent * extent)
    centre = load(EXAMPLES / "cuda_centre")
    # The view starts 4 bytes past an aligned address.
    assert_array_equal(centre(x=cupy.asarray(x)[1:]).get(), x[1:] - x[1:].max())

    rms_norm, weight = load(EXAMPLES / "triton_rms_norm"), whole_numbers(extent + 1)
    y = rms_norm(x=cupy.asarray(a), weight=cupy.asarray(weight))
    assert_allclose(y.get(), rms_norm_of(a, weight), rtol=1e-5)


def check_streams(load, extent, _):
    add, x = load("add"), whole_numbers(8 * extent, 8 * extent)
    # The first call builds the kernel, and a stream would drain in that time.
    add(x=cupy.asarray(x), y=cupy.asarray(x))
    with cupy.cuda.Stream(non_blocking=True):
        doubled = cupy.asarray(x)
        for _ in range(DOUBLINGS):
            doubled = 2 * doubled
        assert_array_equal(add(x=doubled, y=doubled).get(), x * 2.0 ** (DOUBLINGS + 1))


def check_tensors(load, extent, place):
    import torch

    add, x = load("add"), torch.from_numpy(whole_numbers(8 * extent, 8 * extent)).to(place)
    for dtype in (torch.float32, torch.bfloat16):
        total = add(x=x.to(dtype), y=x.to(dtype))
        assert total.device == x.device and torch.equal(total, 2 * x.to(dtype))
    assert torch.equal(add(x=x.T, y=x), x.T + x)

    rms_norm, weight = load(EXAMPLES / "triton_rms_norm"), x[0].clone().requires_grad_()
    expected = rms_norm_of(x.cpu().numpy(), x[0].cpu().numpy())
    assert_allclose(rms_norm(x=x, weight=weight).cpu().numpy(), expected, rtol=1e-5)

    expected = x.cpu() * 2.0 ** (DOUBLINGS + 1)
    with torch.cuda.stream(torch.cuda.Stream(place)) if x.is_cuda else contextlib.nullcontext():
        for _ in range(DOUBLINGS):
            x = 2 * x
        assert torch.equal(add(x=x, y=x).cpu(), expected)


CHECKS = {"load": check_load, "streams": check_streams, "tensors": check_tensors}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--profile", help="a profile with an entry for gemm")
    parser.add_argument("--rehearsal", action="store_true")
    arguments = parser.parse_args()

    def load(kernel):
        profile = arguments.profile if kernel == "gemm" else None
        return gputool.load(kernel, device=arguments.device, profile=profile)

    cupy.cuda.runtime.setDevice(int(arguments.device.removeprefix("cuda:")))
    extent, place = (3, "cpu") if arguments.rehearsal else (1000, arguments.device)
    CHECKS[arguments.check](load, extent, place)
    print(f"{arguments.check}: every result was right on {arguments.device}")


if __name__ == "__main__":
    main()
