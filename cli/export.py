"""`gputool export`."""

from pathlib import Path
from typing import Annotated

import typer

from gputool.spec.errors import UsageError, unknown


def export(
    profile: Annotated[Path, typer.Argument(help="A profile that `tune` wrote.")],
    form: Annotated[
        str, typer.Option("--format", metavar="NAME", help="header, json, t4 or triton.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: print it]")
    ] = None,
) -> None:
    """Write a profile for programs in other languages.

    \b
    Examples:
      gputool export tuned.yaml --format header -o tuned.h
      gputool export tuned.yaml --format json
    """
    from gputool.profiles.export import EXPORTERS
    from gputool.profiles.profile import read_profile
    from gputool.profiles.storage import check_output, replace_file

    if form not in EXPORTERS:
        raise UsageError(f"--format: {unknown('format', form, EXPORTERS)}")
    stored = read_profile(profile)
    if not stored.entries:
        raise UsageError(f"{profile} has no entries. Run `gputool tune` with -o first.")
    if output is None:
        typer.echo(EXPORTERS[form](stored), nl=False)
    else:
        check_output(output, [profile])
        replace_file(output, EXPORTERS[form](stored))
