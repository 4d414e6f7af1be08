"""`gputool init`."""

from pathlib import Path
from typing import Annotated

import typer

from gputool.cli import options


def init(
    source: Annotated[
        Path, typer.Argument(help="A .cl, .cu, .hip or Triton .py file, or a T1 .json file.")
    ],
    entry: Annotated[
        str | None, typer.Option(metavar="NAME", help="The kernel, if the file has several.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="[default: the source's folder]"),
    ] = None,
    define: Annotated[
        list[str] | None,
        typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro, also in the draft."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Draft a kernel.yaml and a reference for your kernel.

    Each guess is marked, and no file is overwritten. For a CUDA kernel that a program already
    launches, `gputool run --capture DIR` has less to guess.

    \b
    Examples:
      gputool init saxpy.cl
      gputool init kernels.cu --entry softmax -o softmax/
      gputool init convolution_T1.json
    """
    from gputool.cli import terminal
    from gputool.messages.commands import command_line
    from gputool.messages.errors import UsageError
    from gputool.scaffolding.draft import write
    from gputool.scaffolding.from_source import draft_from_source
    from gputool.scaffolding.from_t1 import draft_from_t1
    from gputool.scaffolding.from_triton import draft_from_triton

    drafters = {".json": draft_from_t1, ".py": draft_from_triton}
    if not (drafter := drafters.get(source.suffix.lower())):
        draft = draft_from_source(source, entry, define or ())
    elif define:
        raise UsageError(f"{source} has no macros, so leave out -D.")
    else:
        draft = drafter(source, entry)
    written = write(draft, output or source.parent)
    if as_json:
        terminal.print_json(written)
        return
    spec, reference = written.files
    terminal.say(f"Wrote {spec} and {reference}.", "bold")
    for title, lines in (("Check the guesses:", written.guesses), ("Left out:", written.left_out)):
        if lines:
            terminal.say(title)
        for line in lines:
            terminal.say(line, indent=2)
    terminal.say(f"Write the body of the reference, then run: {command_line('verify', spec)}")
    if source.suffix.lower() in (".cu", ".cuh"):
        terminal.say(
            "If a program or a test launches this kernel, `gputool run --capture DIR COMMAND` "
            "describes it from those launches, with fewer guesses."
        )
