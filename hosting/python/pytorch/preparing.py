"""What is done to PyTorch once it has been imported."""

from typing import Any

from gputool.hosting.python.outbox import OUTBOX
from gputool.spec.languages.triton.versions import release_of

OLDEST = (2, 8)


def prepare(torch: Any) -> None:
    # A mere folder of that name imports too.
    version = getattr(torch, "__version__", "")
    if release_of(version) < OLDEST or torch.version.hip:
        wanted = ".".join(map(str, OLDEST))
        OUTBOX.stop(f"PyTorch is {version}. Install {wanted} or later, for the CPU or for CUDA")

    from gputool.hosting.python import session
    from gputool.hosting.python.pytorch import (
        autocasting,
        checkpoints,
        cuda_module,
        mode,
        operators,
        randomness,
    )
    from gputool.hosting.python.pytorch.allocator import allocator

    session.runtime()
    allocator().install()
    for part in (cuda_module, autocasting, randomness, checkpoints, operators, mode):
        part.install()
