"""Reads and runs users' Python."""
