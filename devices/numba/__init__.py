"""Numba's `@cuda.jit` kernels, for the emulator and for a card."""
