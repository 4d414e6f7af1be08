import numpy as np


def row_norm(rows, cols, x):
    return np.linalg.norm(x, axis=1)
