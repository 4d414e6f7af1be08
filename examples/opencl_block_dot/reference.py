import numpy as np


def block_dot(w, x, rows):
    levels = np.stack([w["pairs"] & 15, w["pairs"] >> 4], axis=-1).reshape(rows, -1, 16) - 8.0
    return (w["scale"][..., None] * levels).reshape(rows, -1) @ x
