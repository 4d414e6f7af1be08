import numpy as np


def histogram(n, bytes, counts):
    return counts + np.bincount(bytes, minlength=256)
