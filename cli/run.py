"""`gputool run`."""

from pathlib import Path
from typing import Annotated

import typer

from gputool.cli.options import Junit, Sarif

# All that follows the command's first word is the command's.
SETTINGS = {"allow_interspersed_args": False}
INTERRUPTED = 130


def run(
    command: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE.cu... [-- ARGUMENTS] | COMMAND...",
            help="What to build and run, or a command.",
        ),
    ],
    arch: Annotated[
        str | None,
        typer.Option(
            metavar="sm_80", help="The card to emulate. [default: sm_80, or what nvcc's flags name]"
        ),
    ] = None,
    include: Annotated[
        list[Path] | None,
        typer.Option("-I", metavar="DIR", help="Search this folder for headers, such as CCCL's."),
    ] = None,
    define: Annotated[
        list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="N",
            help="The most warp instructions for a program or a test. [default: about a minute's]",
        ),
    ] = None,
    allow: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Findings to accept, each with its reason.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings.")] = False,
    seed: Annotated[
        int, typer.Option(metavar="N", help="Run blocks, warps and lanes in another order.")
    ] = 0,
    all_configs: Annotated[
        bool,
        typer.Option(
            "--all-configs", help="Run and compare each configuration of @triton.autotune."
        ),
    ] = False,
    capture: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a kernel.yaml for each kernel that is launched."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write the result as JSON.")
    ] = None,
    junit: Junit = None,
    sarif: Sarif = None,
) -> None:
    """Check a CUDA program or a project's GPU tests, with no GPU.

    It takes .cu files, or any command that builds and runs CUDA, Triton, CuPy or Numba kernels.
    The kernels run on the emulator, even if the machine has a GPU. Put gputool's options before
    the files or the command.

    \b
    Examples:
      gputool run matmul.cu
      gputool run -I ~/cccl main.cu kernels.cu -- --size 256
      gputool run --junit results.xml make test
      gputool run sh -c 'nvcc -O3 -arch=sm_80 a.cu -lcublas && ./a.out'
      gputool run pytest tests/
    """
    from gputool.cli import terminal
    from gputool.cli.views import annotations
    from gputool.cli.views import run as view
    from gputool.cli.views.sarif import to_sarif
    from gputool.devices.emulated.choice import architecture_named
    from gputool.hosting import options, running
    from gputool.hosting.settings import Settings

    if report or junit or sarif or capture:
        from gputool.profiles import storage

        inputs = [Path(word) for word in command if word.endswith((".cu", ".cpp", ".c"))] + (
            [allow] if allow else []
        )
        for output in filter(None, (report, junit, sarif)):
            storage.check_output(output, inputs)
        if capture:
            storage.make_folder(capture)
    settings = Settings(
        architecture=architecture_named(arch),
        flags=[*options.include_flags(include or ()), *(f"-D{macro}" for macro in define or ())],
        budget=options.budget_of(budget),
        allowances=options.read_allowances(allow),
        strict=strict,
        seed=seed,
        tries_all_configurations=all_configs,
        capture=capture and capture.absolute(),
    )
    result = running.run(command, settings, lambda finding: view.show_finding(finding, strict))
    view.show_summary(result)
    if report:
        storage.replace_file(report, terminal.as_json(view.to_report(result)))
    if junit:
        storage.replace_file(junit, view.to_junit(result))
    if sarif:
        troubles = [f"Unchecked: {each}" for each in result.unchecked]
        troubles += filter(None, [view.ending(result)])
        storage.replace_file(sarif, to_sarif(annotations.of_run(result), troubles, emulated=True))
    if annotations.is_on_github():
        annotations.show_on_github(annotations.of_run(result))
    raise typer.Exit(INTERRUPTED if result.is_interrupted else result.exit_code)
