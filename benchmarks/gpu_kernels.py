"""What each default GPU configuration takes of a card, and how it meets memory. It needs no GPU.

    python benchmarks/gpu_kernels.py [KERNEL...]

Registers, spills and blocks on an SM come from NVRTC. Bank conflicts and excess sectors are the
emulator's counts over the whole kernel, at aligned sizes. None of this is a speed. It exits 1
unless all spills, conflicts and sectors are 0, and float32 GEMM has two blocks on an SM.
"""

import sys

import gputool
from gputool.devices.suitability import default_configuration
from gputool.devices.targets import target_named
from gputool.kernels import find_kernel
from gputool.probes.builds import build_orders
from gputool.spec.problem import Problem

PRODUCT, ROWS = {"m": 256, "n": 256, "k": 256}, {"rows": 16, "cols": 4096}
# The kernel, its options, and sizes that every tile divides.
PROBLEMS = [
    ("gemm", {}, PRODUCT),
    ("gemm", {"tf32": 1}, PRODUCT),
    ("dense", {}, PRODUCT),
    ("transpose", {}, {"rows": 256, "cols": 256}),
    ("reduce", {"axis": "all"}, {"rows": 32, "cols": 8192}),
    ("reduce", {"axis": 0}, {"rows": 256, "cols": 1024}),
    ("reduce", {"axis": 1}, {"rows": 16, "cols": 8192}),
    ("softmax", {}, ROWS),
    ("l2_normalize", {}, ROWS),
]
TARGETS = [target_named(name) for name in ("sm_80", "sm_90")]


def row_for(problem):
    """Its cells, and whether it meets every target."""
    chosen = default_configuration(problem, TARGETS[0])
    builds = build_orders([(problem, chosen, target) for target in TARGETS])
    assert all(build.status == "ok" for build in builds), builds
    how = {"dtype": problem.dtype, "options": problem.all_options, "sizes": problem.sizes}
    how |= {"variant": chosen.variant, "parameters": chosen.parameters, "case": "normal"}
    result = gputool.verify(problem.spec, device="emu:0", **how)
    lines = [line for check in result.checks for line in check.lines]
    assert result.passed and lines, result
    counts = [sum(getattr(x, name) for x in lines) for name in ("bank_conflicts", "excess_sectors")]
    figures = ("registers", "spill_bytes", "blocks_per_sm")
    cells = ["/".join(str(getattr(build, name)) for build in builds) for name in figures]
    is_met = not any(counts) and not any(build.spill_bytes for build in builds)
    if problem.spec.name == "gemm" and problem.dtype == "float32":
        is_met &= all(build.blocks_per_sm >= 2 for build in builds)
    return [chosen.variant, *cells, *counts], is_met


def main():
    layout, missed = "{:24}{:10}{:18}{:>10}{:>8}{:>8}{:>10}{:>9}  {}", 0
    print("Pairs are for", " and ".join(target.id for target in TARGETS))
    headings = [
        "Kernel",
        "dtype",
        "Variant",
        "Registers",
        "Spills",
        "Blocks",
        "Conflicts",
        "Sectors",
    ]
    print(layout.format(*headings, "").rstrip())
    for name, options, sizes in PROBLEMS:
        spec = find_kernel(name)
        for dtype in spec.dtypes[: 1 if "tf32" in options else None]:
            if name in (sys.argv[1:] or [name]):
                cells, is_met = row_for(Problem.create(spec, dtype, options, sizes))
                label = " ".join([name, *(f"{key}={value}" for key, value in options.items())])
                print(layout.format(label, dtype, *cells, "" if is_met else "NOT MET").rstrip())
                missed += not is_met
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
