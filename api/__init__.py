"""Detect compute devices, tune kernels on them, and verify the results.

Each name is imported at its first use, so that `gputool --help` does not wait for NumPy.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gputool.autotuning import tune as tune
    from gputool.benchmarking import bench as bench
    from gputool.detection import detect as detect
    from gputool.loading import Kernel as Kernel
    from gputool.loading import ProfileWarning as ProfileWarning
    from gputool.loading import load as load
    from gputool.spec.errors import DeviceError as DeviceError
    from gputool.spec.errors import GputoolError as GputoolError
    from gputool.spec.errors import UsageError as UsageError
    from gputool.stressing import stress as stress
    from gputool.verification import verify as verify

_MODULES = {
    "DeviceError": "spec.errors",
    "GputoolError": "spec.errors",
    "Kernel": "loading",
    "ProfileWarning": "loading",
    "UsageError": "spec.errors",
    "bench": "benchmarking",
    "detect": "detection",
    "load": "loading",
    "stress": "stressing",
    "tune": "autotuning",
    "verify": "verification",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'gputool' has no attribute '{name}'")
    return getattr(importlib.import_module(f"gputool.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]
