"""GEMM on the `cpu` device: the library BLAS, with THREADS threads."""

from typing import Any

from gputool.devices.blas import open_blas
from gputool.devices.protocol import DeviceInfo


def gemm(
    alpha: float, beta: float, a: Any, b: Any, c: Any, device: DeviceInfo, **chosen: Any
) -> None:
    library = open_blas(device.blas[chosen["BLAS"]])
    with library.threads(chosen["THREADS"]):
        for left, right, result in zip(a, b, c, strict=True):
            library.gemm(alpha, left, right, beta, result)
