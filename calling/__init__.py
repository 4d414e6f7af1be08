"""Runs a tuned kernel in the caller's own process, for `gputool.load`."""
