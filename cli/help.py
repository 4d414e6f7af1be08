"""Lays out `--help`: the commands by job, and each command's arguments."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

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


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Typer would show each argument's Python type, such as list[str]."""
        arguments, options = [], []
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                arguments.append((parameter.metavar or parameter.name or "", parameter.help or ""))
            elif row := parameter.get_help_record(ctx):
                options.append(row)
        for title, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
