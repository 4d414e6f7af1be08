"""Verifies kernels on every device of a fleet."""

from collections.abc import Sequence
from pathlib import Path

from gputool.fleet.handles import DeviceHandle, Fleet, Unchecked, taking_turns
from gputool.kernels import catalogue_names
from gputool.probes.cases import Settings
from gputool.probes.cost import check_fits
from gputool.probes.jobs import JobPlanner
from gputool.probes.report import Skip, VerifyResult
from gputool.probes.verifier import Progress, Verifier
from gputool.profiles.profile import read_profile
from gputool.spec.commands import command_line
from gputool.spec.errors import DeviceError, UsageError
from gputool.spec.request import Request


def verify_on(
    fleet: Fleet,
    requests: Sequence[Request],
    settings: Settings,
    which: Path | str,
    sanitized: bool,
    progress: Progress | None,
) -> VerifyResult:
    """`which` configurations: those in a profile, a "sample", or those "in use"."""
    handles: dict[str, DeviceHandle] = {}
    planners: dict[str, JobPlanner] = {}
    for request in requests:
        for handle in fleet.handles(request.languages):
            for problem in request.problems if request.has_sizes else ():
                check_fits(problem, handle)
            handles[handle.label] = handle
            planner = planners.setdefault(handle.label, JobPlanner(handle, settings))
            if isinstance(which, Path):
                planner.add_stored(request, which)
            else:
                (planner.add_sample if which == "sample" else planner.add_in_use)(request)

    def check(handle: DeviceHandle) -> VerifyResult:
        planner = planners[handle.label]
        verifier = Verifier(handle.label, settings, progress if handle.is_local else None)
        try:
            if planner.jobs:
                planner.notes.add(handle.run(verifier.run, planner.jobs, sanitized))
        except DeviceError as error:
            if handle.is_local and len(handles) == 1:
                raise
            planner.notes.unchecked.append(Unchecked(handle.label, str(error)))
        return planner.notes

    result = VerifyResult(unchecked=list(fleet.unreachable))
    for part in taking_turns(check, list(handles.values())):
        result.add(part)
    return result


def catalogue_kernels_in(path: Path) -> tuple[list[str], list[Skip]]:
    """A profile is data, and may not choose a user's reference to run. Only a person may."""
    entries = read_profile(path).entries
    commands = {
        entry.kernel: command_line("verify", str(path.parent / entry.path), profile=path)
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
