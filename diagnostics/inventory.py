"""The result of `detect` for one machine."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gputool.devices.cuda.nvidia import Health
from gputool.devices.discovery import DRIVER_LIMIT_S, best_device
from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES
from gputool.diagnostics import device_rules, gpu_rules, library_rules, process_rules
from gputool.diagnostics.blas import ExtraPaths
from gputool.diagnostics.facts import Facts, gather
from gputool.diagnostics.finding import Finding
from gputool.diagnostics.frameworks import Framework
from gputool.diagnostics.libraries import Library
from gputool.diagnostics.requirements import Need, Requirement, check_needs
from gputool.diagnostics.system import Host
from gputool.profiles.peaks_file import Peaks, stored_peaks

_SEVERITIES = ("error", "warning", "info")


@dataclass(frozen=True)
class Card:
    """One piece of hardware, which several back ends may see."""

    name: str
    devices: list[str]
    pci_address: str | None = None
    health: Health | None = None


@dataclass
class DetectResult:
    host: Host | None = None
    devices: list[DeviceInfo] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)
    # The one that other commands use unless told otherwise. None if they would refuse to choose.
    default_device: str | None = None
    blas: list[Library] = field(default_factory=list)
    libraries: list[Library] = field(default_factory=list)
    nvidia_driver: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    # The peaks that were measured, now or earlier, by device id.
    limits: dict[str, Peaks] = field(default_factory=dict)
    # On a cluster, each worker's own result. The fields above then cover all of them.
    workers: dict[str, "DetectResult"] = field(default_factory=dict)
    frameworks: list[Framework] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(requirement.met for requirement in self.requirements)


def findings_of(facts: Facts) -> list[Finding]:
    rules = (*process_rules.RULES, *device_rules.RULES, *library_rules.RULES)
    found = dict.fromkeys(finding for rule in rules for finding in rule(facts))
    return sorted(found, key=lambda finding: _SEVERITIES.index(finding.severity))


def cards_of(facts: Facts) -> list[Card]:
    health = {card.pci_address: card for card in facts.nvml.cards}
    groups: dict[str, list[DeviceInfo]] = {}
    for device in facts.devices:
        groups.setdefault(device.pci_address or device.id, []).append(device)
    # A card with no address is built in, so it is the integrated device, whatever that claims.
    for device in facts.devices:
        if device.backend == "cuda" and device.integrated and None in health:
            health[device.pci_address or device.id] = health.pop(None)
    cards = [
        Card(
            group[0].name,
            [device.id for device in group],
            group[0].pci_address,
            health.pop(key, None),
        )
        for key, group in groups.items()
    ]
    # Cards that the driver sees and no back end does.
    return cards + [Card(card.name, [], address, card) for address, card in health.items()]


def summarize(facts: Facts, needs: Sequence[Need] = ()) -> DetectResult:
    default = best_device(
        [device for device in facts.devices if not RUNTIMES[device.backend].emulates]
    )
    if default and default.kind != "gpu" and gpu_rules.expects_gpu(facts):
        default = None
    return DetectResult(
        host=facts.host,
        devices=facts.devices,
        cards=cards_of(facts),
        default_device=default.id if default else None,
        blas=list(facts.blas),
        libraries=list(facts.libraries),
        nvidia_driver=facts.nvml.driver or facts.nvidia_module_version,
        environment=dict(facts.environment),
        findings=findings_of(facts),
        requirements=check_needs(needs, facts),
        frameworks=list(facts.frameworks),
    )


def take_inventory(
    needs: Sequence[Need], extra_blas: ExtraPaths, timeout: float | None
) -> DetectResult:
    result = summarize(gather(extra_blas, timeout or DRIVER_LIMIT_S), needs)
    result.limits = {d.id: limits for d in result.devices if (limits := stored_peaks(d))}
    return result
