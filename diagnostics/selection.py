"""Chooses the devices that a command runs on, or explains why it cannot."""

import functools
import re
from collections.abc import Collection, Sequence

from gputool.devices.discovery import PROBE_LIMIT_S, RuntimeProbe
from gputool.devices.protocol import RUNTIMES, DeviceInfo
from gputool.diagnostics import device_rules, process_rules, system
from gputool.diagnostics.blas import ExtraPaths, probe_blas, requested_files
from gputool.diagnostics.facts import Facts, gather, probe_backends
from gputool.spec.errors import DeviceError, UsageError, unknown

Request = str | Sequence[str] | None
ANY_LANGUAGE = frozenset(name for runtime in RUNTIMES.values() for name in runtime.languages)


def _preference(device: DeviceInfo) -> tuple[object, ...]:
    backend = list(RUNTIMES).index(device.backend)
    size = (-device.compute_units, -device.memory_bytes) if device.kind == "gpu" else (0, 0)
    return device.kind != "gpu", device.integrated, backend, *size, device.index


def best_device(devices: Sequence[DeviceInfo], languages: Collection[str]) -> DeviceInfo | None:
    able = [device for device in devices if device.usable and any(map(device.runs, languages))]
    return min(able, key=_preference, default=None)


def parse_request(request: Request) -> list[str]:
    parts = [request] if isinstance(request, str) else request or []
    names = [name.strip().lower() for part in parts for name in part.split(",")]
    ids = []
    for name in names:
        found = re.fullmatch(r"(cuda|hip|opencl)(?::(\d{1,6}))?|cpu(?::0)?|all", name)
        if not found:
            choices = ("cuda:0", "hip:0", "opencl:0", "cpu", "all")
            raise UsageError(f"--device: {unknown('device', name, choices)}")
        ids.append(f"{found[1]}:{int(found[2] or 0)}" if found[1] else name.partition(":")[0])
    return list(dict.fromkeys(ids))


class Selector:
    """Probes each back end at most once, and only when it is needed."""

    def __init__(self, request: Request, extra_blas: ExtraPaths = ()) -> None:
        self._ids = parse_request(request)
        self._extra_blas = requested_files(extra_blas)
        self._probes: dict[str, list[RuntimeProbe]] = {}

    def devices(self, backends: Collection[str]) -> list[DeviceInfo]:
        missing = [backend for backend in backends if backend not in self._probes]
        probes = probe_backends(missing, lambda: probe_blas(self._extra_blas, PROBE_LIMIT_S)[0])
        self._probes |= {name: [p for p in probes if p.backend == name] for name in missing}
        return [d for name in backends for probe in self._probes[name] for d in probe.devices]

    @functools.cached_property
    def _facts(self) -> Facts:
        return gather(self._extra_blas)

    def _error(self, problem: str, languages: Collection[str] = ANY_LANGUAGE) -> DeviceError:
        facts, rules = self._facts, (*process_rules.RULES, *device_rules.RULES)
        findings = [str(finding) for rule in rules for finding in rule(facts)]
        other = best_device(facts.devices, languages)
        advice = f"To run on {other.name} instead: --device {other.id}" if other else ""
        return DeviceError("\n".join(filter(None, [problem, *findings, advice])))

    def choose(self, languages: Collection[str] = ANY_LANGUAGE) -> list[DeviceInfo]:
        """The devices that were asked for, or the best one that can run one of `languages`."""
        if "all" in self._ids:
            self._require_a_working_gpu(languages)
            for device in self.devices(RUNTIMES):
                if not device.usable and any(map(device.runs, languages)):
                    raise self._error(
                        f"{device} is not usable. List the others by name.", languages
                    )
            able = [d for d in self.devices(RUNTIMES) if any(map(d.runs, languages))]
            return able or [self._default(languages)]
        return [self._named(name, languages) for name in self._ids] or [self._default(languages)]

    def _named(self, name: str, languages: Collection[str]) -> DeviceInfo:
        backend = name.partition(":")[0]
        device = next((one for one in self.devices([backend]) if one.id == name), None)
        if device is None:
            details = "; ".join(probe.detail for probe in self._probes[backend] if probe.detail)
            raise self._error(f"There is no device {name}{details and ': '}{details}.", languages)
        if not device.usable:
            raise self._error(f"{device} is not usable.", languages)
        return device

    def _require_a_working_gpu(self, languages: Collection[str]) -> None:
        """A broken GPU must not pass CI on the CPU."""
        gpus = [d for d in self.devices(("cuda", "hip", "opencl")) if d.kind == "gpu"]
        if any(gpu.usable for gpu in gpus):
            return
        # These cost nothing to read, and spare a machine without a GPU the full diagnosis.
        suspected = gpus or system.read_pci_gpus() or system.has_nvidia_driver()
        if suspected and device_rules.expects_gpu(self._facts):
            raise self._error("This machine has a GPU, but it is not usable.", languages)

    def _default(self, languages: Collection[str]) -> DeviceInfo:
        self._require_a_working_gpu(languages)
        device = best_device(self.devices(("cuda", "hip", "opencl")), languages)
        if device is None and "python" in languages:
            device = best_device(self.devices(["cpu"]), languages)
        if device is None:
            wanted = " or ".join(sorted(languages))
            reasons = [
                f"{name}: {probe.detail or 'no usable device'}"
                for name, probes in self._probes.items()
                for probe in probes
                if not set(RUNTIMES[name].languages).isdisjoint(languages)
            ]
            problem = f"No usable device can run {wanted} source ({'; '.join(reasons)})."
            if "cuda" in languages and not system.read_cupy_packages():
                problem += " It needs an NVIDIA GPU, and gputool's `cuda12` or `cuda13` extra."
            raise self._error(problem, languages)
        return device
