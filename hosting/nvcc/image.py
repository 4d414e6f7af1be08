"""What the compiler puts into an object in place of a fat binary, and the server takes out."""

import dataclasses
import json
import struct
import zlib
from dataclasses import dataclass, field

# The last byte goes up when a field changes. client/launches.cpp reads the header too.
MAGIC = b"gputool1"
_HEADER = struct.Struct("<8sII")


@dataclass(frozen=True)
class Image:
    # Every path here is absolute, and so are those in the IR.
    source: str
    ir: str
    # That of the emulated card, and the one that `__CUDA_ARCH__` told the code.
    capability: int
    compiled_for: int
    # Those that decide what the device code is.
    flags: list[str]
    fuses: bool
    is_relocatable: bool = False
    has_stream_per_thread: bool = False
    # The folders of headers that are not the user's own.
    libraries: list[str] = field(default_factory=list)
    managed_variables: list[str] = field(default_factory=list)
    # The variables that a card's build would not have in constant memory.
    unasked_constants: list[str] = field(default_factory=list)
    # As FILE:LINE. Where the result of a call to the API is dropped, and where a struct is copied.
    dropped_results: list[str] = field(default_factory=list)
    struct_copies: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    # Why a card would run other code, if it would.
    unchecked: str | None = None

    def packed(self) -> bytes:
        content = zlib.compress(json.dumps(dataclasses.asdict(self)).encode(), 1)
        return _HEADER.pack(MAGIC, len(content), bool(self.managed_variables)) + content


def unpacked(data: bytes) -> Image | None:
    """None if another compiler, or another version of this one, made it."""
    if not data.startswith(MAGIC):
        return None
    return Image(**json.loads(zlib.decompress(data[_HEADER.size :])))
