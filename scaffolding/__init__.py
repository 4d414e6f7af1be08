"""Drafts a `kernel.yaml` and a reference, for `gputool init`."""
