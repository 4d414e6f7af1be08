"""Printing. All text goes through here, so that none of it acts as markup or an escape code."""

import contextlib
import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import pydantic_core
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from gputool.messages.commands import flag
from gputool.messages.text import without_controls

# Piped output is read by programs and log viewers, which do their own wrapping.
PIPED_WIDTH = 200
# Tables and progress are only for people, and fit a narrow log.
LOG_WIDTH = 80
# Without a terminal, progress that is not news is printed at most this often.
QUIET_S = 10.0
_KEYWORDS = "baselines|blas|case|device|max_time|max_trials|replay|require|sanitize|scheduler|sizes"
_KEYWORDS += "|arch|architectures|budget|configs|entry|inputs|kernel|parameters|stored|strategy"
_KEYWORDS += "|timeout"
_KEYWORD = re.compile(rf"`({_KEYWORDS})=(?:'([\w:]+)')?`")


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def with_flags(text: str) -> str:
    """Shows `timeout=` and `device='cpu'`, as the library names its arguments, as flags."""
    return _KEYWORD.sub(lambda found: f"{flag(found[1])} {found[2] or ''}".strip(), text)


def printable(text: object) -> str:
    return without_controls(with_flags(str(text)))


def styled(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def say(text: object = "", style: str = "", indent: int = 0, is_wrapped: bool = False) -> None:
    """Prose, wrapped at words on a terminal. If `is_wrapped`, also elsewhere."""
    console = _console()
    width = console.width if console.is_terminal else LOG_WIDTH * is_wrapped
    lines = styled(text, style).wrap(console, width - indent) if width else None
    for line in lines or styled(text, style).split(allow_blank=True):
        line.rstrip()
        console.print(Text(" " * indent) + line, soft_wrap=True)


def say_command(command: str, indent: int = 2) -> None:
    """Never broken into lines, so that it can be pasted."""
    _console().print(styled(" " * indent + command, "cyan"), soft_wrap=True)


def note(text: object, style: str = "") -> None:
    _console(stderr=True).print(
        text if isinstance(text, Text) else styled(text, style), soft_wrap=True
    )


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()
) -> None:
    """Columns listed in `right` are numbers, and are never wrapped."""
    columns = [
        Column(heading, justify="right", no_wrap=True)
        if i in right
        else Column(heading, overflow="fold")
        for i, heading in enumerate(headings)
    ]
    drawn = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for row in rows:
        drawn.add_row(
            *(
                cell if isinstance(cell, Text) else styled("" if cell is None else cell)
                for cell in row
            )
        )
    console = _console()
    console.width = console.width if console.is_terminal else LOG_WIDTH
    for line in console.render_lines(Padding(drawn, (0, 0, 0, 2), expand=False), pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def as_json(result: object) -> str:
    plain = pydantic_core.to_jsonable_python(result, inf_nan_mode="null")
    if hasattr(result, "passed"):
        plain = {"passed": result.passed, **plain}
    return with_flags(json.dumps(plain, indent=2, allow_nan=False)) + "\n"


def print_json(result: object) -> None:
    sys.stdout.write(as_json(result))


def figure(value: float | None) -> str:
    """Three significant digits, and no exponent for large values."""
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith(('ch', 'ss')) else 's'}"


# The text, the fraction done if it is known, and whether it is worth a line of a log.
Status = Callable[[str, float | None, bool], None]


class _Notices(logging.Handler):
    """Shows what the library logs. Unless a record says whether it is news, the first one is."""

    def __init__(self, console: Console, show: Status) -> None:
        super().__init__()
        self._console, self._show, self._is_first = console, show, True

    def emit(self, record: logging.LogRecord) -> None:
        text, is_news = record.getMessage(), getattr(record, "is_news", None)
        if is_news:
            self._console.print(styled(text), soft_wrap=True)
        else:
            self._show(text, getattr(record, "fraction", None), is_news is None and self._is_first)
        self._is_first &= is_news is not None


@contextlib.contextmanager
def working(if_interrupted: str = "") -> Iterator[Status]:
    """Shows progress on standard error: a live bar on a terminal, and plain lines elsewhere."""
    console, last_line = _console(stderr=True), time.monotonic()
    description = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    bar = Progress(
        BarColumn(12),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False, table_column=description),
        console=console,
        transient=True,
        expand=True,
        refresh_per_second=2,
        disable=not console.is_interactive,
    )
    task = bar.add_task("starting", total=None)

    def show(text: str, fraction: float | None, is_news: bool) -> None:
        nonlocal last_line
        if console.is_interactive:
            total = None if fraction is None else 1.001
            bar.update(task, description=printable(text), total=total, completed=fraction)
        elif is_news or time.monotonic() - last_line > QUIET_S:
            last_line = time.monotonic()
            (line := styled(text)).truncate(LOG_WIDTH, overflow="ellipsis")
            console.print(line, soft_wrap=True)

    notices, log = _Notices(console, show), logging.getLogger("gputool")
    log.addHandler(notices)
    log.setLevel(logging.INFO)
    try:
        with bar if console.is_interactive else contextlib.nullcontext():
            yield show
    except KeyboardInterrupt:
        note(f"Interrupted. {if_interrupted}".strip())
        raise
    finally:
        log.removeHandler(notices)
