"""Takes host code out of a CUDA file: build, drop each declaration that fails, and retry."""
