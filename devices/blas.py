"""The name by which kernels import this. It is in their text, and so in their stored hashes."""

from gputool.devices.cpu.blas import open_blas

__all__ = ["open_blas"]
