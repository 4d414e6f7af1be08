"""The two steps that every CUDA source takes through clang: to LLVM IR, and from that to PTX."""

import functools
from pathlib import Path

import gputool.source
from gputool.emulator.architectures import FIRST_WITH_CLUSTERS, Architecture
from gputool.emulator.cuda import intermediate
from gputool.emulator.cuda.variables import with_separate_variables
from gputool.emulator.errors import BadSource, NotOnThisArchitecture, ToolchainError, Unsupported
from gputool.emulator.toolchain import Toolchain, digest, digest_of_files

# The folders of headers that a user supplies, and that are not the user's own code.
LIBRARIES = ("cub", "thrust", "cuda", "nv", "cutlass", "cute")
_NO_SDK = ("--cuda-path=/nonexistent", "-nocudalib")
CUDA = (
    *("-x", "cuda", *_NO_SDK, "-nocudainc", "-nostdinc", "-fdeclspec", "-fno-color-diagnostics"),
    "-Xclang=-fcuda-allow-variadic-functions",
)
# What nvcc only warns of.
_LENIENT = (
    "c++11-narrowing",
    "invalid-constexpr",
    "register",
    "reserved-user-defined-literal",
    "missing-template-arg-list-after-template-kw",
    "return-mismatch",
    "non-pod-varargs",
)
_CHECKS = "array-bounds,shift-exponent"
LENIENT = tuple(f"-Wno-{name}" for name in _LENIENT)
TO_IR = (
    *("-S", "-emit-llvm", "-gline-directives-only", "-fdebug-compilation-dir=."),
    *("-Xclang=-new-struct-path-tbaa", "-fno-math-errno", "-fno-jump-tables", "-fno-strict-return"),
    *("-fno-finite-loops", "-fno-threadsafe-statics", *LENIENT),
    *(f"-Xclang={flag}" for flag in ("-disable-llvm-passes", "-disable-lifetime-markers")),
    *(f"-Xclang={flag}" for flag in (f"-fsanitize={_CHECKS}", f"-fsanitize-recover={_CHECKS}")),
    *("-Xclang=-no-enable-noundef-analysis", "-fno-discard-value-names"),
)
# Blocks stay in the source's order, in which lanes that have parted meet again soonest.
_WRITING = (
    *("-x", "ir", "--target=nvptx64-nvidia-cuda", *_NO_SDK, "-S", "-w"),
    *("-mllvm", "-disable-block-placement", "-mllvm", "-disable-branch-fold"),
)
_UNFUSED = ("-ffp-contract=off", "-mllvm", "-nvptx-fma-level=0")


def target_flags(architecture: Architecture) -> tuple[str, ...]:
    return (
        f"--cuda-feature=+ptx{architecture.ptx_version}",
        f"--cuda-gpu-arch={architecture.target}",
        f"-D__GT_CAPABILITY={architecture.capability}",
    )


@functools.cache
def version_of_the_code() -> str:
    """Of all that lies between the preprocessed text and the PTX."""
    folders = (Path(__file__).parent, Path(gputool.source.__file__).parent)
    return digest(*(digest_of_files(folder, "*.py") for folder in folders))


def remembered_ptx(
    toolchain: Toolchain, architecture: Architecture, ir: str, is_optimised: bool, fuses: bool
) -> str:
    how = (architecture, ir, is_optimised, fuses)
    key = digest(*how, toolchain.version, version_of_the_code())
    return toolchain.cache.remembered(f"{key}.ptx", functools.partial(ptx_of, toolchain, *how))


def ptx_of(
    toolchain: Toolchain, architecture: Architecture, ir: str, is_optimised: bool, fuses: bool
) -> str:
    if architecture.capability < FIRST_WITH_CLUSTERS and '"nvvm.cluster_dim"' in ir:
        raise NotOnThisArchitecture("`__cluster_dims__`", architecture.name, "sm_90")
    with toolchain.cache.workshop() as folder:
        prepared = intermediate.without_checks if is_optimised else with_separate_variables
        (folder / "unit.ll").write_text(prepared(ir), "utf-8")
        target = (f"--cuda-feature=+ptx{architecture.ptx_version}", f"-march={architecture.target}")
        manner = ("-O2" if is_optimised else "-O0", *(() if fuses else _UNFUSED))
        words = ("clang", *_WRITING, *target, *manner, "unit.ll", "-o", "-")
        done = toolchain.run(*words, folder=folder)
    if done.returncode < 0 or "error in backend" in done.stderr:
        raise Unsupported(f"what clang needs to build this: {done.stderr.strip()[:300]}")
    if done.returncode:
        raise (BadSource if "asm" in done.stderr else ToolchainError)(done.stderr.strip()[:2000])
    return done.stdout
