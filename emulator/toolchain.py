"""The clang in the `ziglang` wheel, and the folder in which its work is kept."""

import hashlib
import importlib.util
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from gputool.emulator.cache import Cache
from gputool.emulator.errors import ToolchainError


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def digest_of_files(folder: Path, pattern: str) -> str:
    return digest(*(file.read_bytes() for file in sorted(folder.rglob(pattern)) if file.is_file()))


@dataclass(frozen=True)
class Toolchain:
    cache: Cache
    # Differs between processors that cannot run each other's code.
    processor: str

    @property
    def home(self) -> Path:
        found = getattr(importlib.util.find_spec("ziglang"), "origin", None)
        if not found:
            raise ToolchainError("ziglang is not installed")
        return Path(found).parent

    @property
    def version(self) -> object:
        """Differs between two compilers that have stood in one place."""
        facts = (self.home / "__init__.py").stat()
        return self.home, facts.st_size, facts.st_mtime_ns

    def run(
        self, *words: str | Path, folder: Path, cwd: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        """`folder` is for zig's own files, and is the current one unless another is given."""
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(folder / "zig"))
        # With these clang would find an installed SDK's headers.
        inherited = {name: value for name, value in os.environ.items() if not _adds_headers(name)}
        try:
            return subprocess.run(
                [self.home / "zig", *words],
                cwd=cwd or folder,
                env=inherited | caches,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        except OSError as error:
            raise ToolchainError(f"the compiler does not start: {error}") from None


def _adds_headers(variable: str) -> bool:
    return variable == "CPATH" or variable.endswith("_INCLUDE_PATH")
