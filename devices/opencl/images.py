"""OpenCL images, filled from the buffers that hold their arrays."""

import functools
from typing import Any

import numpy as np
import pyopencl as cl

from gputool.devices.opencl.programs import faults
from gputool.devices.protocol import Buffer, Residence
from gputool.devices.signatures import mismatch
from gputool.devices.status import KernelFault, Status
from gputool.spec.plan import Array, Formal, Memory

_ORDERS = {1: cl.channel_order.R, 2: cl.channel_order.RG, 4: cl.channel_order.RGBA}
# For each kind of image, the device's limit on each axis, the fastest first.
_LIMITS = {
    "image1d_t": ("image2d_max_width",),
    "image1d_buffer_t": ("image_max_buffer_size",),
    "image1d_array_t": ("image2d_max_width", "image_max_array_size"),
    "image2d_t": ("image2d_max_width", "image2d_max_height"),
    "image2d_array_t": ("image2d_max_width", "image2d_max_height", "image_max_array_size"),
    "image3d_t": ("image3d_max_width", "image3d_max_height", "image3d_max_depth"),
}


def _channel_type(formal: Formal) -> Any:
    dtype = np.dtype(formal.dtype)
    if dtype.kind == "f":
        return cl.channel_type.FLOAT if dtype.itemsize == 4 else cl.channel_type.HALF_FLOAT
    signs = ("UNORM", "SNORM") if formal.memory is Memory.NORMALIZED else ("UNSIGNED", "SIGNED")
    return getattr(cl.channel_type, f"{signs[dtype.kind == 'i']}_INT{8 * dtype.itemsize}")


def image_of(queue: Any, kind: str, formal: Formal, array: Array, buffer: Buffer) -> Residence:
    """`kind` is the parameter's type, such as image2d_t."""
    if kind not in _LIMITS or not queue.device.image_support:
        raise KernelFault(Status.UNSUPPORTED, f"it needs an {kind}, which the device cannot have")
    rank = len(_LIMITS[kind])
    extents, (channels, *rest) = array.shape[:rank][::-1], array.shape[rank:] or (1,)
    if len(extents) < rank or rest or channels not in _ORDERS:
        wanted = f"an {kind} has {rank} axes, and may have another for 1, 2 or 4 channels"
        raise mismatch(f"{array.name} has shape {list(array.shape)}, but {wanted}")
    limits = [getattr(queue.device, name) for name in _LIMITS[kind]]
    if not all(0 < extent <= limit for extent, limit in zip(extents, limits, strict=True)):
        most = " x ".join(map(str, reversed(limits)))
        raise KernelFault(Status.PAST_CAPACITY, f"{array.name} is past an image's limit of {most}")
    form = cl.ImageFormat(_ORDERS[channels], _channel_type(formal))
    access, object_type = cl.mem_flags.READ_WRITE, getattr(cl.mem_object_type, kind[:-2].upper())
    if form not in cl.get_supported_image_formats(queue.context, access, object_type):
        raise KernelFault(Status.UNSUPPORTED, f"it needs an {form}, which the device cannot have")
    with faults(Status.LAUNCH_FAILED):
        store = cl.Buffer(queue.context, access, array.nbytes) if "buffer" in kind else None
        image = cl.create_image(
            queue.context, access, form, extents, is_array="array" in kind, buffer=store
        )
        # PoCL 3 crashes when it copies between an image and a sub-buffer.
        whole = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT) or buffer
        offset = buffer.get_info(cl.mem_info.OFFSET)
        place = {"offset": offset, "origin": (0,) * rank, "region": extents}
        cl.enqueue_copy(queue, image, whole, **place)
    return Residence(image, functools.partial(cl.enqueue_copy, queue, whole, image, **place))


@functools.lru_cache(64)
def sampler_of(context: Any, flags: int) -> Any:
    """`flags` is a sum of OpenCL C's CLK_ constants, as in a sampler that the source declares."""
    addressing = cl.addressing_mode.NONE + (flags & 0xE) // 2
    filtering = cl.filter_mode.LINEAR if flags & 0x20 else cl.filter_mode.NEAREST
    return cl.Sampler(context, bool(flags & 1), addressing, filtering)
