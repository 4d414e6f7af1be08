"""The process that serves one program, and that holds all its checks."""
