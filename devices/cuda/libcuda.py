"""Asks NVIDIA's driver library whether CUDA starts. Call it in a child: it can crash or hang."""

import ctypes
import sys
from dataclasses import dataclass

from gputool.devices.symbols import file_of

LIBCUDA = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
# Of CUdevice_attribute.
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


@dataclass(frozen=True)
class CudaCard:
    name: str
    # 86 for sm_86.
    capability: int


@dataclass(frozen=True)
class Libcuda:
    # As the dynamic linker spelled it. None if it did not load.
    path: str | None = None
    # What cuInit returned. None if it could not be called, or did not return.
    result: int | None = None
    # Why there is no result.
    problem: str = ""
    # The newest CUDA that it supports, as 12040 for 12.4.
    cuda_version: int = 0
    # Only those that CUDA_VISIBLE_DEVICES leaves.
    cards: tuple[CudaCard, ...] = ()

    @property
    def starts(self) -> bool:
        return self.result == 0


def start_libcuda(file: str = LIBCUDA) -> Libcuda:
    """It opens no context, so it takes no memory on a card."""
    try:
        library = ctypes.CDLL(file)
        path = file_of(library.cuInit) or file
    except (OSError, AttributeError) as error:
        return Libcuda(problem=str(error))
    result = library.cuInit(0)
    version = _ask(library, "cuDriverGetVersion")
    return Libcuda(path, result, cuda_version=version, cards=() if result else _cards(library))


def _ask(library: ctypes.CDLL, query: str, *arguments: int) -> int:
    """0 where the driver gives no answer."""
    answer = ctypes.c_int()
    if hasattr(library, query):
        getattr(library, query)(ctypes.byref(answer), *arguments)
    return answer.value


def _cards(library: ctypes.CDLL) -> tuple[CudaCard, ...]:
    cards = []
    for index in range(_ask(library, "cuDeviceGetCount")):
        device = _ask(library, "cuDeviceGet", index)
        major = _ask(library, "cuDeviceGetAttribute", CAPABILITY_MAJOR, device)
        minor = _ask(library, "cuDeviceGetAttribute", CAPABILITY_MINOR, device)
        name = ctypes.create_string_buffer(f"GPU {index}".encode(), 256)
        if hasattr(library, "cuDeviceGetName"):
            library.cuDeviceGetName(name, len(name), device)
        if major:
            cards.append(CudaCard(name.value.decode(errors="replace"), 10 * major + minor))
    return tuple(cards)
