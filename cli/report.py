"""`gputool report`."""

from pathlib import Path
from typing import Annotated

import typer

from gputool.messages.errors import DeviceError


def report(
    file: Annotated[
        list[Path], typer.Argument(help="Profiles, and the JSON of detect, tune, verify and bench.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path("report.html"),
) -> None:
    """Make one HTML page from results.

    The page holds its own pictures, and needs no network.

    \b
    Examples:
      gputool report tuned.yaml detect.json bench.json -o report.html
    """
    from gputool.cli import terminal
    from gputool.cli.page.inputs import read_inputs
    from gputool.profiles.storage import check_output, replace_file

    check_output(output, file)
    inputs = read_inputs(file)
    try:
        from gputool.cli.page.rendering import render_page
    except ModuleNotFoundError as error:
        remedy = "It is in gputool's `report` extra: pip install matplotlib jinja2"
        raise DeviceError(
            f"`report` needs {error.name}, which is not installed. {remedy}"
        ) from None
    replace_file(output, render_page(inputs))
    terminal.say(f"Wrote {output}")
