"""`gputool kernels`."""

from gputool.cli import options


def kernels(as_json: options.Json = False) -> None:
    """List the kernels in the catalogue.

    \b
    Examples:
      gputool kernels
      gputool kernels --json
    """
    from gputool.cli import terminal
    from gputool.kernels import find_kernels
    from gputool.spec.problem import Problem

    specs = find_kernels("all")
    if as_json:
        listing = [
            {
                "name": spec.name,
                "description": spec.description,
                "dtypes": spec.dtypes,
                "sizes": {name: size.default for name, size in spec.sizes.items()},
                "options": spec.options,
                "variants": list(spec.variants),
            }
            for spec in specs
        ]
        terminal.print_json({"kernels": listing})
        return
    for spec in specs:
        sizes = " ".join(f"{name}={extent}" for name, extent in Problem.create(spec).sizes.items())
        terminal.say(f"{spec.name}: {spec.description}", "bold")
        terminal.say(f"{', '.join(spec.dtypes)}; {sizes}", indent=2)
        for name, values in spec.options.items():
            terminal.say(f"--option {name}={'|'.join(map(str, values))}", indent=2)
        terminal.say(f"variants: {', '.join(spec.variants)}", indent=2)
