"""Search strategies, trials and sweeps."""
