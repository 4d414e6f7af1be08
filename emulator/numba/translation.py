"""Links a kernel's modules with what stands in for NVIDIA's intrinsics and maths library."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from gputool.emulator.architectures import Architecture
from gputool.emulator.cuda.clang import version_of_the_code
from gputool.emulator.cuda.device_code import linked
from gputool.emulator.cuda.frontend import WANTED, Source
from gputool.emulator.errors import BadSource, Unsupported
from gputool.emulator.ptx.library import formula_of
from gputool.emulator.toolchain import Toolchain, digest

HERE = Path(__file__).parent
_RENAMED = {
    "llvm.nvvm.shfl.sync.i32": "gt_shuffle",
    "llvm.nvvm.vote.sync": "gt_vote",
    "llvm.nvvm.match.all.sync.i32": "llvm.nvvm.match.all.sync.i32p",
    "llvm.nvvm.match.all.sync.i64": "llvm.nvvm.match.all.sync.i64p",
    "___numba_atomic_double_add": "gt_add_double",
}
_OF_THE_LIBRARY = re.compile(r'(?m)^declare [^@]*@"((?:__nv_|__numba_wrapper_|cudaCG)\w+)"')
# What only Numba's host, or NVIDIA's compiler, looks at.
_UNNEEDED = re.compile(r'(?m)^(@"(_ZN\d+NumbaEnv|llvm\.used)|!nvvmir\.version|target datalayout).*')


def symbol_for(name: str) -> str:
    """One that findings show as this name, and that is no word of PTX or of a library."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return f"_Z{len(plain)}{plain}v"


def _renamed(module: str) -> str:
    for theirs, ours in _RENAMED.items():
        module = module.replace(f'@"{theirs}"', f'@"{ours}"')
    # The linker would drop a function that only a later module calls.
    return _UNNEEDED.sub("", module).replace("define linkonce_odr ", "define weak_odr ")


def _library_for(toolchain: Toolchain, architecture: Architecture, modules: Sequence[str]) -> str:
    """Empty if the engine has all that they call."""
    called = {name for module in modules for name in _OF_THE_LIBRARY.findall(module)}
    if not (wanted := sorted(name for name in called if not formula_of(name))):
        return ""
    text = (HERE / "library.cu").read_text()
    try:
        source = Source(toolchain, architecture, text, "", [f"&{name}" for name in wanted], ())
    except BadSource as error:
        lacking = re.search(r"undeclared identifier '(\w+)'", str(error))
        raise Unsupported(f"Numba's `{lacking[1] if lacking else error}`") from None
    return re.sub(rf"(?m)^(@{WANTED}|@llvm\.|!llvm\.module\.flags).*", "", source.ir)


def translated(
    toolchain: Toolchain,
    architecture: Architecture,
    modules: Sequence[str],
    entry: str,
    symbol: str,
    with_atomics: Callable[[str], str],
) -> str:
    """The first module has the `entry`, which becomes `symbol`.

    `with_atomics` is Numba's own step that defines the atomics which PTX lacks.
    """
    modules = [with_atomics(_renamed(module.replace(entry, symbol))) for module in modules]
    modules += [(HERE / "intrinsics.ll").read_text()]
    modules += filter(None, [_library_for(toolchain, architecture, modules)])
    key = digest(modules, toolchain.version, version_of_the_code())
    return toolchain.cache.remembered(f"{key}.ll", functools.partial(linked, toolchain, modules))
