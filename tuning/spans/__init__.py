"""Tunes a span of sizes: a few configurations, and the regions that each serves."""
