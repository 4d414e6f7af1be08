"""A stand-in for CuPy. Its arrays are NumPy's underneath, and its kernels are emulated."""
