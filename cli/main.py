"""The `gputool` command. Heavy imports wait until a command runs, so that --help is quick."""

import signal
import sys
from typing import Annotated

import typer

import gputool
from gputool.cli import bench, compare, detect, export, kernels, report, stress, tune, verify
from gputool.spec.errors import GputoolError

INTERRUPTED = 130

# Plain help: Rich's takes longer to import than all the rest together.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    detect.detect,
    kernels.kernels,
    tune.tune,
    verify.verify,
    stress.stress,
    bench.bench,
    compare.compare,
    report.report,
    export.export,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gputool {gputool.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Detect compute devices, tune kernels on them, and verify the results.

    \b
    Examples:
      gputool detect
      gputool tune gemm -o tuned.yaml
      gputool verify gemm --profile tuned.yaml
      gputool verify my_kernel/kernel.yaml

    \b
    Exit codes: 0 passed, 1 a check failed, 2 bad usage or input,
    3 device not usable, 130 interrupted.
    """


def run() -> None:
    # A CI runner cancels with SIGTERM, and that deserves the same clean end as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="gputool")
    except GputoolError as error:
        from gputool.cli.terminal import note

        note(f"Error: {error}", "red")
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
