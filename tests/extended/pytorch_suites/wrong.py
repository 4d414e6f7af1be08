"""Each test's own assertions hold, and its name says what gputool must make of it."""

import pytest
import torch
import triton
import triton.language as tl

from kernels import add_up, doubled, in_blocks, scale, tuned


def ones(*shape):
    return torch.ones(shape, device="cuda")


def test_past_a_storage():
    assert doubled(ones(100), ones(128), n=101)[0] == 2


@pytest.mark.xfail(reason="this must not hide a finding")
def test_past_a_storage_again():
    assert doubled(ones(100), ones(128), n=101)[0] == 3


def test_past_a_view():
    assert doubled(ones(64), ones(4, 16)[:, :15], n=60)[0, 0] == 2


def test_sum_into_empty():
    add_up[(1,)](ones(64), torch.empty(1, device="cuda"), 64, BLOCK=64)


def test_views_that_overlap():
    x = ones(300)
    doubled(x[:200], x[64:264])


def test_autotuning_in_place():
    x = ones(100)
    tuned(scale)[in_blocks(100)](x, x, 100, 3.0)


@triton.jit
def scale_up_to_64(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, 64)
    tl.store(y + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)


def test_another_configuration():
    y = torch.zeros(256, device="cuda")
    tuned(scale_up_to_64)[in_blocks(256)](ones(256), y, 256)
    assert y.eq(2).all()


def test_unchecked_past_the_budget():
    try:
        doubled(ones(2**22))
    except Exception:
        pytest.skip("this must not be reached")


def test_unchecked_for_a_later_card():
    doubled(ones(64), torch.empty(64, device="cuda", dtype=torch.float8_e4m3fn))


def test_plain_failure():
    assert doubled(ones(64))[0] == 3


def test_right_after_all_that():
    assert doubled(ones(64))[63] == 2
