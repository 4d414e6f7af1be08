"""A stand-in for nvcc. It starts for each file, so it imports little."""
