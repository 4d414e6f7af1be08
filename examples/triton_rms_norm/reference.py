import numpy as np


def rms_norm(x, weight):
    return x * weight / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 1e-6)
