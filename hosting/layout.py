"""Where the parts of a run find each other: the toolkit's folder, and the environment."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path

# The name of the supervisor's socket. The client in C++ reads it too.
SOCKET_VARIABLE = "GPUTOOL_RUN"
# For the stand-in nvcc: further flags as JSON, and the architecture that the user chose.
FLAGS_VARIABLE, ARCHITECTURE_VARIABLE = "GPUTOOL_RUN_FLAGS", "GPUTOOL_RUN_ARCH"
# For a Python: the run's settings, as JSON.
SETTINGS_VARIABLE = "GPUTOOL_RUN_SETTINGS"
PYTHON_CACHES = "python-caches"
# The first byte on a connection: a program, one forked after it used CUDA, or a Python, which is
# its own server.
PROGRAM, FORKED_PROGRAM, PYTHON = b"P", b"F", b"Y"
# The same from the compiler: the emulator lacks something, or the source has an error.
LACK, COMPILER_ERROR = b"C", b"E"


@dataclass(frozen=True)
class Toolkit:
    root: Path

    @property
    def compiler(self) -> Path:
        return self.root / "bin/nvcc"

    @property
    def include(self) -> Path:
        return self.root / "include"

    @property
    def libraries(self) -> Path:
        return self.root / "lib64"

    @property
    def runtime(self) -> Path:
        return self.libraries / "gputool_runtime.so"

    @property
    def interface(self) -> Path:
        return self.root / "interface.py"

    @property
    def system_headers(self) -> Path:
        return self.root / "system_headers.json"

    @property
    def make_prelude(self) -> Path:
        return self.root / "for_make/prelude.mk"

    @property
    def pytorch_headers(self) -> Path:
        return self.root / "for_pytorch"

    @property
    def python_caches(self) -> Path:
        """Beside the toolkit, which is replaced whole."""
        return self.root.with_name(PYTHON_CACHES)

    @property
    def stamp(self) -> Path:
        return self.root / "version"


def tell_supervisor(greeting: bytes, text: str) -> None:
    """From the compiler, if it runs under one."""
    with socket.socket(socket.AF_UNIX) as supervisor:
        if supervisor.connect_ex("\0" + os.environ.get(SOCKET_VARIABLE, "")) == 0:
            supervisor.sendall(greeting + text.encode(errors="replace"))
