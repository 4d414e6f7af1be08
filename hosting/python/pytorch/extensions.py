"""Has `torch.utils.cpp_extension` build with the stand-in nvcc, on any build of PyTorch."""

import functools
import inspect
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from gputool.hosting.nvcc.precompiled import HEADER, precompiled
from gputool.hosting.python.session import installation


def _with_pytorch(cpp_extension: Any, flags: list[str]) -> list[str]:
    """Flags that give g++ PyTorch's headers ready made. It ignores those if they do not fit."""
    folders = [*cpp_extension.include_paths("cuda"), sysconfig.get_path("include")]
    standard = re.findall(r"-std=c\+\+\d+", inspect.getsource(cpp_extension))[-1]
    words = [cpp_extension.get_cxx_compiler(), "-DTORCH_API_INCLUDE_EXTENSION_H", "-fPIC", standard]
    words += [*(f"-isystem{folder}" for folder in folders), *shlex.split(" ".join(flags))]

    def build(header: Path, output: Path) -> bool:
        command = [*words, "-x", "c++-header", str(header), "-o", str(output)]
        return not subprocess.run(command, capture_output=True).returncode

    times = [Path(folder).stat().st_mtime_ns for folder in folders if Path(folder).is_dir()]
    kept = precompiled(installation().toolchain.cache, (words, times), ".h.gch", build)
    if not kept:
        return []
    # g++ reads this only if it cannot use the other.
    if not (header := kept.with_suffix("")).is_file():
        header.write_text(f"#include <{HEADER}>\n")
    return ["-include", shlex.quote(str(header))]


def prepare(cpp_extension: Any) -> None:
    toolkit, pytorchs_folders = installation().toolkit, cpp_extension.include_paths

    def include_paths(*arguments: Any, **keywords: Any) -> list[str]:
        folders: list[str] = pytorchs_folders(*arguments, **keywords)
        is_for_cuda = str(toolkit.include) in folders
        return [str(toolkit.pytorch_headers)] * is_for_cuda + folders

    load_inline = cpp_extension.load_inline

    @functools.wraps(load_inline)
    def load_sooner(*arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(load_inline).bind(*arguments, **keywords)
        if given.arguments.get("cuda_sources") and not given.arguments.get("no_implicit_headers"):
            flags = list(given.arguments.get("extra_cflags") or ())
            given.arguments["extra_cflags"] = flags + _with_pytorch(cpp_extension, flags)
        return load_inline(*given.args, **given.kwargs)

    cpp_extension.load_inline = load_sooner
    cpp_extension.include_paths, cpp_extension.CUDA_HOME = include_paths, str(toolkit.root)
    # It asks whether nvcc is of the release that PyTorch was built with.
    cpp_extension._check_cuda_version = lambda *_: None
