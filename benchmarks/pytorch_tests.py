"""What `gputool run pytest` costs, beside Triton's interpreter and an import of PyTorch.

    python benchmarks/pytorch_tests.py

Each time is the median of several, taken in turn with its peer. Triton's cache is empty for each
run of the test file.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from harness import be_fair
from programs import RUN, medians, output_of, seconds_for

from gputool.devices.emulated.builds import toolchain

EXAMPLE = Path(__file__).parents[1] / "examples/pytorch_project"
# It prints the seconds that a launch takes, with one block of one warp and the same tensors.
LOOP = """
import sys, time, torch, triton, triton.language as tl

@triton.jit
def add(x, y, out):
    at = tl.arange(0, 32)
    tl.store(out + at, tl.load(x + at) + tl.load(y + at))

x, y, out = (torch.ones(32, device=sys.argv[1]) for _ in range(3))
add[(1,)](x, y, out, num_warps=1)
start = time.perf_counter()
for _ in range(2000):
    add[(1,)](x, y, out, num_warps=1)
print((time.perf_counter() - start) / 2000)
"""


def show_launch(folder):
    (script := folder / "loop.py").write_text(LOOP)
    ours, peer = medians(
        lambda: float(output_of(*RUN, sys.executable, script, "cuda")),
        lambda: float(output_of("env", "TRITON_INTERPRET=1", sys.executable, script, "cpu")),
    )
    print(f"A whole launch: {ours * 1e6:.0f} µs, {ours / peer:.2f} of the interpreter's time")


def show_test_file():
    def from_cold():
        shutil.rmtree(toolchain().cache.folder / "python-caches/triton", ignore_errors=True)
        return seconds_for(*RUN, sys.executable, "-m", "pytest", "-p", "no:cacheprovider", EXAMPLE)

    ours, peer = medians(from_cold, lambda: seconds_for(sys.executable, "-c", "import torch"))
    print(f"The example's tests: {ours:.1f} s, which is {ours - peer:.1f} s more than the import")


if __name__ == "__main__":
    be_fair()
    with tempfile.TemporaryDirectory() as name:
        show_launch(Path(name))
    show_test_file()
