"""Builds allocator.cpp against the PyTorch that is installed."""

import ctypes
import functools
import subprocess
import sys
from pathlib import Path
from typing import Any

from gputool.devices.emulated.builds import toolchain
from gputool.emulator.engine.abi import Layout
from gputool.emulator.toolchain import digest
from gputool.hosting.python.outbox import OUTBOX

SOURCE = Path(__file__).with_suffix(".cpp")


def _build(home: Path, flags: list[str], name: str) -> Path:
    cache = toolchain().cache
    with cache.workshop() as folder:
        # conda keeps PyTorch's headers and libraries with all others.
        of_conda = (f"-idirafter{sys.prefix}/include", f"-L{sys.prefix}/lib")
        linked = (f"-L{home / 'lib'}", *of_conda, "-lc10", "-o", str(folder / "built.so"))
        command = ["g++", *flags, f"-I{home / 'include'}", str(SOURCE), *linked]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            OUTBOX.stop(f"g++ does not build against the PyTorch in {home}: {done.stderr[:500]}")
        return cache.keep(folder / "built.so", name)


@functools.cache
def allocator() -> Any:
    torch = sys.modules["torch"]
    home = Path(torch.__file__ or "").parent
    flags = [
        *("-std=c++20", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch._C._GLIBCXX_USE_CXX11_ABI)}",
        f"-DUNWRITTEN_WORD={int(Layout.UNWRITTEN_WORD)}",
    ]
    key = digest(SOURCE.read_bytes(), flags, home, torch.__version__, torch.version.git_version)
    name = f"headers-pytorch-{key}/allocator.so"
    # Its calls are too short to give up the GIL for.
    library = ctypes.PyDLL(str(toolchain().cache.find(name) or _build(home, flags, name)))
    for function in (library.start_of, library.adopt, library.take_freed):
        function.restype = ctypes.c_uint64
    library.start_of.argtypes = library.adopt.argtypes = [ctypes.c_uint64]
    return library
