"""Reads C and C++ text, and the flags that go with it. It knows nothing of specs or devices."""
