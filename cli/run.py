"""`gputool run`."""

from pathlib import Path
from typing import Annotated

import typer

from gputool.messages.errors import UsageError

# All that follows the command's first word is the command's.
SETTINGS = {"allow_interspersed_args": False}
INTERRUPTED = 130


def _instructions(text: str) -> int:
    try:
        number = int(float(text.replace(",", "")))
    except (ValueError, OverflowError):
        number = 0
    if not 0 < number < 2**63:
        raise UsageError(f"--budget '{text}': write a number of warp instructions, such as 5e9.")
    return number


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
            help="The most warp instructions for a program. [default: about a minute's]",
        ),
    ] = None,
    allow: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Findings to accept, each with its reason.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings.")] = False,
    seed: Annotated[
        int, typer.Option(metavar="N", help="Run blocks, warps and lanes in another order.")
    ] = 0,
    capture: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a kernel.yaml for each kernel that is launched."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write the result as JSON.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
) -> None:
    """Build and run a whole CUDA program on the CPU, and check it.

    The command and its children find a stand-in nvcc first on PATH. Their kernels run on the
    emulator, even beside a card. Options stand before the files or the command.

    \b
    Examples:
      gputool run matmul.cu
      gputool run -I ~/cccl main.cu kernels.cu -- --size 256
      gputool run --junit results.xml make test
    """
    from gputool.cli import terminal
    from gputool.cli.views import run as view
    from gputool.hosting import options, running
    from gputool.hosting.settings import DEFAULT_BUDGET, Settings

    if report or junit or capture:
        from gputool.profiles import storage

        inputs = [Path(word) for word in command if word.endswith((".cu", ".cpp", ".c"))] + (
            [allow] if allow else []
        )
        for output in filter(None, (report, junit)):
            storage.check_output(output, inputs)
        if capture:
            storage.make_folder(capture)
    settings = Settings(
        architecture=options.architecture_named(arch) if arch else None,
        flags=[*options.include_flags(include or ()), *(f"-D{macro}" for macro in define or ())],
        budget=DEFAULT_BUDGET if budget is None else _instructions(budget),
        allowances=options.read_allowances(allow) if allow else (),
        strict=strict,
        seed=seed,
        capture=capture and capture.absolute(),
    )
    result = running.run(command, settings, lambda finding: view.show_finding(finding, strict))
    view.show_summary(result)
    if report:
        storage.replace_file(report, terminal.as_json(view.to_report(result)))
    if junit:
        storage.replace_file(junit, view.to_junit(result))
    raise typer.Exit(INTERRUPTED if result.is_interrupted else result.exit_code)
