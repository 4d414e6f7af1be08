"""The engine in C, and the Python that builds and starts it."""
