"""Reads the API's headers, which are the one place that lists its functions, types and numbers."""

import contextlib
import io
import re
from pathlib import Path
from typing import NamedTuple

import cffi

HEADERS = ("cuda_gl_interop.h", "cublasLt.h", "curand.h", "cuda.h")
MARK = "gt_forwarded"
# With these the preprocessor leaves plain declarations, and marks the functions.
FLAGS = (f"-D__GT_API={MARK}", "-D__GT_ONLY_DECLARATIONS", "-D__attribute__(x)=")
_FUNCTION = re.compile(rf"{MARK}\s+([\w\s]+?[\s*]+)(\w+)\s*\(([^;]*)\);")
# The body of a function is not for cffi.
_DEFINITION = re.compile(r"static inline[^{]*\{[^{}]*(\{[^{}]*\}[^{}]*)*\}")


class Function(NamedTuple):
    result: str
    name: str
    parameters: str

    def forwarder(self, number: int) -> str:
        named = (re.findall(r"\w+", part)[-1] for part in self.parameters.split(","))
        arguments = "".join(f", {name}" for name in named if name != "void")
        call = f"({self.result})forward(FIRST_API_CALL + {number}{arguments})"
        return f"{self.result}{self.name}({self.parameters}) {{ return {call}; }}\n"


class Declarations:
    def __init__(self, preprocessed: str, folder: Path) -> None:
        """Of the headers in this folder. cffi knows the C library's types itself."""
        parts = re.split(r'(?m)^# \d+ "(.*)".*$', preprocessed)
        pairs = zip(parts[1::2], parts[2::2], strict=True)
        text = "".join(text for file, text in pairs if file.startswith(str(folder)))
        self.functions = [Function(*found) for found in _FUNCTION.findall(text)]
        self._types = _DEFINITION.sub("", _FUNCTION.sub("", text))

    def forwarders(self) -> str:
        """The C++ of the client's functions."""
        includes = "".join(f"#include <{header}>\n" for header in (*HEADERS, "client.h"))
        return includes + "".join(each.forwarder(i) for i, each in enumerate(self.functions))

    def write_module(self, path: Path) -> None:
        """Python with an `ffi` that has each function's type, and with their names in order."""
        types = (f"typedef {result}(*{name}_f)({rest});\n" for result, name, rest in self.functions)
        ffi = cffi.FFI()
        ffi.cdef(self._types + "".join(types))
        ffi.set_source(path.stem, None)
        with contextlib.redirect_stdout(io.StringIO()):
            ffi.emit_python_code(str(path))
        with path.open("a") as module:
            module.write(f"NAMES = {[function.name for function in self.functions]!r}\n")
