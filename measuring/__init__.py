"""Everything that is timed: benchmarks, a device's peaks, and stress."""
