"""Correctness: cases, guards, tolerance and sanitizers."""
