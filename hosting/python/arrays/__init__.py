"""What CuPy and Numba share: device arrays over NumPy's bytes, streams and launches."""
