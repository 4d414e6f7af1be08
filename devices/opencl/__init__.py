"""The `opencl` and `oclgrind` back ends, and what is known of their drivers."""
