"""`gputool detect`."""

from typing import Annotated

import typer

import gputool
from gputool.cli import options


def detect(
    measure: Annotated[
        bool, typer.Option("--measure", help="Measure and store each device's peak rates.")
    ] = False,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NEED", help="Exit 1 unless it is met: cuda, gpu, fp64, blas=mkl, ..."
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every detail.")] = False,
    blas: options.Blas = None,
    device: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="With --measure, only these devices.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="S", help="How long a driver may take. [default: 20]")
    ] = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """List devices and libraries, and say what is broken.

    \b
    Examples:
      gputool detect
      gputool detect --measure
      gputool detect --require cuda --require 'memory>=16GiB'
    """
    from gputool.cli import terminal
    from gputool.cli.views.detect import show_inventory

    with terminal.working() as status:
        result = gputool.detect(
            measure=measure,
            require=require or (),
            blas=blas or (),
            device=device,
            timeout=timeout,
            scheduler=scheduler,
            progress=lambda text: status(text, None, True),
        )
    if as_json:
        terminal.print_json(result)
    else:
        show_inventory(result, verbose, measure)
    for unmet in (requirement for requirement in result.requirements if not requirement.met):
        terminal.note(f"Not met: {unmet.need} ({unmet.found})", "red")
    raise typer.Exit(0 if result.passed else 1)
