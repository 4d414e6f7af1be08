"""`gputool compare`."""

from pathlib import Path
from typing import Annotated

import typer

from gputool.cli import options
from gputool.messages.errors import UsageError


def compare(
    old: Annotated[Path, typer.Argument(help="The output of `bench --json` from before.")],
    new: Annotated[Path, typer.Argument(help="The same, from after.")],
    threshold: Annotated[
        str, typer.Option(metavar="PERCENT", help="The slowdown that counts as a regression.")
    ] = "10",
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown for CI.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 if it is undecided too.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Say what got slower between two bench runs.

    Exit 1 on a regression past the threshold. Where noise may hide one, it is undecided.

    \b
    Examples:
      gputool compare old.json new.json
      gputool compare old.json new.json --threshold 5 --markdown
    """
    from gputool.cli import terminal
    from gputool.cli.views.compare import show_comparison, to_markdown
    from gputool.measuring.comparison import compare_results
    from gputool.profiles.bench_file import as_bench
    from gputool.spec.documents import read_json

    if not threshold.removesuffix("%").replace(".", "", 1).isdecimal():
        raise UsageError(f"--threshold must be a percentage such as 10 or 2.5, not '{threshold}'.")
    before, after = (as_bench(read_json(path), path) for path in (old, new))
    result = compare_results(before, after, float(threshold.removesuffix("%")), strict)
    if as_json:
        terminal.print_json(result)
    elif markdown:
        typer.echo(to_markdown(result))
    else:
        show_comparison(result)
    raise typer.Exit(0 if result.passed else 1)
