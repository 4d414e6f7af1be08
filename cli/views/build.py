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


def _name(one: Build) -> str:
    return describe_configuration(one.variant, one.parameters)


def show_builds(result: BuildResult) -> None:
    for (kernel, arch), group in itertools.groupby(result.results, lambda b: (b.kernel, b.arch)):
        builds, compiler = list(group), result.compilers.get(arch)
        say(f"{kernel} for {arch}" + (f" ({compiler})" if compiler else ""), "bold")
        rows = [
            [f"{_name(one)} {one.dtype}", *cells(one), str(one.blocks_per_sm or "")]
            for one in builds
            if one.status == "ok"
        ]
        if rows:
            table(["Configuration", *HEADINGS, "Blocks\non an SM"], rows, right=range(1, 6))
        for note in dict.fromkeys(note for one in builds for note in one.notes):
            say(f"Note: {note}.", "dim")
        for one in (one for one in builds if one.status != "ok"):
            say(f"FAIL {kernel}  {_name(one)}  {one.dtype}  {arch}", "bold red")
            say(one.reason or "", indent=2)
        say()
    for skip in result.skipped:
        say(f"Skipped {skip.kernel} {skip.what}: {skip.reason}", "dim")
    failed, total = sum(one.status != "ok" for one in result.results), len(result.results)
    if result.passed:
        say(f"BUILT: {count(total, 'configuration')}. Nothing was run.", "bold green")
    else:
        say(f"FAILED: {failed} of {count(total, 'configuration')} did not build.", "bold red")
