"""`gputool profile`."""

from pathlib import Path
from typing import Annotated

import typer

import gputool
from gputool.cli import options


def profile(
    file: Annotated[
        Path | None, typer.Argument(help="A profile that `tune` wrote. [default: the one in use]")
    ] = None,
    kernel: Annotated[
        list[str] | None,
        typer.Option(metavar="KERNEL", help="Your own kernel.yaml. May be repeated."),
    ] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Remove the stale entries.")] = False,
    as_json: options.Json = False,
) -> None:
    """List a profile's entries, and which of them are stale.

    An entry is stale if its kernel has changed since it was tuned. To learn that of your own
    kernel, name it.

    \b
    Examples:
      gputool profile tuned.yaml
      gputool profile tuned.yaml --kernel my_kernel/ --prune
    """
    from gputool.cli import terminal
    from gputool.cli.views.profile import show_advice, show_entries

    kernels = kernel or []
    result = gputool.profile(file, kernels, prune=prune, show=None if as_json else show_entries)
    if as_json:
        terminal.print_json(result)
    else:
        show_advice(result, kernels, prune)
