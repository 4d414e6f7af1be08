"""Writes a C header that picks among a profile's entries as `gputool.load` does."""
