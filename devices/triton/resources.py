"""What a Triton kernel takes of a card. Triton drops its assembler's report, so that runs again."""

import dataclasses
import re
import tempfile
from pathlib import Path

from gputool.devices.compilers.nvcc import run_tool
from gputool.devices.resources import Resources, from_ptxas, launched
from gputool.devices.triton.compiler import Compiled
from gputool.spec.plan import Launch


def resources_of(compiled: Compiled, launch: Launch, capability: int) -> Resources | None:
    (target,) = re.findall(r"(?m)^\.target (\w+)", compiled.ptx)
    with tempfile.TemporaryDirectory(prefix="gputool-") as folder:
        (source := Path(folder, "kernel.ptx")).write_text(compiled.ptx, "utf-8")
        words = ("-v", f"--gpu-name={target}", str(source), "-o", str(source.with_suffix(".o")))
        resources = from_ptxas(run_tool([compiled.assembler, *words]).stdout).get(compiled.name)
    launch = dataclasses.replace(launch, shared_memory=compiled.shared_bytes)
    return resources and launched(resources, launch, capability)
