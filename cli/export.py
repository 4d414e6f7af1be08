"""`gputool export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gputool.messages.errors import UsageError, unknown

if TYPE_CHECKING:
    from gputool.profiles.profile import Profile


def export(
    profile: Annotated[Path, typer.Argument(help="A profile that `tune` wrote.")],
    form: Annotated[
        str, typer.Option("--format", metavar="NAME", help="c, header, json, t4 or triton.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: print it]")
    ] = None,
    kernel: Annotated[
        list[str] | None,
        typer.Option(metavar="KERNEL", help="For c: your own kernel.yaml. May be repeated."),
    ] = None,
) -> None:
    """Write a profile for programs in other languages.

    \b
    Examples:
      gputool export tuned.yaml --format c -o tuned.h
      gputool export tuned.yaml --format c --kernel my_kernel/ -o tuned.h
      gputool export tuned.yaml --format json
    """
    from gputool.profiles.export import EXPORTERS
    from gputool.profiles.profile import read_profile
    from gputool.profiles.storage import check_output, replace_file

    if form not in (forms := ["c", *EXPORTERS]):
        raise UsageError(f"--format: {unknown('format', form, forms)}")
    if kernel and form != "c":
        raise UsageError("--kernel is only for --format c.")
    stored = read_profile(profile)
    if not stored.entries:
        raise UsageError(f"{profile} has no entries. Run `gputool tune` with -o first.")
    if output is not None:
        check_output(output, [profile])
    text = _as_c(stored, profile, kernel or []) if form == "c" else EXPORTERS[form](stored)
    if output is None:
        typer.echo(text, nl=False)
    else:
        replace_file(output, text)


def _as_c(stored: "Profile", path: Path, kernels: list[str]) -> str:
    from gputool.cli import terminal
    from gputool.devices.runtimes import RUNTIMES
    from gputool.fleet.selection import Selector
    from gputool.profiles.c_select.header import to_c, with_capacities

    asked = {entry.device.backend for entry in stored.entries if not entry.capacity}
    here = Selector(None).devices([name for name in RUNTIMES if name in asked])
    text, notes = to_c(with_capacities(stored, here), path, kernels)
    for note in notes:
        terminal.note(note, "yellow")
    return text
