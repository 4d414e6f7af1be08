"""The vendors' compilers for CUDA and HIP. None of them needs a GPU."""
