"""Turns failing runs into a few small failures, each with a cause that was tested."""
