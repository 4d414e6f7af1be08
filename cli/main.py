"""The `gputool` command. Heavy imports wait until a command runs, so that --help is quick."""

import gc
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

import gputool
from gputool.cli import (
    bench,
    build,
    compare,
    detect,
    export,
    init,
    kernels,
    options,
    profile,
    report,
    stress,
    tune,
    verify,
)
from gputool.cli import run as run_command
from gputool.cli.failures import exit_with
from gputool.cli.help import Command, CommandsByJob
from gputool.cli.streams import guard_streams
from gputool.messages.errors import UsageError

INTERRUPTED = 130
M_ARENA_MAX = -8
GC_THRESHOLD = 50_000
LEAST_ADDRESS_SPACE, ROOMY_ADDRESS_SPACE = 2**28, 2**32

# Plain help: Rich's takes longer to import than all the rest together.
app = typer.Typer(
    cls=CommandsByJob,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    detect.detect,
    kernels.kernels,
    init.init,
    build.build,
    tune.tune,
    profile.profile,
    verify.verify,
    stress.stress,
    bench.bench,
    compare.compare,
    report.report,
    export.export,
):
    app.command(cls=Command)(command)
app.command(cls=Command, context_settings=run_command.SETTINGS)(run_command.run)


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
    """Find faults in GPU kernels, tune them, and say what is broken on a machine.

    \b
    Examples:
      gputool run make test
      gputool run pytest tests/
      gputool verify my_kernel/
      gputool tune gemm -o tuned.yaml
      gputool detect

    \b
    Exit codes: 0 passed, 1 a check failed, 2 bad usage or input,
    3 something could not be checked or a device is not usable,
    70 a fault in gputool, 130 interrupted.
    """


def _spare_address_space() -> None:
    """Each thread reserves 72 MiB for its heap and stack, which `ulimit -v` counts as used."""
    if sys.platform == "linux":
        import resource

        if 0 < (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) < ROOMY_ADDRESS_SPACE:
            # OpenBLAS exits with 1 while NumPy loads, unless there is room for each thread.
            if limit < LEAST_ADDRESS_SPACE:
                raise MemoryError(f"it needs {LEAST_ADDRESS_SPACE >> 20} MiB of address space")
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            import ctypes
            import threading

            getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)(M_ARENA_MAX, 1)
            threading.stack_size(2**20)
            os.environ.setdefault("MALLOC_ARENA_MAX", "1")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from gputool.cli.terminal import note

    note(f"Warning: {message}", "yellow")


def execute(words: list[str]) -> None:
    """Runs one command line, and exits with its code."""
    try:
        _spare_address_space()
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            # The words after `run` are another program's.
            app(words if words[:1] == ["run"] else options.join_pairs(words), prog_name="gputool")
    except Exception as error:
        exit_with(error)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def run() -> None:
    # A CI runner cancels with SIGTERM, and that deserves the same clean end as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output = guard_streams()
    # Importing makes many objects and no garbage, and so does little else in a command.
    gc.set_threshold(GC_THRESHOLD)
    try:
        execute(sys.argv[1:])
    except SystemExit as ending:
        sys.stdout.flush()
        # The collections at exit would only delay it.
        gc.freeze()
        if output and output.failure:
            sys.stderr.write(f"Error: the output was not written: {output.failure.strerror}.\n")
            sys.exit(ending.code or UsageError.exit_code)
        raise
