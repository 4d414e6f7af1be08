"""Arrays, and the texture and surface objects that the header's functions read through."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from gputool.emulator.errors import Unsupported
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.failures import CallFailed, Misuse, require
from gputool.hosting.server.heap import Buffer, Memory
from gputool.hosting.server.process import Process
from gputool.hosting.server.transfers import Rows

FLOAT = 2
WRAP, CLAMP, MIRROR = 0, 1, 2
OBJECT_NAME = "a texture or surface object"


class Format(NamedTuple):
    channel_bytes: int
    channels: int
    kind: int

    @property
    def texel_bytes(self) -> int:
        return self.channel_bytes * self.channels

    @property
    def description(self) -> list[int]:
        return [*(8 * self.channel_bytes * (i < self.channels) for i in range(4)), self.kind]


def _format_of(description: Any) -> Format:
    bits = [each for each in (description.x, description.y, description.z, description.w) if each]
    is_valid = len(bits) in (1, 2, 4) and len(set(bits)) == 1 and bits[0] in (8, 16, 32)
    require(
        is_valid,
        "a texel has 1, 2 or 4 channels, all of 8, 16 or 32 bits",
        "InvalidChannelDescriptor",
    )
    return Format(bits[0] // 8, len(bits), description.f)


@dataclass(frozen=True)
class Array:
    """Its rows lie one after the other."""

    buffer: Buffer
    format: Format
    # As it was asked for, with 0 for an axis that it lacks.
    extent: tuple[int, ...]
    flags: int

    @property
    def texel_bytes(self) -> int:
        return self.format.texel_bytes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(max(each, 1) for each in self.extent)

    @property
    def pitch(self) -> int:
        return self.extent[0] * self.texel_bytes

    def rows(self, x: int, y: int, z: int, width: int, height: int, depth: int) -> Rows:
        """`x` and `width` are in bytes."""
        _, rows, slices = self.shape
        if x + width > self.pitch or y + height > rows or z + depth > slices:
            reason = (
                f"{width:,} bytes by {height:,} by {depth:,}, from ({x}, {y}, {z}), are not all "
                f"in an array of {self.pitch:,} bytes by {rows:,} by {slices:,}"
            )
            raise Misuse("out_of_bounds", reason, self.buffer.address)
        return Rows(
            self.buffer.address + (z * rows + y) * self.pitch + x,
            width,
            height,
            self.pitch,
            depth,
            rows * self.pitch,
        )


@handles("cudaMalloc3DArray")
def allocate(
    process: Process, result: int, description: int, extent: tuple[int, ...], flags: int
) -> None:
    owner = process.host.get(description, "struct cudaChannelFormatDesc")
    texel = _format_of(owner[0])
    require(extent[0], "the array has no width")
    nbytes = texel.texel_bytes * math.prod(max(each, 1) for each in extent)
    buffer = process.heap.allocate(nbytes, Memory.DEVICE, process.call)
    process.host.put_word(result, process.handle_for(Array(buffer, texel, extent, flags)))


@handles("cudaMallocArray")
def allocate_flat(
    process: Process, result: int, description: int, width: int, height: int, flags: int
) -> None:
    allocate(process, result, description, (width, height, 0), flags)


@handles("cudaFreeArray")
def free(process: Process, handle: int) -> None:
    if handle:
        array = process.destroy(handle, Array, "array")
        process.timeline.wait_for_all()
        process.heap.free(array.buffer, process.call)


@handles("cudaArrayGetInfo")
def describe(process: Process, description: int, extent: int, flags: int, handle: int) -> None:
    array = process.held(handle, Array, "array")
    for result, kind, value in (
        (description, "struct cudaChannelFormatDesc", array.format.description),
        (extent, "struct cudaExtent", array.extent),
        (flags, "unsigned", array.flags),
    ):
        if result:
            process.host.put(result, kind, value)


@handles("cudaGetChannelDesc")
def channels(process: Process, description: int, handle: int) -> None:
    describe(process, description, 0, 0, handle)


def _resource(process: Process, address: int) -> tuple[dict[str, Any], Array | None]:
    """The fields of a `__gt_texture` that say where its texels are."""
    host, array = process.host, None
    owner = host.get(address, "struct cudaResourceDesc")
    kind, place = process.interface.name_of("cudaResourceType", owner[0].resType), owner[0].res
    if kind == "cudaResourceTypeArray":
        array = process.held(host.number(place.array.array), Array, "array")
        texel, start, pitch, extent = array.format, array.buffer.address, array.pitch, array.shape
    elif kind == "cudaResourceTypeLinear":
        texel, start, pitch = (
            _format_of(place.linear.desc),
            host.number(place.linear.devPtr),
            place.linear.sizeInBytes,
        )
        extent = (pitch // texel.texel_bytes, 1, 1)
    elif kind == "cudaResourceTypePitch2D":
        texel, start, pitch = (
            _format_of(place.pitch2D.desc),
            host.number(place.pitch2D.devPtr),
            place.pitch2D.pitchInBytes,
        )
        extent = (place.pitch2D.width, place.pitch2D.height, 1)
        require(
            pitch % 32 == 0, f"a texture's pitch is a multiple of 32 bytes, and this is {pitch:,}"
        )
    else:
        raise Unsupported("mipmaps")
    if process.heap.holding(start, 0) is None:
        raise Misuse("wrong_pointer", "its texels are in the host's pageable memory")
    return {
        "texels": host.pointer(start),
        "pitch": pitch,
        "extent": extent,
        **texel._asdict(),
    }, array


def _create(process: Process, result: int, fields: dict[str, Any]) -> None:
    ffi = process.interface.ffi
    content = ffi.buffer(ffi.new("struct __gt_texture *", fields))[:]
    process.host.put_word(
        result, process.heap.add_constant(content, OBJECT_NAME, process.call).address
    )


@handles("cudaCreateTextureObject")
def create_texture(process: Process, result: int, resource: int, sampling: int, view: int) -> None:
    if view:
        raise Unsupported("views of a texture's resource")
    fields, _ = _resource(process, resource)
    owner = process.host.get(sampling, "struct cudaTextureDesc")
    how, is_float = owner[0], fields["kind"] == FLOAT
    if how.sRGB:
        raise Unsupported("sRGB textures")
    require(
        not how.filterMode or is_float or how.readMode,
        "integers that are read as such cannot be filtered",
        "InvalidFilterSetting",
    )
    require(
        not how.readMode or is_float or fields["channel_bytes"] < 4,
        "32-bit integers cannot be normalised",
        "InvalidNormSetting",
    )
    # Only normalised coordinates wrap.
    modes = [
        CLAMP if mode in (WRAP, MIRROR) and not how.normalizedCoords else mode
        for mode in how.addressMode
    ]
    fields |= {
        "address_mode": modes,
        "filter_mode": how.filterMode,
        "is_normalized": how.normalizedCoords,
    }
    _create(process, result, fields | {"border": list(how.borderColor)})


@handles("cudaCreateSurfaceObject")
def create_surface(process: Process, result: int, resource: int) -> None:
    fields, array = _resource(process, resource)
    require(array, "a surface needs an array")
    _create(process, result, fields)


@handles("cudaDestroyTextureObject", "cudaDestroySurfaceObject")
def destroy(process: Process, address: int) -> None:
    if not address:
        return
    buffer = process.heap.near(address)
    if not (buffer and buffer.allocation and buffer.allocation.name == OBJECT_NAME):
        raise CallFailed("InvalidValue", "the object was never created, or has been destroyed")
    process.heap.free(buffer, process.call)


_GRAPHICS = """GLRegisterBuffer GLRegisterImage MapResources UnmapResources ResourceSetMapFlags
    ResourceGetMappedPointer SubResourceGetMappedArray UnregisterResource"""


@handles(*(f"cudaGraphics{name}" for name in _GRAPHICS.split()))
def use_graphics(process: Process, *arguments: int) -> None:
    # Programs that opened no window still clean up after one.
    if arguments != (0,):
        raise Unsupported(f"graphics interoperability, for `{process.call.name}`")
