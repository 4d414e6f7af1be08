"""The words and the picture for a set of wrong elements."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from gputool.probes.explain.locations import MAP_SIDE, draw, what, where

ROWS, COLUMNS = np.indices((40, 70))
WANT = np.random.default_rng(0).standard_normal((40, 40))
LOWER_HALF = ROWS[:, :40] >= 20


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (COLUMNS >= 64, "in the last 6 columns"),
        (ROWS == 0, "in the first row"),
        ((ROWS == 3) & (COLUMNS == 9), "in row 3, and in column 9"),
        (COLUMNS % 4 == 3, "in the columns whose index modulo 4 is 3"),
        (COLUMNS // 16 == 2, "in columns 32 to 47, which are block 2 of those of 16"),
        ((ROWS >= 32) | (COLUMNS >= 64), "in the last 8 rows or the last 6 columns"),
        (ROWS >= 0, ""),
        (np.random.default_rng(0).random((40, 70)) < 0.5, ""),
    ],
)
def test_a_simple_region_is_named(wrong, words):
    assert where(wrong, [16]) == words


@pytest.mark.parametrize(
    ("got", "words"),
    [
        (0 * WANT, "zero"),
        (-WANT, "of the wrong sign"),
        (2.5 * WANT, "2.5 times what they should be"),
        (WANT + 3, "off by +3"),
        (np.roll(WANT, -1, 1), "the values due 1 later along axis 1"),
        (WANT.T, "transposed"),
        (WANT**2, ""),
    ],
)
def test_a_simple_content_is_named(got, words):
    assert what(got, WANT, LOWER_HALF, 1e-4) == words


@given(arrays(bool, array_shapes(max_dims=3, max_side=90)).filter(np.any))
def test_a_map_shows_something_wrong_exactly_where_there_is(wrong):
    cells = np.array([[int(digit) for digit in row] for row in draw(wrong)])
    assert max(cells.shape) <= MAP_SIDE and cells.any() and isinstance(where(wrong, [4]), str)
    if cells.size == wrong.size:
        assert (cells.ravel() == 9 * wrong.ravel()).all()


@given(st.integers(3, 64), st.integers(0, 63), st.integers(4, 30))
def test_any_period_is_found(period, residue, laps):
    wrong = np.arange(period * laps) % period == residue % period
    assert where(wrong, []).endswith(f"modulo {period} is {residue % period}")


@pytest.mark.parametrize(("height", "is_said"), [(40, True), (3, False)])
def test_the_diagonal_is_named_only_where_it_says_something(height, is_said):
    wrong = (ROWS < COLUMNS) & (np.random.default_rng(0).random((40, 70)) < 0.5)
    assert ("above the diagonal" in where(wrong[:height], [16])) == is_said
