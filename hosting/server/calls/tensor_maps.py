"""The driver's functions that make a tensor map."""

from gputool.emulator.errors import Unsupported
from gputool.emulator.tensor_maps import (
    ALIGNMENT_BYTES,
    DATA_TYPES,
    MAP_ALIGNMENT,
    MAX_AXES,
    SWIZZLES,
    Tiling,
)
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.failures import require
from gputool.hosting.server.process import Process


@handles("cuTensorMapEncodeTiled")
def encode(
    process: Process,
    result: int,
    kind: int,
    rank: int,
    address: int,
    extents: int,
    strides: int,
    box: int,
    steps: int,
    interleave: int,
    swizzle: int,
    promotion: int,
    fill: int,
) -> None:
    host = process.host
    require(not result % MAP_ALIGNMENT, f"the tensor map is not aligned to {MAP_ALIGNMENT} bytes")
    require(1 <= rank <= MAX_AXES, f"the tensor map needs from 1 to {MAX_AXES} axes, not {rank}")
    require(address and min(kind, swizzle) >= 0, "its address is null, or an enum is negative")
    if interleave or swizzle >= len(SWIZZLES) or kind >= len(DATA_TYPES):
        raise Unsupported("tensor maps with interleaving, packed types or sm_100's swizzles")
    tiling = Tiling(
        DATA_TYPES[kind],
        host.words(extents, rank),
        host.words(strides, rank - 1) if rank > 1 else [],
        list(host.get(box, "uint32_t", rank)),
        SWIZZLES[swizzle],
        list(host.get(steps, "uint32_t", rank)),
        bool(fill),
    )
    flaw = tiling.flaw(address)
    require(not flaw, f"the tensor map {flaw}")
    host.write(result, tiling.encoded(address))


@handles("cuTensorMapReplaceAddress")
def replace_address(process: Process, result: int, address: int) -> None:
    require(not address % ALIGNMENT_BYTES, f"{address:#x} is not a multiple of {ALIGNMENT_BYTES}")
    process.host.put_word(result, address)


@handles("cuTensorMapEncodeIm2col")
def encode_for_convolution(process: Process, *arguments: int) -> None:
    raise Unsupported("TMA's im2col mode")


@handles("__cudaRefuseEntryPoint")
def refuse_entry_point(process: Process, name: int, length: int) -> None:
    function = process.host.read(name, length).tobytes().decode(errors="replace")
    raise Unsupported(f"the driver API, for `{function}`")
