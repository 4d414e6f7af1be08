"""Chooses the devices that a command runs on, or explains why it cannot."""

import functools
import re
from collections.abc import Collection, Sequence

from gputool.devices.discovery import DRIVER_LIMIT_S, Listing, best_device, compiles_for_cpu
from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES
from gputool.diagnostics import device_rules, gpu_rules, process_rules, system
from gputool.diagnostics.blas import ExtraPaths, inspect_blas, requested_files
from gputool.diagnostics.facts import Facts, gather, try_runtimes
from gputool.diagnostics.libraries import Library
from gputool.messages.errors import DeviceError, UsageError, unknown
from gputool.spec.languages.table import LANGUAGES

DeviceNames = str | Sequence[str] | None
Languages = Collection[str] | None


def parse_names(names: DeviceNames) -> list[str]:
    parts = [names] if isinstance(names, str) else names or []
    first_ids = {
        name: name if runtime.is_host else f"{name}:0" for name, runtime in RUNTIMES.items()
    }
    ids = []
    for name in (name.strip().lower() for part in parts for name in part.split(",")):
        backend, index = (
            found.groups("0")
            if (found := re.fullmatch(r"(\w+)(?::(\d{1,6}))?", name))
            else ("", "")
        )
        if name != "all" and backend not in RUNTIMES:
            raise UsageError(f"`device=`: {unknown('device', name, [*first_ids.values(), 'all'])}")
        ids.append(f"{backend}:{int(index)}" if int(index) else first_ids.get(backend, name))
    return list(dict.fromkeys(ids))


def _runtimes(*, is_host: bool = False, simulated: bool = False) -> list[str]:
    return [r.name for r in RUNTIMES.values() if (r.is_host, r.simulated) == (is_host, simulated)]


class Selector:
    """Lists each back end at most once, and only when it is needed."""

    def __init__(
        self, names: DeviceNames, extra_blas: ExtraPaths = (), timed: bool = False
    ) -> None:
        """For work that is `timed`, a simulator will not do."""
        self._ids, self._timed = parse_names(names), timed
        self._extra_blas = requested_files(extra_blas)
        self._listings: dict[str, list[Listing]] = {}
        # While it is set, CPU devices are listed as usable with no canary.
        self.trusts_cpus = False

    def devices(self, backends: Collection[str]) -> list[DeviceInfo]:
        missing = [backend for backend in backends if backend not in self._listings]
        # The other cards of a server may be at work for someone else.
        named = () if "all" in self._ids else tuple(self._ids)
        found = try_runtimes(
            missing, lambda: self.blas[0], only=named, trusts_cpus=self.trusts_cpus
        )
        self._listings |= {
            name: [device for device in found if device.backend == name] for name in missing
        }
        return [d for name in backends for listing in self._listings[name] for d in listing.devices]

    def has_trusted_a_broken_cpu(self) -> bool:
        """Runs the canaries that were put off. From now on it lists devices as they are."""
        self.trusts_cpus = False
        backends = {d.backend for d in self.devices(list(self._listings)) if compiles_for_cpu(d)}
        for backend in backends:
            del self._listings[backend]
        return any(compiles_for_cpu(d) and not d.usable for d in self.devices(backends))

    @functools.cached_property
    def blas(self) -> tuple[list[Library], list[str]]:
        """As `inspect_blas` gives them."""
        return inspect_blas(self._extra_blas, DRIVER_LIMIT_S)

    def host(self) -> DeviceInfo:
        """With its BLAS libraries."""
        return self.devices(_runtimes(is_host=True))[0]

    @functools.cached_property
    def _facts(self) -> Facts:
        return gather(self._extra_blas, only_cupy=True)

    def _error(self, problem: str, languages: Languages) -> DeviceError:
        facts, rules = self._facts, (*process_rules.RULES, *device_rules.RULES)
        findings = [str(finding) for rule in rules for finding in rule(facts)]
        other = best_device([device for device in facts.devices if not device.simulated], languages)
        advice = f"To run on {other.name} instead: `device='{other.id}'`" if other else ""
        return DeviceError("\n".join(filter(None, [problem, *findings, advice])))

    def choose(self, languages: Languages = None) -> list[DeviceInfo]:
        """The devices that were asked for, or the best one that can run one of `languages`."""
        if "all" not in self._ids:
            return [self._named(device_id, languages) for device_id in self._ids] or [
                self._default(languages)
            ]
        self._require_a_working_gpu(languages)
        real = self.devices([name for name, runtime in RUNTIMES.items() if not runtime.simulated])
        able = [device for device in real if languages is None or any(map(device.runs, languages))]
        for device in able:
            if not device.usable:
                raise self._error(f"{device} is not usable. List the others by name.", languages)
        return able or [self._default(languages)]

    def _named(self, name: str, languages: Languages) -> DeviceInfo:
        runtime = RUNTIMES[name.partition(":")[0]]
        if runtime.simulated and self._timed:
            raise UsageError(f"{name} is simulated, so its times mean nothing. Name a real device.")
        device = next(
            (device for device in self.devices([runtime.name]) if device.id == name), None
        )
        if device is None:
            details = "; ".join(
                listing.detail for listing in self._listings[runtime.name] if listing.detail
            )
            problem = f"There is no device {name}{details and ': '}{details}. {runtime.advice}"
            raise self._error(problem.strip(), languages)
        if not device.usable:
            raise self._error(f"{device} is not usable.", languages)
        return device

    def _require_a_working_gpu(self, languages: Languages) -> None:
        """A broken GPU must not pass CI on the CPU."""
        gpus = [device for device in self.devices(_runtimes()) if device.kind == "gpu"]
        if any(gpu.usable for gpu in gpus):
            return
        if (gpus or self._suspects_gpu()) and gpu_rules.expects_gpu(self._facts):
            raise self._error("This machine has a GPU, but it is not usable.", languages)

    def _suspects_gpu(self) -> bool:
        """These signs cost nothing to read, and spare a machine with no GPU the full diagnosis."""
        self.devices(["cuda"])
        has_failed = any(
            listing.status.is_failure and not device_rules.means_no_gpu(listing)
            for listing in self._listings["cuda"]
        )
        has_driver = system.has_nvidia_driver() or system.read_nvidia_module_version()
        return bool(has_failed or has_driver or system.read_pci_gpus())

    def _stand_ins(self, languages: Languages) -> list[str]:
        """An emulator must not hide that a card which could run the source is out of order."""
        names = _runtimes(simulated=True)
        emulators = [name for name in names if {*(languages or ())} & {*RUNTIMES[name].emulates}]
        if emulators and self._has_card_for(languages or ()):
            emulators = []
        return [name for name in names if not RUNTIMES[name].emulates] + emulators

    def _has_card_for(self, languages: Collection[str]) -> bool:
        cards = {"cuda": gpu_rules.has_nvidia_card, "hip": gpu_rules.has_amd_card}
        return any(
            self.devices([name]) or (self._suspects_gpu() and has_card(self._facts))
            for name, has_card in cards.items()
            if {*languages} & {*RUNTIMES[name].languages}
        )

    def _default(self, languages: Languages) -> DeviceInfo:
        simulators = [] if self._timed else self._stand_ins(languages)
        # A broken card of another make could not have run the source either.
        if not any({*(languages or ["any"])} <= {*RUNTIMES[name].emulates} for name in simulators):
            self._require_a_working_gpu(languages)
        able: list[str] = []
        for group in (_runtimes(), _runtimes(is_host=True), simulators):
            able += [n for n in group if not languages or {*languages} & {*RUNTIMES[n].languages}]
            if device := best_device(self.devices(able), languages):
                return device
        reasons = "; ".join(
            f"{name}: {listing.detail or 'no usable device'}"
            for name in able
            for listing in self._listings[name]
            if name not in simulators
        )
        wanted = " or ".join(sorted(languages or ["any"]))
        is_portable = wanted in LANGUAGES and LANGUAGES[wanted].is_portable
        fitting = [name for name in able if wanted in RUNTIMES[name].languages and not is_portable]
        advice = [RUNTIMES[name].advice for name in fitting if not self.devices([name])]
        if self._timed and any(wanted in runtime.emulates for runtime in RUNTIMES.values()):
            advice.append("The emulator can verify it, but its times would mean nothing.")
        broken = [device for device in self.devices({*able} & {*simulators}) if device.problem]
        advice += [f"{device} is not usable: {device.problem}" for device in broken]
        problem = " ".join([f"No usable device can run {wanted} source ({reasons}).", *advice])
        raise self._error(problem.strip(), languages)
