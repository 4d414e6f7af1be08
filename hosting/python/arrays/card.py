"""What a program learns when it asks about the device."""

import functools
from typing import Any

from gputool.emulator.architectures import DEFAULT_ARCHITECTURE, Architecture
from gputool.hosting.python.outbox import settings


def architecture() -> Architecture:
    return settings().architecture or DEFAULT_ARCHITECTURE


@functools.cache
def properties() -> dict[str, Any]:
    """By the names of `cudaDeviceProp`."""
    from gputool.hosting.server.calls.devices import properties_of

    return properties_of(architecture()) | dict.fromkeys(
        ("integrated", "pciBusID", "pciDeviceID", "pciDomainID", "computeMode", "ECCEnabled"), 0
    )


def attribute(name: str) -> int:
    """`name` is as in MaxBlockDimX. One that the emulator does not know is zero."""
    from gputool.hosting.server.calls.devices import field_of

    field, index = field_of(name)
    value: Any = next((x for key, x in properties().items() if key.lower() == field.lower()), 0)
    return int(value if index is None else value[index])


def resident_blocks(kernel: Any, threads: int, dynamic_bytes: int) -> int:
    """On one multiprocessor."""
    shared_bytes = kernel.built.shared.static_bytes + dynamic_bytes
    return architecture().blocks_per_multiprocessor(threads, shared_bytes)
