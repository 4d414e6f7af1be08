"""Builds every portable kernel of the catalogue for NVIDIA and AMD GPUs. It needs no GPU.

    ROCM_PATH=FOLDER python .ci/build_gpu_kernels.py

It needs gputool's `build` extra, and hiprtc under FOLDER.
"""

import dataclasses
import sys
from pathlib import Path

from gputool.devices.status import KernelFault, Status
from gputool.devices.suitability import default_of, variant_obstacle
from gputool.devices.targets import build_plan, target_named
from gputool.kernels import find_kernels
from gputool.probes.builds import build_orders
from gputool.probes.plan.suiting import suited
from gputool.spec.model import Configuration
from gputool.spec.planning import make_plan
from gputool.spec.request import every_problem
from gputool.spec.space import Space

TARGETS = [target_named(name) for name in ("sm_80", "gfx90a", "sm_90", "gfx1100")]


def orders(spec, variant, target):
    """The default. For each maker's first target, also each dtype, option and switch."""
    problems = (suited(problem, variant, target.facts) for problem in every_problem(spec, None, {}))
    able = [problem for problem in problems if not variant_obstacle(problem, variant, target)]
    switches = [name for name, values in variant.parameters.items() if set(values) == {0, 1}]
    is_first, covered = target in TARGETS[:2], set()
    for i, problem in enumerate(able if is_first else able[:1]):
        if (traits := {problem.dtype, *problem.all_options.items()}) <= covered:
            continue
        covered |= traits
        space = Space(problem, variant, target.facts)
        default = dict(default_of(space, problem, target).parameters)
        for flipped in [{}] + [
            {name: 1 - default[name]} for name in switches if is_first and not i
        ]:
            if space.point_of(default | flipped):
                yield problem, Configuration(variant.name, default | flipped), target


def unnoticed_mismatches(plan, target):
    ((entry, formals),) = plan.program.entries
    lists = {"arguments in reverse": formals[::-1]}
    for i, dtype in ((0, "int64"), (1, "float32"), (3, formals[1].dtype)):
        changed = dataclasses.replace(formals[i], dtype=dtype)
        lists[f"the width of {changed.name}"] = (*formals[:i], changed, *formals[i + 1 :])
    for label, listed in lists.items():
        program = dataclasses.replace(plan.program, entries=((entry, listed),))
        try:
            build_plan(dataclasses.replace(plan, program=program), target)
        except KernelFault as fault:
            if fault.status is Status.MISMATCHED:
                continue
        yield f"FAILED to notice {label} for {target.id}"


def main():
    wanted, root = {}, Path(__file__).parent.parent
    specs = find_kernels(
        [
            "all",
            root / "examples/cuda_histogram",
            root / "examples/cuda_tma",
            root / "tests/fixtures/cuda_template",
        ]
    )
    for spec in specs:
        for variant in (
            v for v in spec.variants.values() if v.language.name in ("portable", "cuda")
        ):
            variant_orders = [
                order for target in TARGETS for order in orders(spec, variant, target)
            ]
            assert variant_orders, f"{spec.name} {variant.name} has no configuration for a GPU"
            # Options that a source does not test give one program.
            wanted |= {
                (make_plan(p, c, t.facts).program, t.id): (p, c, t) for p, c, t in variant_orders
            }
    problem, chosen, _ = next(order for order in wanted.values() if order[0].spec is specs[-1])
    plan = make_plan(problem, chosen, TARGETS[0].facts)
    failures = [line for target in TARGETS[:2] for line in unnoticed_mismatches(plan, target)]
    builds = build_orders(list(wanted.values()))
    failures += [f"FAILED: {build}" for build in builds if build.status != "ok"]
    print(*failures, f"{len(builds)} builds: {len(failures)} failures", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
