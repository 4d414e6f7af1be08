"""The list of commands in `gputool --help`, grouped by the job that each one does."""

from typing import Any

from typer.core import TyperGroup

JOBS = {
    "Check kernels": ("run", "verify", "init", "build"),
    "Tune and measure": ("tune", "profile", "export", "bench", "compare", "report", "kernels"),
    "Check a machine": ("detect", "stress"),
}


class CommandsByJob(TyperGroup):
    # Typer has its own copy of click's classes in some releases, so neither can be named.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            rows = [
                (name.ljust(width), (self.commands[name].help or "").partition("\n")[0])
                for name in names
            ]
            with formatter.section(job):
                formatter.write_dl(rows)
