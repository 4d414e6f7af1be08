"""The right answer for a case, computed in a process of its own."""
