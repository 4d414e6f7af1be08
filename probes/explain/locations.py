"""Says where in an output the wrong elements lie, and what they hold."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
MAP_SIDE = 64
MOST_LISTED = 4
# Fewer wrong elements than this share a ratio or a period by chance.
EVIDENCE = 3
LONGEST_SHIFT = 2


def draw(wrong: Mask) -> list[str]:
    shares = wrong.reshape(-1, wrong.shape[-1]).astype(np.float32)
    for axis, length in enumerate(shares.shape):
        edges = np.linspace(0, length, min(length, MAP_SIDE) + 1).astype(int)
        counts = np.expand_dims(np.diff(edges), 1 - axis)
        shares = np.add.reduceat(shares, edges[:-1], axis) / counts
    return ["".join(map(str, row)) for row in np.ceil(9 * shares.clip(0, 1)).astype(int)]


def where(wrong: Mask, tiles: Sequence[int]) -> str:
    """A region that holds every wrong element, or nothing if none is simple."""
    if wrong.all():
        return ""
    nouns = {1: ["element"], 2: ["row", "column"]}.get(wrong.ndim)
    found, share = [], 1.0
    for axis, length in enumerate(wrong.shape):
        hit = np.flatnonzero(np.moveaxis(wrong, axis, 0).reshape(length, -1).any(axis=1))
        if hit.size < length and (
            text := _along(hit, length, nouns[axis] if nouns else "position", tiles)
        ):
            found.append(text if nouns else f"{text} of axis {axis}")
            share *= hit.size / length
    along_axes = f"in {', and in '.join(found)}" if found else ""
    # A triangle spares one column, which is not what there is to say about it.
    return along_axes if share < 0.9 else next(_across(wrong), along_axes)


def _plural(count: int, noun: str) -> str:
    return noun if count == 1 else f"{count:,} {noun}s"


def _along(hit: NDArray[np.intp], length: int, noun: str, tiles: Sequence[int]) -> str:
    first, last = int(hit[0]), int(hit[-1])
    span = last - first + 1
    if span == hit.size and length - 1 == last:
        return f"the last {_plural(span, noun)}"
    if span == hit.size and first == 0:
        return f"the first {_plural(span, noun)}"
    if span == hit.size and span in tiles and span > 1 and first % span == 0:
        return f"{noun}s {first} to {last}, which are block {first // span} of those of {span}"
    if period := _period(hit, length):
        residues = np.unique(hit % period)
        return f"the {noun}s whose index modulo {period} is {_listed(residues, 'or')}"
    if hit.size <= MOST_LISTED or span == hit.size:
        return f"{noun}{'s' if hit.size > 1 else ''} {_listed(hit, 'and')}"
    return f"{noun}s {first} to {last}" if span < length * 0.8 else ""


def _listed(numbers: NDArray[np.intp], joint: str) -> str:
    *most, last = map(str, numbers)
    if len(most) > 1 and np.ptp(numbers) == len(most):
        return f"{most[0]} to {last}"
    return f"{', '.join(most)} {joint} {last}" if most else last


def _period(hit: NDArray[np.intp], length: int) -> int | None:
    """The one in which runs of wrong elements start, if they fill the same places in each."""
    starts = hit[np.diff(hit, prepend=-2) > 1]
    if starts.size < EVIDENCE:
        return None
    gaps = np.diff(starts[:64])
    for period in sorted({int(np.median(gaps)), *np.cumsum(gaps[1 : 1 + MOST_LISTED]).tolist()}):
        residues = np.unique(hit % period)
        is_simple = residues.size <= MOST_LISTED or np.ptp(residues) + 1 == residues.size
        places = np.isin(np.arange(hit[0], length) % period, residues).sum()
        if residues.size < period < length / 2 and is_simple and hit.size > 0.9 * places:
            return period
    return None


def _across(wrong: Mask) -> Iterator[str]:
    if wrong.ndim == 2 and wrong.sum() >= EVIDENCE:
        rows, columns = np.nonzero(wrong)
        # The edges of a tiled kernel make the shape of an L.
        tall, wide = int((~wrong.all(axis=1)).sum()), int((~wrong.all(axis=0)).sum())
        if 2 * tall * wide > wrong.size and ((rows >= tall) | (columns >= wide)).all():
            edges = _plural(len(wrong) - tall, "row"), _plural(wrong.shape[1] - wide, "column")
            yield "in the last {} or the last {}".format(*edges)
        for side, holds in (("above", np.less), ("below", np.greater), ("on", np.equal)):
            # In a wide array, nearly every element is above it.
            share = holds.outer(np.arange(len(wrong)), np.arange(wrong.shape[1])).mean()
            if holds(rows, columns).all() and share < 0.75:
                yield f"{side} the diagonal"
    if wrong.ndim > 1 and (text := _along(np.flatnonzero(wrong), wrong.size, "element", ())):
        yield f"in {text}, counted through the whole array"


def what(got: NDArray[Any], want: NDArray[Any], wrong: Mask, closeness: float) -> str:
    """What all the wrong elements have in common. `closeness` is relative."""
    with np.errstate(all="ignore"):
        return next(
            _likenesses(got.astype(np.float64), want.astype(np.float64), wrong, closeness), ""
        )


def _likenesses(
    got: NDArray[Any], want: NDArray[Any], wrong: Mask, closeness: float
) -> Iterator[str]:
    got_wrong, due = got[wrong], want[wrong]

    def equals(other: Any) -> bool:
        return bool((np.abs(got_wrong - other) <= closeness * np.abs(other)).all())

    if not got_wrong.any():
        yield "zero"
    if np.isnan(got_wrong).all():
        yield "NaN"
    if equals(-due):
        yield "of the wrong sign"
    if np.unique(due).size < EVIDENCE:
        return
    if (got_wrong == got_wrong[0]).all():
        yield f"all {got_wrong[0]:.6g}"
    for axis, length in enumerate(want.shape):
        for shift in (step * sign for step in range(1, LONGEST_SHIFT + 1) for sign in (1, -1)):
            # At the edge there is no such neighbour.
            source = np.nonzero(wrong)[axis] + shift
            inside = (source >= 0) & (source < length)
            neighbours = np.where(inside, np.roll(want, -shift, axis)[wrong], got_wrong)
            if inside.sum() >= max(EVIDENCE, inside.size / 2) and equals(np.nan_to_num(neighbours)):
                along = f" along axis {axis}" if want.ndim > 1 else ""
                yield f"the values due {abs(shift)} {'later' if shift > 0 else 'earlier'}{along}"
    if want.ndim == 2 and len(set(want.shape)) == 1 and equals(want.T[wrong]):
        yield "transposed"
    if equals((ratio := np.median(got_wrong / due)) * due) and abs(ratio - 1) > 10 * closeness:
        yield f"{ratio:.4g} times what they should be"
    offset = np.median(got_wrong - due)
    if (np.abs(got_wrong - due - offset) <= closeness * abs(offset)).all():
        yield f"off by {offset:+.4g}"
