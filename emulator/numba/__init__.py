"""Turns the LLVM IR that Numba writes for NVIDIA's compiler into IR that clang takes."""
