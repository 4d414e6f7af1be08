"""Builds the engine and the handlers of arithmetic on first use, and keeps them in the cache."""

import contextlib
import ctypes
import functools
import os
import platform
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from gputool.emulator.engine import abi
from gputool.emulator.errors import ToolchainError
from gputool.emulator.toolchain import Toolchain, digest, digest_of_files

SOURCES = Path(__file__).parent
# A warp's 32 lanes fill the widest vectors, which clang would otherwise avoid on Intel's cores.
_X86_FLAGS = ("-march=native", "-mprefer-vector-width=512")
_FLAGS = (
    *("-std=gnu23", "-shared", "-O2", "-g0", "-fwrapv", "-fno-strict-aliasing"),
    *("-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden", "-fno-stack-protector"),
    "-fomit-frame-pointer",
    # A formula that calls the C library is asked to use vectors like any other, and cannot.
    "-Wno-pass-failed",
    *(_X86_FLAGS if platform.machine() in ("x86_64", "AMD64") else ["-mcpu=native"]),
    # Python has the C library loaded, and zig would take many seconds to prepare its own.
    *(["-nostdlib"] if sys.platform == "linux" else []),
    # For work on the engine, such as -fsanitize=address or -Werror.
    *shlex.split(os.environ.get("GPUTOOL_ENGINE_FLAGS", "")),
)
# A handler is C in which this stands for its name.
NAME = "HANDLER_NAME"


class Native:
    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain, self._addresses = toolchain, dict[str, int]()
        self._libraries: dict[str, ctypes.CDLL] = {}
        version = digest(digest_of_files(SOURCES, "*.[ch]"), _FLAGS, toolchain.processor)
        self._folder = f"engine-{version}"

    @functools.cached_property
    def engine(self) -> ctypes.CDLL:
        library = self._load("engine") or self._build(
            "engine", f'#include "engine.c"\n{abi.assertions()}'
        )
        library.work.restype = library.peek.restype = ctypes.c_bool
        library.watch_transfer.restype = None
        address, lane = ctypes.c_uint64, ctypes.c_uint32
        library.peek.argtypes = (ctypes.c_void_p, lane, address, ctypes.c_uint32, ctypes.c_void_p)
        return library

    def addresses(self, handlers: Iterable[str]) -> dict[str, int]:
        """Each is the name of one of the engine's own, or C. New ones are built in one go."""
        missing = {}
        for handler in dict.fromkeys(handlers).keys() - self._addresses.keys():
            is_own = handler.isidentifier()
            name = handler if is_own else f"handler_{digest(handler)}"
            if library := self.engine if is_own else self._library_with(name):
                self._addresses[handler] = _address(library, name)
            else:
                missing[name] = handler
        if missing:
            code = "".join(text.replace(NAME, name) for name, text in sorted(missing.items()))
            batch = digest(code)
            library = self._build(batch, f'#include "handlers.h"\n{code}', missing)
            self._addresses |= {text: _address(library, name) for name, text in missing.items()}
        return self._addresses

    def _library_with(self, name: str) -> ctypes.CDLL | None:
        batch = self._toolchain.cache.find(f"{self._folder}/{name}")
        return self._load(batch.read_text()) if batch else None

    def _load(self, batch: str) -> ctypes.CDLL | None:
        name = f"{self._folder}/{batch}.so"
        if batch not in self._libraries and (library := self._toolchain.cache.find(name)):
            with contextlib.suppress(OSError):
                self._libraries[batch] = ctypes.CDLL(str(library))
        return self._libraries.get(batch)

    def _build(self, batch: str, code: str, handlers: Iterable[str] = ()) -> ctypes.CDLL:
        cache = self._toolchain.cache
        with cache.workshop() as folder:
            (folder / "unit.c").write_text(code)
            words = ("cc", *_FLAGS, f"-I{SOURCES}", "unit.c", "-o", "unit.so")
            if (done := self._toolchain.run(*words, folder=folder)).returncode:
                raise ToolchainError(f"the engine does not build: {done.stderr[:2000]}")
            library = cache.keep(folder / "unit.so", f"{self._folder}/{batch}.so")
            for name in handlers:
                (folder / name).write_text(batch)
                cache.keep(folder / name, f"{self._folder}/{name}")
        try:
            return ctypes.CDLL(str(library))
        except OSError as error:
            raise ToolchainError(f"the engine does not load: {error}") from None


def _address(library: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0
