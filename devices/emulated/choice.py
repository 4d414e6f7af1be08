"""Decides which architecture the emulator is for a command."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

from gputool.devices.protocol import DeviceInfo
from gputool.emulator.architectures import (
    ARCHITECTURES,
    DEFAULT_ARCHITECTURE,
    EMULATED,
    Architecture,
    first_emulated,
)
from gputool.messages.errors import DeviceError, UsageError, unknown
from gputool.source.flags import named_architectures, parse_flags
from gputool.spec.model import Variant


def architecture_named(name: str | None) -> Architecture | None:
    if not name:
        return None
    known = {architecture.name: architecture for architecture in ARCHITECTURES.values()}
    number = re.fullmatch(r"(?:sm_?|compute_)?(\d+)\.?(\d)[af]?", name.strip().lower())
    if not number or not (architecture := known.get(f"sm_{number[1]}{number[2]}")):
        raise UsageError(unknown("architecture", name, known))
    if not architecture.is_emulated:
        emulated = ", ".join(each.name for each in EMULATED.values())
        raise DeviceError(f"the emulator does not have {architecture.name}. It has {emulated}.")
    return architecture


def _wanted_by(variant: Variant) -> int:
    named = first_emulated(named_architectures(parse_flags(variant.flags))).capability
    fitting = (each for each in EMULATED if each >= max(named, variant.least_capability))
    return min(fitting, default=named)


def architecture_for(kernels: Iterable[Sequence[Variant]]) -> Architecture:
    """The earliest on which some variant of each kernel runs."""
    wanted = (min(map(_wanted_by, variants)) for variants in kernels if variants)
    return EMULATED[max(wanted, default=DEFAULT_ARCHITECTURE.capability)]


def chosen_architecture(device: DeviceInfo) -> str | None:
    """What `arch=` must be in order to get this device again."""
    is_other = device.is_emulated and device.architecture != DEFAULT_ARCHITECTURE.name
    return device.architecture if is_other else None


def as_architecture(device: DeviceInfo, architecture: Architecture) -> DeviceInfo:
    """Any other device than the emulator stays as it is."""
    if not device.is_emulated:
        return device
    return dataclasses.replace(
        device,
        runtime=f"PTX {architecture.ptx_version / 10}",
        architecture=architecture.name,
        shared_bytes=architecture.block_shared_bytes,
        max_block_size=architecture.max_block_size,
        max_block=architecture.max_block,
        max_grid=architecture.max_grid,
    )
