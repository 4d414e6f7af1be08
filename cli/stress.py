"""`gputool stress`."""

from typing import Annotated

import typer

import gputool
from gputool.cli import options


def stress(
    max_time: Annotated[float, typer.Option(metavar="S", help="Seconds for each device.")] = 60,
    seed: options.Seed = 0,
    device: options.Device = None,
    timeout: options.Timeout = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Put a device under load, and check every result exactly.

    It writes and reads back memory patterns, and repeats GEMM. One mismatch is exit 1.

    \b
    Examples:
      gputool stress
      gputool stress --device all --max-time 600
    """
    from gputool.cli import terminal
    from gputool.cli.views.stress import follow, show_stress

    with terminal.working() as status:
        result = gputool.stress(
            max_time=max_time,
            seed=seed,
            device=device,
            timeout=timeout,
            scheduler=scheduler,
            progress=follow(status),
        )
    (terminal.print_json if as_json else show_stress)(result)
    raise typer.Exit(0 if result.passed else 1 if result.mismatches else 3)
