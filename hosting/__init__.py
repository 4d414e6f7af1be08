"""`gputool run`: whole programs on the emulator, with a compiler and a runtime of our own."""
