"""The `emu` back end, which runs CUDA and Triton on the emulator."""
