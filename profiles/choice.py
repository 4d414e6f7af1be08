"""Decides which configuration to run for a problem: a tuned one if it can be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gputool.devices.protocol import DeviceInfo
from gputool.devices.suitability import default_configuration, fits
from gputool.messages.errors import UsageError, unknown
from gputool.profiles import lookup
from gputool.profiles.ownership import entries_of
from gputool.profiles.profile import Entry, Profile, read_profile
from gputool.profiles.storage import default_profile
from gputool.spec.model import Configuration, KernelSpec
from gputool.spec.plan import Value
from gputool.spec.problem import Problem


@dataclass(frozen=True)
class Choice:
    configuration: Configuration
    # None where the default is used.
    entry: Entry | None = None
    # What the user should be told about this choice.
    warning: str | None = None


class Chooser:
    def __init__(self, spec: KernelSpec, profile: Path | None) -> None:
        self._spec = spec
        self._explicit = profile is not None
        self.path = profile or default_profile()
        self.profile: Profile = read_profile(self.path, missing_ok=not self._explicit)
        self.entries = entries_of(spec, self.profile.entries, self.path)

    def choose(
        self,
        problem: Problem,
        device: DeviceInfo,
        variant: str | None = None,
        parameters: Mapping[str, Value] | None = None,
    ) -> Choice:
        """With the variant and the parameters that were asked for, if any."""
        if not variant and not parameters:
            return self._nearest(problem, device)
        fixed = dict(parameters or {})
        for whole in self._spec.variants.values():
            is_able = variant in (None, whole.name) and device.runs(whole.language.name)
            if is_able and set(whole.parameters) == set(fixed) and not self.entries:
                # The default may not even be valid at this size.
                return Choice(Configuration(whole.name, {n: fixed[n] for n in whole.parameters}))
        choice = self._nearest(problem, device)
        base = choice.configuration
        if variant not in (None, base.variant):
            base = default_configuration(problem, device, variant)
        for name in set(fixed) - set(base.parameters):
            raise UsageError(f"{base.variant}: {unknown('parameter', name, base.parameters)}")
        chosen = Configuration(base.variant, {**base.parameters, **fixed})
        return Choice(chosen, choice.entry if chosen == choice.configuration else None)

    def _nearest(self, problem: Problem, device: DeviceInfo) -> Choice:
        nearest = lookup.nearest_first(self.entries, problem, device)
        shipped = lookup.nearest_first(lookup.shipped_entries(self._spec, device), problem, device)
        doubts = []
        for entry in nearest + shipped:
            if stale := lookup.staleness(entry, self._spec, device.facts):
                doubts += [f"{self.path} is stale: {stale}"] if entry in nearest else []
            elif fits(problem, configuration := entry.configuration, device):
                if entry in nearest and entry.device.driver != device.driver:
                    drivers = f"{entry.device.driver}, and this is {device.driver}"
                    doubts.append(f"{self.path} was tuned with the driver {drivers}")
                warning = f"{doubts[0]}. Using {configuration}; tune again." if doubts else None
                return Choice(configuration, entry, warning)
        doubt = next(iter(doubts), None) or self._why_none(problem, device, nearest)
        warning = f"{doubt}. Using the default; run `gputool tune`." if doubt else None
        return Choice(default_configuration(problem, device), None, warning)

    def _why_none(self, problem: Problem, device: DeviceInfo, own: Sequence[Entry]) -> str | None:
        if any(entry.span and lookup.distance_to([entry.ranges], problem) == 1 for entry in own):
            # The span was tuned, and left this size to the default.
            return None
        if own:
            return f"No configuration in {self.path} is valid for {problem}"
        for entry in self.entries:
            if lookup.computes(entry, problem):
                return f"{self.path} was tuned on another device, {entry.device}, not on {device}"
        return f"{self.path} has no entry for {problem}" if self._explicit else None
