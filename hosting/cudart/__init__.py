"""The headers and the library that a program is built with."""
