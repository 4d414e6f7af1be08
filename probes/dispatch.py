"""Verifies kernels on every device of a fleet."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from gputool.devices.emulated.choice import as_architecture
from gputool.emulator.architectures import Architecture
from gputool.fleet.handles import DeviceHandle, Fleet, Unchecked, taking_turns
from gputool.kernels import catalogue_names
from gputool.messages.commands import DEFINED, command_line
from gputool.messages.errors import DeviceError, UsageError
from gputool.probes.explain.evidence import save
from gputool.probes.plan.cases import Settings
from gputool.probes.plan.cost import check_fits
from gputool.probes.plan.jobs import JobPlanner
from gputool.probes.report import Check, Coverage, Failure, Skip, VerifyResult
from gputool.probes.verifier import Progress, Verifier
from gputool.profiles.profile import read_profile
from gputool.spec.model import ONLY_VARIANT
from gputool.spec.plan import Arrays
from gputool.spec.request import Request


def verify_on(
    fleet: Fleet,
    requests: Sequence[Request],
    settings: Settings,
    which: Path | str,
    sanitized: bool,
    progress: Progress | None,
    folder: Path | None,
    architecture: Architecture,
) -> VerifyResult:
    """`which` configurations: those in a profile, a "sample", or those "in use".

    Each failure's arrays are saved in `folder`. An emulator becomes the `architecture`.
    """
    handles: dict[str, DeviceHandle] = {}
    planners: dict[str, JobPlanner] = {}
    for request in requests:
        for handle in fleet.handles(request.languages):
            handle.device = as_architecture(handle.device, architecture)
            if request.has_sizes:
                for problem in request.problems:
                    check_fits(problem, handle)
            handles[handle.label] = handle
            planner = planners.setdefault(handle.label, JobPlanner(handle, settings))
            if isinstance(which, Path):
                planner.add_stored(request, which)
            elif which == "sample":
                planner.add_sample(request)
            else:
                planner.add_in_use(request)

    def check(handle: DeviceHandle) -> VerifyResult:
        planner = planners[handle.label]
        verifier = Verifier(handle.label, settings, progress if handle.is_local else None)
        try:
            if planner.jobs:
                found, arrays = handle.share(
                    settings.deadline, verifier.run, planner.jobs, sanitized
                )
                if folder:
                    found.failures = [
                        _saved(*pair, folder) for pair in zip(found.failures, arrays, strict=True)
                    ]
                planner.notes.add(found)
        except DeviceError as error:
            if handle.is_local and len(handles) == 1 and settings.seconds_left > 0:
                raise
            planner.notes.unchecked.append(Unchecked(handle.label, str(error)))
        if settings.seconds_left <= 0:
            planner.notes.coverage = [_reached(c, planner.notes) for c in planner.notes.coverage]
        return planner.notes

    result = VerifyResult(unchecked=list(fleet.unreachable))
    for part in taking_turns(check, list(handles.values())):
        result.add(part)
    return result


def _reached(planned: Coverage, result: VerifyResult) -> Coverage:
    """Counts only the configurations of which a case has run."""
    ran = {
        tuple(check.parameters.items())
        for check in result.checks
        if check.cases and (check.kernel, check.variant) == (planned.kernel, planned.variant)
    }
    return dataclasses.replace(planned, checked=len(ran))


def _saved(failure: Failure, arrays: Arrays | None, folder: Path) -> Failure:
    variant = "" if failure.variant == ONLY_VARIANT else failure.variant
    label = "-".join(filter(None, (failure.kernel, variant, failure.device, failure.kind)))
    return (
        dataclasses.replace(failure, saved=str(save(arrays, folder, label))) if arrays else failure
    )


def note_what_was_missed(result: VerifyResult, kernels: Sequence[str], every_device: bool) -> None:
    """Others' passes must not cover for a kernel or a device that was named and had no case."""
    ran, missed = [check for check in result.checks if check.cases], []
    reported: list[Check | Failure] = [*ran, *result.failures]
    for name in kernels:
        if not any(report.kernel == name for report in reported) and not any(
            lost.reason.startswith(f"{name}:") for lost in result.unchecked
        ):
            why = next((f": {skip.reason}" for skip in result.skipped if skip.kernel == name), "")
            missed.append(Unchecked(", ".join(result.devices), f"no case of {name} was run{why}"))
    if every_device:
        accounted_for = {record.device for record in (*reported, *result.unchecked)}
        for label in result.devices:
            if label not in accounted_for:
                missed.append(Unchecked(label, "no case was run on it."))
    if ran:
        result.add(VerifyResult(unchecked=missed))


def catalogue_kernels_in(path: Path) -> tuple[list[str], list[Skip]]:
    """A profile is data, and may not choose a user's reference to run. Only a person may."""
    entries = read_profile(path).entries
    commands = {
        entry.kernel: command_line(
            "verify",
            DEFINED if entry.path.endswith(DEFINED) else str(path.parent / entry.path),
            profile=path,
        )
        for entry in entries
        if entry.path
    }
    names = sorted({entry.kernel for entry in entries if not entry.path} & set(catalogue_names()))
    if not names:
        advice = "".join(f"\nName the kernel: {command}" for command in commands.values())
        raise UsageError(f"{path} has no entry for a kernel of the catalogue.{advice}")
    return names, [
        Skip(kernel, "every entry", f"name the kernel to check it:\n{command}")
        for kernel, command in commands.items()
    ]
