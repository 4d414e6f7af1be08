"""Reads a Triton kernel from its file, or from the caller's process."""
