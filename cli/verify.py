"""`gputool verify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gputool
from gputool.cli import options


def verify(
    context: typer.Context,
    kernel: Annotated[list[str] | None, typer.Argument(help=options.KERNEL_HELP)] = None,
    profile: options.Profile = None,
    size: options.Size = None,
    dtype: options.Dtype = None,
    option: options.KernelOption = None,
    variant: options.Variant = None,
    fixed: options.Set = None,
    scalar: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Hold a scalar at one value.")
    ] = None,
    inputs: options.Input = None,
    case: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only these values: normal, large, nan, ...")
    ] = None,
    seed: options.Seed = 0,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="More configurations and sizes, past 2**31.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings.")] = False,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="Also run under Oclgrind or compute-sanitizer.")
    ] = False,
    max_time: Annotated[
        float | None,
        typer.Option(metavar="S", help="Stop after this long, and list the rest as unchecked."),
    ] = None,
    junit: options.Junit = None,
    sarif: options.Sarif = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each failure's arrays to an .npz file here."),
    ] = None,
    device: options.Device = None,
    arch: Annotated[
        str | None,
        typer.Option(
            metavar="sm_90", help="The card to emulate. [default: sm_80, or what the kernel needs]"
        ),
    ] = None,
    timeout: options.Timeout = None,
    blas: options.Blas = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Check one kernel against a CPU reference, at many sizes.

    With --profile it checks exactly the stored configurations. With no kernel it checks the
    whole catalogue as it is in use: is this machine computing correctly?

    \b
    Examples:
      gputool verify my_kernel/
      gputool verify
      gputool verify gemm --profile tuned.yaml
      gputool verify my_kernel/ --sanitize --junit results.xml
    """
    options.start_workers_early(context)
    from gputool.cli import terminal
    from gputool.cli.views import annotations
    from gputool.cli.views.verify import show_verification
    from gputool.profiles.storage import check_output, replace_file

    for output in filter(None, (junit, sarif)):
        check_output(output)
    scalars: Any = options.parse_values("--scalar", scalar)
    with terminal.working():
        result = gputool.verify(
            kernel or (),
            profile=profile,
            **options.problem_keywords(size, option, fixed),
            dtype=dtype,
            variant=variant,
            scalars=scalars,
            case=case,
            seed=seed,
            thorough=thorough,
            strict=strict,
            sanitize=sanitize,
            device=device,
            arch=arch,
            timeout=timeout,
            blas=blas or (),
            scheduler=scheduler,
            max_time=max_time,
            save=save,
            inputs=options.parse_inputs(inputs),
        )
    (terminal.print_json if as_json else show_verification)(result)
    if junit:
        from gputool.cli.views.junit import to_junit

        replace_file(junit, to_junit(result))
    if sarif:
        from gputool.cli.views.sarif import to_sarif

        unchecked = [f"Unchecked: {lost.device}: {lost.reason}" for lost in result.unchecked]
        unchecked += [] if result.cases or result.failures else ["Nothing could be checked"]
        findings = annotations.of_verification(result)
        replace_file(sarif, to_sarif(findings, unchecked, bool(result.emulated)))
    if annotations.is_on_github():
        annotations.show_on_github(annotations.of_verification(result))
    raise typer.Exit(0 if result.passed else 3 if result.unchecked and not result.failures else 1)
