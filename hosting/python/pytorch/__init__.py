"""Makes PyTorch take the CPU for a card."""
