"""What some PTX instructions compute, in Python's exact numbers."""

from fractions import Fraction

import numpy as np


def exact(function):
    """On Python's integers, with the result wrapped."""
    return lambda *columns: [
        function(*row) for row in zip(*(c.tolist() for c in columns), strict=True)
    ]


def quotient(a, b):
    return int(Fraction(a, b)) if b else -1


def signed(a, bits):
    return (a + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1) if bits else 0


def inserted(a, b, start, length):
    mask = (1 << length % 256) - 1 << start % 256
    return b & ~mask | a << start % 256 & mask


def permuted(a, b, c):
    source, nibbles = (b << 32 | a).to_bytes(8, "little"), [c >> 4 * i & 15 for i in range(4)]
    picked = [source[n] if n < 8 else 255 * (source[n - 8] >> 7) for n in nibbles]
    return int.from_bytes(bytes(picked), "little")


def looked_up(a, b, c, table):
    rows = ((a >> i & 1) << 2 | (b >> i & 1) << 1 | c >> i & 1 for i in range(32))
    return sum((table >> row & 1) << i for i, row in enumerate(rows))


def flushed(a):
    return np.where(np.abs(a) < 2.0**-126, a * 0, a)
