"""Gives Numba a device whose kernels run on the emulator."""
