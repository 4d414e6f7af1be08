"""Runs a device's failing case on a simulator, to tell whose fault it is."""

import contextlib
import dataclasses

from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import Status
from gputool.devices.worker.handle import Worker
from gputool.messages.errors import DeviceError
from gputool.probes.explain.grouping import Run
from gputool.probes.harness import Harness
from gputool.probes.outcome import Outcome
from gputool.probes.plan.effort import Effort
from gputool.probes.reference.oracle import Oracle
from gputool.probes.sanitizers import sanitizers_for

SIMULATED_LAUNCH_S = 10.0
_ABOUT_VALUES = (Status.WRONG_VALUE, Status.NAN, Status.NEVER_WRITTEN, Status.RACE)


def consult(run: Run, device: DeviceInfo, oracle: Oracle, effort: Effort) -> tuple[Outcome, str]:
    """The failure, renamed if the simulator sees its cause, and a hint."""
    failure = run.outcome
    if failure.status not in _ABOUT_VALUES or run.case.problem.work > effort.most_sanitized_work:
        return failure, ""
    with contextlib.suppress(DeviceError):
        tool, simulator = sanitizers_for(run.job.variant.language.name, device)[0][-1]

        def simulated(environment: dict[str, str]) -> Outcome:
            where = dataclasses.replace(
                simulator, environment={**simulator.environment, **environment}
            )
            with Worker(where) as worker:
                harness = Harness(worker, oracle, sanitizer=tool)
                return harness.run(run.case, run.job.configuration, SIMULATED_LAUNCH_S)

        if not simulator.simulated:
            return failure, ""
        if (opinion := simulated({})).status is Status.RACE and failure.status is Status.RACE:
            return failure, f"{tool.name} sees it: {opinion.message}"
        # That check has false alarms, so it only explains a result that is not the same everywhere.
        is_unsteady = failure.status is Status.RACE and opinion.status in _ABOUT_VALUES
        if not (opinion.status.is_right or is_unsteady):
            return failure, ""
        # It takes whatever is read from an image to be uninitialised.
        has_images = any(array.memory.is_image for array in run.case.problem.spec.arrays)
        closer = opinion if has_images else simulated(tool.uninitialised)
        if closer.status is Status.BAD_ACCESS:
            message = f"{failure.message.splitlines()[0]}\n{tool.name}: {closer.message}"
            renamed = dataclasses.replace(failure, status=Status.BAD_ACCESS, message=message)
            return renamed, "It reads memory that nothing has written."
        if opinion.status.is_right and run.case.problem.spec.has_independent_reference:
            return failure, (
                f"{tool.name} gets this case right, and finds no race or bad access in it: "
                "the driver or its compiler is suspect."
            )
    return failure, ""
