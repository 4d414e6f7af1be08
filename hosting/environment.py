"""What a run adds to the environment, so that a command finds the stand-ins."""

import json
import os
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from gputool.devices import machine
from gputool.devices.emulated.builds import toolchain
from gputool.emulator.engine.native import Native
from gputool.emulator.errors import ToolchainError
from gputool.emulator.toolchain import Toolchain
from gputool.hosting import layout
from gputool.hosting.cudart.toolkit import prepared_toolkit
from gputool.hosting.layout import Toolkit
from gputool.hosting.server.interface import Interface
from gputool.hosting.settings import Settings
from gputool.messages.errors import DeviceError

# Where builds look for the toolkit.
_HOMES = (
    *("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_DIR", "CUDA_BIN_PATH"),
    *("CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR"),
)
# A run on a card must never find what was built or tuned for the emulator.
_CACHES = {
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TORCH_EXTENSIONS_DIR": "extensions",
    "FLAGGEMS_CACHE_DIR": "flaggems",
}
_PLAIN_PATH = re.compile(r"[\w/.@+-]+")
_PYTHON_STARTUP = Path(__file__).with_name("python") / "startup"


@dataclass(frozen=True)
class Installation:
    """What every server of a run starts from."""

    settings: Settings
    toolchain: Toolchain
    toolkit: Toolkit
    native: Native
    interface: Interface
    cores: int


def prepared_installation(settings: Settings) -> Installation:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise DeviceError("`gputool run` works only on Linux x86-64.")
    tools = toolchain()
    try:
        native = Native(tools)
        # Built now, and not by each server within its test's time limit.
        assert native.engine
        toolkit = prepared_toolkit(tools)
    except (ToolchainError, ModuleNotFoundError) as error:
        advice = ". Install gputool's `emulate` extra" if "g++" not in str(error) else ""
        raise DeviceError(f"{error}{advice}.") from None
    interface = Interface(toolkit.interface)
    return Installation(settings, tools, toolkit, native, interface, machine.allowed_cores())


def variables_for(installation: Installation) -> dict[str, str]:
    toolkit, settings = installation.toolkit, installation.settings
    searched = {
        "PATH": toolkit.compiler.parent,
        "CPATH": toolkit.include,
        "LIBRARY_PATH": toolkit.libraries,
        "PYTHONPATH": _PYTHON_STARTUP,
    }
    # make splits this list at spaces, and has no way to quote one.
    make_prelude = toolkit.make_prelude if _PLAIN_PATH.fullmatch(str(toolkit.root)) else ""
    return {
        **dict.fromkeys(_HOMES, str(toolkit.root)),
        **{
            key: os.pathsep.join(filter(None, (str(first), os.environ.get(key))))
            for key, first in searched.items()
        },
        **{key: str(toolkit.python_caches / folder) for key, folder in _CACHES.items()},
        "MAKEFILES": f"{os.environ.get('MAKEFILES', '')} {make_prelude}".lstrip(),
        "CUDACXX": str(toolkit.compiler),
        # The interpreter would take the place of the compiler, and of every check.
        "TRITON_INTERPRET": "0",
        layout.FLAGS_VARIABLE: json.dumps(list(settings.flags)),
        layout.ARCHITECTURE_VARIABLE: settings.architecture.name if settings.architecture else "",
        layout.SETTINGS_VARIABLE: settings.to_json(),
    }
