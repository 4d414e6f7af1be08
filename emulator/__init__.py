"""Runs PTX on a CPU a warp at a time, and checks every access. It knows nothing of specs.

A client starts from `context.Context`.
"""
