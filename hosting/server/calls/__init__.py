"""The functions of the runtime API and of its libraries. Each module adds its own to the table."""

from gputool.hosting.server.calls import (
    allocations,
    blas,
    blas_lt,
    copies,
    devices,
    errors,
    graphs,
    launches,
    random_numbers,
    streams,
    tensor_maps,
    textures,
)
from gputool.hosting.server.calls.table import HANDLERS

__all__ = [
    "HANDLERS",
    "allocations",
    "blas",
    "blas_lt",
    "copies",
    "devices",
    "errors",
    "graphs",
    "launches",
    "random_numbers",
    "streams",
    "tensor_maps",
    "textures",
]
