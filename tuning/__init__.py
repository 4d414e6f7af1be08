"""Search strategies, timing and the sweep."""
