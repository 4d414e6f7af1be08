"""`gputool build`."""

from typing import Annotated

import typer

import gputool
from gputool.cli import options


def build(
    kernel: Annotated[list[str], typer.Argument(help=options.KERNEL_HELP)],
    architectures: Annotated[
        list[str] | None,
        typer.Option(
            "--arch", metavar="NAME", help="sm_90, gfx90a, ... May be repeated. [default: sm_80]"
        ),
    ] = None,
    fixed: options.Set = None,
    variant: options.Variant = None,
    dtype: options.Dtype = None,
    option: options.KernelOption = None,
    size: options.Size = None,
    as_json: options.Json = False,
) -> None:
    """Compile for a GPU that you need not have, and show register use.

    It builds each variant's default, and gives its registers, spills, shared memory and
    occupancy. One that does not build is exit 1.

    \b
    Examples:
      gputool build my_kernel/ --arch sm_80 --arch sm_90
      gputool build gemm --variant tensor_core --set STAGES=3
    """
    from gputool.cli import terminal
    from gputool.cli.views.build import show_builds

    with terminal.working() as status:
        result = gputool.build(
            kernel,
            architectures or (),
            **options.problem_keywords(size, option, fixed),
            dtype=dtype,
            variant=variant,
            progress=lambda done, total: status(f"built {done} of {total}", done / total, False),
        )
    (terminal.print_json if as_json else show_builds)(result)
    raise typer.Exit(0 if result.passed else 1)
