"""The choice of a span's configurations and regions, on made-up losses."""

import itertools
import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gputool.spec.spans import is_inside
from gputool.tuning.spans.rule import Losses, choose

RANGES = {"m": (1, 1000), "n": (1, 1000)}
GRID = np.array(list(itertools.product([1, 10, 100, 1000], repeat=2)))


def chosen(losses, most=None, extents=GRID, default=None):
    losses = np.array(losses, float)
    of_default = np.full(len(losses), 2.0) if default is None else losses[:, default]
    return choose(Losses(extents, losses, of_default), RANGES, most)


def test_winners_that_alternate_like_a_chessboard_are_told_apart():
    winners = [int((m < 50) != (n < 50)) for m, n in GRID]
    regions = chosen(np.eye(2)[::-1][winners])
    assert [len(regions[0]), len(regions[1])] == [2, 2]
    for (m, n), winner in zip(GRID, winners, strict=True):
        assert any(is_inside(region, {"m": m, "n": n}) for region in regions[winner])


def test_a_winner_that_changes_with_the_work_needs_one_cut():
    regions = chosen([[0, 1] if m * n <= 1000 else [1, 0] for m, n in GRID])
    border = regions[0][0]["m*n"][1]
    assert regions[0] == [{**RANGES, "m*n": (1, border)}] and 2500 < border < 4000
    assert regions[1] == [{**RANGES, "m*n": (border + 1, 10**6)}]


def test_a_gain_at_most_sizes_does_not_pay_for_losing_to_the_default():
    losses = [[0, 0.7] if m == 1 else [0.5, 0] for m, _ in GRID]
    assert list(chosen(losses, 1)) == [1] and list(chosen(losses, 1, default=0)) == [0]


def test_the_gap_between_two_sizes_goes_to_the_side_that_risks_less():
    regions = chosen([[0.6, 0] if m < 50 else [0, 2] for m, _ in GRID])
    # Half way in ratio would be 32.
    assert regions[1][0]["m"] in [(1, border) for border in range(10, 16)]


def test_noise_pays_for_no_second_configuration():
    noise = np.random.default_rng(0).uniform(0, 0.04, (len(GRID), 6))
    assert list(chosen(noise).values()) == [[RANGES]]


def test_a_single_configuration_is_the_all_rounder():
    assert list(chosen([[0, 1, 0.2] if m < 50 else [1, 0, 0.2] for m, _ in GRID], 1)) == [2]


def test_one_that_is_valid_here_and_there_comes_before_its_stand_in():
    losses = [[0, math.inf] if (place + place // 4) % 2 else [1, 0] for place in range(len(GRID))]
    assert list(chosen(losses).items()) == [(1, [RANGES]), (0, [RANGES])]


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 20))
def test_the_regions_cover_the_span_once(seed, most, count):
    rng = np.random.default_rng(seed)
    regions = chosen(rng.exponential(0.5, (count, 6)), most, rng.integers(1, 1001, (count, 2)))
    cover, (m, n) = np.zeros((1000, 1000), np.int8), np.ogrid[1:1001, 1:1001]
    for region in itertools.chain(*regions.values()):
        extents = {"m": m, "n": n, "m*n": m * n}
        cover += math.prod(
            (low <= extents[k]) & (extents[k] <= high) for k, (low, high) in region.items()
        )
    assert 1 <= len(regions) <= most and (cover == 1).all()
