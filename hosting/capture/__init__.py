"""Describes the kernels that a program launched, each in a `kernel.yaml`."""
