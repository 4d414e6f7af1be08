"""Makes Triton compile for the emulator, and launch on it."""
