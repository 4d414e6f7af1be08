"""What a case runs, a configuration or a library, and the plan that runs it."""

import dataclasses

from gputool.devices.capacity import check_plan
from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import KernelFault, Status
from gputool.messages.errors import UsageError
from gputool.probes.plan.values import Case
from gputool.spec.conditions import Conditions, Twist
from gputool.spec.model import Baseline, Configuration
from gputool.spec.plan import Plan
from gputool.spec.planning import baseline_plan, make_plan

Subject = Configuration | Baseline


def as_computed(case: Case, subject: Subject) -> Case:
    """The arguments may depend on a configuration's parameters."""
    return case.under(subject.parameters) if isinstance(subject, Configuration) else case


def plan_for(case: Case, subject: Subject, device: DeviceInfo) -> Plan:
    """Raises KernelFault if it cannot be run."""
    return as_the_case_runs(plain_plan(case, subject, device), case)


def plain_plan(case: Case, subject: Subject, device: DeviceInfo) -> Plan:
    try:
        if isinstance(subject, Baseline):
            plan = baseline_plan(case.problem, subject)
        else:
            plan = make_plan(case.problem, subject, device.facts, case.scalars)
    except UsageError as error:
        raise KernelFault(Status.NOT_APPLICABLE, str(error)) from None
    check_plan(plan, device)
    return plan


def as_the_case_runs(plan: Plan, case: Case) -> Plan:
    if not case.is_optimised:
        plan = dataclasses.replace(
            plan, program=dataclasses.replace(plan.program, is_optimised=False)
        )
    if case.twist is not Twist.NONE:
        plan = dataclasses.replace(plan, conditions=Conditions(case.twist, case.seed))
    return plan
