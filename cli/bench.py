"""`gputool bench`."""

from typing import Annotated

import typer

import gputool
from gputool.cli import options


def bench(
    kernel: Annotated[list[str], typer.Argument(help=options.KERNEL_HELP)],
    profile: options.Profile = None,
    size: options.Size = None,
    dtype: options.Dtype = None,
    option: options.KernelOption = None,
    variant: options.Variant = None,
    fixed: options.Set = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Time this library, `all` or `none`. May be repeated."),
    ] = None,
    crossovers: Annotated[
        bool, typer.Option("--crossovers", help="Time a range of sizes, and store which way wins.")
    ] = False,
    measure: Annotated[
        bool, typer.Option("--measure", help="Measure the device's peak rates first.")
    ] = False,
    max_time: Annotated[
        float | None, typer.Option(metavar="S", help="Seconds for each size. [default: 6]")
    ] = None,
    device: options.Device = None,
    timeout: options.Timeout = None,
    blas: options.Blas = None,
    as_json: options.Json = False,
) -> None:
    """Time a kernel beside libraries that do its job.

    It also shows where a whole call spends its time: allocating, uploading, computing and
    downloading.

    \b
    Examples:
      gputool bench gemm --profile tuned.yaml
      gputool bench gemm --profile tuned.yaml --crossovers
      gputool bench gemm softmax --json > new.json
    """
    from gputool.cli import terminal
    from gputool.cli.views.bench import show_bench

    with terminal.working() as status:
        result = gputool.bench(
            kernel,
            profile=profile,
            **options.problem_keywords(size, option, fixed),
            dtype=dtype,
            variant=variant,
            baselines=baseline or None,
            crossovers=crossovers,
            measure=measure,
            max_time=max_time,
            device=device,
            timeout=timeout,
            blas=blas or (),
            progress=lambda text: status(text, None, True),
        )
    for warning in result.warnings:
        terminal.note(f"Warning: {warning}", "yellow")
    (terminal.print_json if as_json else show_bench)(result)
    raise typer.Exit(0 if result.passed else 1)
