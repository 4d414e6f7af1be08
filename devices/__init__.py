"""Back ends, and the supervised worker that runs kernels on them."""
