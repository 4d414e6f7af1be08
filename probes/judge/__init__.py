"""Decides whether the memory that a run left behind is right."""
