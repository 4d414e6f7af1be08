"""Lays out a folder as NVIDIA's toolkit has it, with our compiler, headers and library."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import filelock

from gputool.emulator.architectures import DEFAULT_ARCHITECTURE
from gputool.emulator.cuda import headers
from gputool.emulator.errors import ToolchainError
from gputool.emulator.toolchain import Toolchain, digest, digest_of_files
from gputool.hosting.cudart import pytorch_headers
from gputool.hosting.cudart.libraries import LACKING
from gputool.hosting.layout import ARCHITECTURE_VARIABLE, Toolkit

HERE = Path(__file__).parent
_FOLDERS = ("include", "client", "for_make", "for_pytorch")
# A CUDA build of PyTorch loads NVIDIA's runtime. With a version, a call cannot be bound to that.
_VERSIONS = "GPUTOOL { cuda*; __cuda*; cublas*; curand*; };"
# Headers that only bring others.
_ALIASES = {
    **{
        name: others
        for name, others in headers.ALIASES.items()
        if name.startswith(("cuda/", "cooperative_groups/", "cuda_pipeline"))
    },
    **dict.fromkeys(
        """builtin_types.h channel_descriptor.h cuda_device_runtime_api.h cuda_profiler_api.h
        cuda_texture_types.h device_atomic_functions.h device_functions.h driver_functions.h
        device_launch_parameters.h device_types.h host_defines.h math_functions.h surface_types.h
        texture_types.h vector_functions.h vector_types.h cuda_occupancy.h
        sm_20_atomic_functions.h sm_20_intrinsics.h sm_30_intrinsics.h sm_32_intrinsics.h
        sm_35_intrinsics.h sm_60_atomic_functions.h sm_61_intrinsics.h""".split(),  # noqa: SIM905
        ("cuda_runtime.h",),
    ),
    **dict.fromkeys(("nvtx3/nvToolsExt.h", "nvtx3/nvToolsExtCudaRt.h"), ("nvToolsExt.h",)),
    "nvToolsExtCudaRt.h": ("nvToolsExt.h",),
    "cublas_api.h": ("cublas_v2.h",),
}
# The emulator's own are written for clang.
_WITH_A_HOST_FORM = ("cuda_fp16.h", "cuda_bf16.h", "cuComplex.h")
# As they follow -l. Each is a linker script for our one library.
_PROVIDED = "cudart cudadevrt culibos cublas cublasLt curand nvToolsExt"


def _host_compiler(*words: str | Path, text: str = "") -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(
            ["g++", *words], input=text, capture_output=True, text=True, env=_plain_environment()
        )
    except OSError as error:
        raise ToolchainError(f"g++ does not start: {error.strerror}. Install it") from None
    if done.returncode:
        raise ToolchainError(f"g++ does not build the stand-in runtime: {done.stderr[:2000]}")
    return done


def _plain_environment() -> dict[str, str]:
    """The toolkit serves every later command, so this one's search paths must not get into it."""
    kept = (name for name in os.environ if not re.fullmatch(r"CPATH|\w+_INCLUDE_PATH", name))
    return {name: os.environ[name] for name in kept} | {"LC_ALL": "C"}


def _system_headers() -> list[str]:
    """The folders that g++ searches. Its own comes last, as clang has most of what is there."""
    log = _host_compiler("-E", "-v", "-x", "c++", "-").stderr
    listed = log.partition("#include <...> search starts here:\n")[2].partition("End of search")[0]
    return [os.path.normpath(line.strip()) for line in listed.splitlines()]


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _write_script(path: Path, line: str) -> None:
    _write(path, f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def _lay_out_headers(include: Path) -> None:
    for source in (headers.OURS, HERE / "include"):
        shutil.copytree(source, include, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for name, others in _ALIASES.items():
        _write(include / name, "".join(f"#include <{other}>\n" for other in others))
    for name in _WITH_A_HOST_FORM:
        for_clang, for_others = (include / name).read_text(), "gputool_runtime/host_types.h"
        _write(
            include / name,
            f"#ifdef __CUDACC__\n{for_clang}#else\n#include <{for_others}>\n#endif\n",
        )
    # With these no SDK's are found. Only the use of what they would declare is refused.
    for library in LACKING:
        warning = f'#warning "gputool\'s emulator does not have {library.name}"'
        for name in library.headers.split():
            _write(
                include / name, f"#include <cuComplex.h>\n#ifndef __CUDACC__\n{warning}\n#endif\n"
            )


def _build_library(draft: Toolkit, final: Toolkit) -> None:
    from gputool.hosting.cudart import declarations

    included = "".join(f"#include <{name}>\n" for name in declarations.HEADERS)
    words = ("-E", "-x", "c", f"-I{draft.include}", *declarations.FLAGS, "-")
    read = declarations.Declarations(_host_compiler(*words, text=included).stdout, draft.include)
    read.write_module(draft.interface)
    draft.libraries.mkdir()
    flags = ("-std=c++17", "-O2", "-shared", "-fPIC", "-pthread", "-U_FORTIFY_SOURCE")
    folders = (f"-I{draft.include}", f"-I{HERE / 'client'}")
    sources = (*sorted(map(str, (HERE / "client").glob("*.cpp"))), "-x", "c++", "-")
    _write(versions := draft.root / "versions", _VERSIONS)
    linked = ("-ldl", f"-Wl,--version-script={versions}", "-o", str(draft.runtime))
    _host_compiler(*flags, *folders, *sources, *linked, text=read.forwarders())
    # Some projects link with gcc, which leaves out the C++ library.
    script = f'INPUT("{final.runtime}" -lstdc++ -lm)\n'
    for name in " ".join(
        [_PROVIDED, pytorch_headers.LIBRARIES, *(library.files for library in LACKING)]
    ).split():
        for file in (f"lib{name}.so", f"lib{name}_static.a"):
            _write(draft.libraries / file, script)
    for name in ("cudadevrt", "culibos"):
        _write(draft.libraries / f"lib{name}.a", script)
    _write(draft.libraries / "stubs/libcuda.so", script)


def _lay_out(draft: Toolkit, final: Toolkit) -> None:
    _lay_out_headers(draft.include)
    _build_library(draft, final)
    shutil.copytree(HERE / "for_pytorch", draft.pytorch_headers, copy_function=shutil.copyfile)
    for name, text in pytorch_headers.GENERATED.items():
        _write(draft.pytorch_headers / name, text)
    shutil.copytree(HERE / "for_make", draft.make_prelude.parent, copy_function=shutil.copyfile)
    draft.system_headers.write_text(json.dumps(_system_headers()))
    command = shlex.join([sys.executable, "-P", "-m", "gputool.hosting.nvcc", str(final.root)])
    _write_script(draft.compiler, f'exec {command} "$@"')
    # Makefiles ask this for the card's architecture.
    named = f"${{{ARCHITECTURE_VARIABLE}:-{DEFAULT_ARCHITECTURE.name}}}"
    _write_script(draft.compiler.with_name("__nvcc_device_query"), f"echo {named} | tr -dc 0-9")
    # CMake looks for this folder, and takes nothing from it.
    (draft.root / "nvvm/libdevice").mkdir(parents=True)


def _listing(toolkit: Toolkit) -> str:
    files = (file for file in sorted(toolkit.root.rglob("*")) if file != toolkit.stamp)
    return digest(
        *(
            (file.relative_to(toolkit.root), file.is_file() and file.stat().st_size)
            for file in files
        )
    )


def prepared_toolkit(toolchain: Toolchain) -> Toolkit:
    """Its path is the same for every run of this Python, as CMake remembers its compiler's."""
    cache = toolchain.cache
    toolkit = Toolkit(cache.folder / f"toolkit-{digest(sys.executable)[:8]}")
    sources = (
        digest_of_files(folder, "*.*")
        for folder in (*(HERE / name for name in _FOLDERS), headers.OURS)
    )
    compiler = shutil.which("g++")
    built_with = compiler and (os.path.realpath(compiler), Path(compiler).stat().st_mtime_ns)
    version = digest(*sources, digest_of_files(HERE, "*.py"), built_with)
    cache.folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(toolkit.root.with_suffix(".lock")):
        if (
            not toolkit.stamp.is_file()
            or toolkit.stamp.read_bytes() != (version + _listing(toolkit)).encode()
        ):
            with cache.workshop() as folder:
                _lay_out(draft := Toolkit(folder / "toolkit"), toolkit)
                draft.stamp.write_text(version + _listing(draft))
                shutil.rmtree(toolkit.root, ignore_errors=True)
                draft.root.rename(toolkit.root)
    return toolkit
