"""Many devices and many machines: where work runs."""
