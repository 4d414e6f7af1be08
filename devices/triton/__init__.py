"""Builds Triton kernels with Triton's own compiler, for a card or for the emulator."""
