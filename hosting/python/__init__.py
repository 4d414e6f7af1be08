"""Runs the kernels of a Python program on an emulator inside its own process."""
