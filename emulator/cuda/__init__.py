"""From CUDA source to PTX, with clang and headers of our own."""
