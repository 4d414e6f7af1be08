import numpy as np


def check(x, peak, rows, cols):
    if peak.min() < 0 or peak.max() >= cols:
        return f"peak runs from {peak.min()} to {peak.max()}, and there are {cols} columns"
    for row in np.flatnonzero(x[np.arange(rows), peak] != x.max(axis=1)):
        return f"x[{row}, {peak[row]}] is not the largest value of its row"
    return None
