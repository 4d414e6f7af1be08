"""The languages that kernels are written in. Each is one `Language`, listed in `table`."""
