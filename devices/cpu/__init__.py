"""The `cpu` back end, and the BLAS libraries that it calls."""
