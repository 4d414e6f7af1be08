"""`gputool tune`."""

from pathlib import Path
from typing import Annotated

import typer

import gputool
from gputool.cli import options


def tune(
    context: typer.Context,
    kernel: Annotated[list[str] | None, typer.Argument(help=options.KERNEL_HELP)] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The profile to write or add to."),
    ] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(metavar="m=512,n=16..4096", help="Sizes, or spans of them. May be repeated."),
    ] = None,
    configs: Annotated[
        int | None,
        typer.Option(metavar="N", help="The most configurations for a span. [default: 5]"),
    ] = None,
    stored: Annotated[
        bool, typer.Option("--stored", help="Tune each size and span that the profile has.")
    ] = False,
    dtype: options.Dtype = None,
    option: options.KernelOption = None,
    variant: options.Variant = None,
    fixed: options.Set = None,
    inputs: options.Input = None,
    max_trials: Annotated[
        int | None, typer.Option(metavar="N", help="Trials for each kernel and size.")
    ] = None,
    max_time: Annotated[
        float | None,
        typer.Option(metavar="S", help="Seconds of search in all. [default: 40; for a span, 140]"),
    ] = None,
    strategy: Annotated[
        str, typer.Option(metavar="NAME", help="model, random or exhaustive.")
    ] = "model",
    seed: options.Seed = 0,
    fresh: Annotated[bool, typer.Option("--fresh", help="Ignore earlier trials.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Reject configurations that warn.")
    ] = False,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Search recorded timings, with no device.")
    ] = None,
    warm_start: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Let trials from another device or size guide it."),
    ] = None,
    device: options.Device = None,
    timeout: options.Timeout = None,
    blas: options.Blas = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Find a kernel's fastest correct configuration.

    The winner is verified and stored in a profile. For a span of sizes, a few configurations are
    stored, each with the sizes that it serves. Every trial is kept, so the same command resumes a
    sweep that was interrupted, or takes a finished one further.

    \b
    Examples:
      gputool tune gemm -o tuned.yaml
      gputool tune gemm --size m=512,n=512,k=512 --dtype float64
      gputool tune transpose --size rows=16..4096,cols=64..1e5 -o tuned.yaml
      gputool tune my_kernel/ --stored -o tuned.yaml
      gputool tune my_kernel/ --set BLOCK=64,128 --strategy exhaustive
      gputool tune gemm --warm-start other_card.json
      gputool tune --replay timings.csv --max-trials 100
    """
    options.start_workers_early(context)
    from gputool.cli import terminal
    from gputool.cli.views.tune import follow, show_sweeps

    with terminal.working("Finished trials are kept: the same command resumes.") as status:
        result = gputool.tune(
            kernel or (),
            **options.problem_keywords(size, option, fixed),
            dtype=dtype,
            variant=variant,
            max_trials=max_trials,
            max_time=max_time,
            strategy=strategy,
            seed=seed,
            fresh=fresh,
            configs=configs,
            stored=stored,
            strict=strict,
            inputs=options.parse_inputs(inputs),
            profile=output,
            replay=replay,
            warm_start=warm_start or (),
            device=device,
            timeout=timeout,
            blas=blas or (),
            scheduler=scheduler,
            progress=follow(status),
        )
    (terminal.print_json if as_json else show_sweeps)(result)
    raise typer.Exit(0 if result.passed else 1)
