"""Shows the result of `build`, and what a kernel takes of a card."""

import itertools

from gputool.cli.terminal import count, say, table
from gputool.devices.resources import Resources
from gputool.probes.builds import Build, BuildResult
from gputool.spec.model import describe_configuration

HEADINGS = ["Registers", "Spilled\nbytes", "Shared\nbytes", "Occupancy"]


def cells(taken: Build | Resources) -> list[str]:
    numbers = (taken.registers, taken.spill_bytes, taken.shared_bytes)
    occupancy = "" if taken.occupancy is None else f"{taken.occupancy:.0%}"
    return [*("" if number is None else f"{number:,}" for number in numbers), occupancy]


def _name(build: Build) -> str:
    return describe_configuration(build.variant, build.parameters)


def show_builds(result: BuildResult) -> None:
    for (kernel, arch), group in itertools.groupby(result.results, lambda b: (b.kernel, b.arch)):
        builds, compiler = list(group), result.compilers.get(arch)
        say(f"{kernel} for {arch}" + (f" ({compiler})" if compiler else ""), "bold")
        rows = [
            [f"{_name(build)} {build.dtype}", *cells(build), str(build.blocks_per_sm or "")]
            for build in builds
            if build.status == "ok"
        ]
        if rows:
            table(["Configuration", *HEADINGS, "Blocks\non an SM"], rows, right=range(1, 6))
        for note in dict.fromkeys(note for build in builds for note in build.notes):
            say(f"Note: {note}.", "dim")
        for build in (build for build in builds if build.status != "ok"):
            say(f"FAIL {kernel}  {_name(build)}  {build.dtype}  {arch}", "bold red")
            say(build.reason or "", indent=2)
        say()
    for skip in result.skipped:
        say(f"Skipped {skip.kernel} {skip.what}: {skip.reason}", "dim")
    failed, total = sum(build.status != "ok" for build in result.results), len(result.results)
    if result.passed:
        say(f"BUILT: {count(total, 'configuration')}. Nothing was run.", "bold green")
    else:
        say(f"FAILED: {failed} of {count(total, 'configuration')} did not build.", "bold red")
