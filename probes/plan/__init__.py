"""What to check: configurations, sizes and values. It is plain data, and needs no device."""
