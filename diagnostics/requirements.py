"""What a job needs of a machine, and whether it has that."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

from gputool.devices.capacity import format_bytes
from gputool.devices.discovery import best_device
from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES
from gputool.diagnostics.facts import Facts
from gputool.messages.errors import UsageError, unknown

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_OPERATORS |= {"==": operator.eq, "=": operator.eq}
_UNITS = {"b": 1} | {
    prefix + suffix: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("b", 1000), ("ib", 1024), ("", 1024), ("i", 1024))
}
_BLAS = ("openblas", "mkl", "blis", "accelerate", "reference", "flexiblas")
_LIBRARIES = (*_BLAS, "onednn", "cublas", "cudnn", "hipblas", "rocblas", "clblast")
_EXAMPLES = "fp16 fp64 memory>=16GiB gpus>=2 cores>=8 arch=sm_90 blas=mkl library=cudnn"


@dataclass(frozen=True)
class Need:
    text: str
    name: str
    symbol: str = ""
    value: str = ""
    amount: float = 0

    def accepts(self, number: float) -> bool:
        return bool(_OPERATORS[self.symbol](number, self.amount))


@dataclass(frozen=True)
class Requirement:
    need: str
    met: bool
    found: str


def _kinds() -> list[str]:
    return list(dict.fromkeys([*RUNTIMES, "cpu", "gpu"]))


def _is(kind: str, device: DeviceInfo) -> bool:
    """A simulator meets only a need that names it."""
    return device.backend == kind or (device.kind == kind and not device.simulated)


def parse_need(text: str) -> Need:
    parts = re.fullmatch(r"([a-z]\w*)(?:(>=|<=|==|=|>|<)([\w.]+))?", "".join(text.lower().split()))
    name, symbol, value = parts.groups("") if parts else ("", "", "")
    number = re.fullmatch(r"(\d+\.?\d*)([a-z]*)", value)
    if name in (*_kinds(), "fp16", "fp64", "blas") and not symbol:
        return Need(text, name)
    if name == "memory" and number and number[2] in _UNITS:
        return Need(text, name, symbol, value, float(number[1]) * _UNITS[number[2]])
    if name in ("gpus", "cores") and value.isdecimal():
        return Need(text, name, symbol, value, int(value))
    if name in ("blas", "library") and symbol in ("=", "==") and value not in _LIBRARIES:
        raise UsageError(f"`require=` {text}: {unknown('library', value, _LIBRARIES)}")
    if name in ("arch", "blas", "library") and symbol in ("=", "=="):
        return Need(text, name, symbol, value)
    quoting = " Quote it, or the shell takes > for a redirection." if text == "memory" else ""
    raise UsageError(
        f"`require=`: {unknown('need', text, [*_kinds(), *_EXAMPLES.split()])}{quoting}"
    )


def check_needs(needs: Sequence[Need], facts: Facts) -> list[Requirement]:
    """Needs of a device must be met by one device: `gpu` and `fp64` ask for a GPU with fp64."""
    usable = [device for device in facts.devices if device.usable]
    kinds = [need.name for need in needs if need.name in _kinds()]
    # With no kind named, it is the kind that the other commands would use.
    default = best_device(usable)
    kinds = kinds or ([default.kind] if default else [])
    pool = [device for device in usable if all(_is(kind, device) for kind in kinds)]
    pool = pool or [device for device in usable if any(_is(kind, device) for kind in kinds)]
    results = []
    for need in needs:
        if need.name in kinds:
            met = any(_is(need.name, device) for device in usable)
            found = "usable devices: " + (", ".join(device.id for device in usable) or "none")
        elif need.name in ("fp16", "fp64", "memory", "arch"):
            verdicts = [_of_device(need, device) for device in pool]
            found = "; ".join(f"{d.id} has {v[1]}" for d, v in zip(pool, verdicts, strict=True))
            passing = [device for device, (ok, _) in zip(pool, verdicts, strict=True) if ok]
            met, found, pool = (
                bool(passing),
                found or "no usable device of that kind",
                passing or pool,
            )
        else:
            met, found = _of_machine(need, facts, usable)
        results.append(Requirement(need.text, met, found))
    return results


def _of_device(need: Need, device: DeviceInfo) -> tuple[bool, str]:
    if need.name == "memory":
        return need.accepts(device.memory_bytes), format_bytes(device.memory_bytes)
    if need.name == "arch":
        return (
            device.architecture.lower() == need.value,
            device.architecture or "no known architecture",
        )
    has = device.fp16 if need.name == "fp16" else device.fp64
    return has, need.name if has else f"no {need.name}"


def _of_machine(need: Need, facts: Facts, usable: Sequence[DeviceInfo]) -> tuple[bool, str]:
    if need.name == "cores":
        return need.accepts(facts.host.allowed_cores), f"{facts.host.allowed_cores} allowed"
    if need.name == "gpus":
        count = len(
            {device.hardware for device in usable if device.kind == "gpu" and not device.simulated}
        )
        return need.accepts(count), f"{count} usable"
    present = [x.name for x in (*facts.blas, *facts.libraries) if x.works is not False]
    if need.value:
        met = any(name.lower().split()[0] == need.value for name in present)
    else:
        met = any(library.works for library in facts.blas)
    return met, "found " + (", ".join(dict.fromkeys(present)) or "none")
