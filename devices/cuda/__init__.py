"""The `cuda` and `hip` back ends, and what NVIDIA's own libraries say of a machine."""
