"""Detect compute devices, tune kernels on them, and verify the results.

Each name is imported at its first use, so that the command's help does not wait for NumPy.
Under `gputool run` this is imported before pytest, which would warn without PYTEST_DONT_REWRITE.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.3.0"

if TYPE_CHECKING:
    from gputool.autotuning import tune as tune
    from gputool.benchmarking import bench as bench
    from gputool.building import build as build
    from gputool.calling.kernel import Kernel as Kernel
    from gputool.calling.preparation import CallInfo as CallInfo
    from gputool.calling.preparation import ProfileWarning as ProfileWarning
    from gputool.definition import define as define
    from gputool.detection import detect as detect
    from gputool.devices.protocol import DeviceInfo as DeviceInfo
    from gputool.devices.status import KernelFault as KernelFault
    from gputool.diagnostics.finding import Finding as Finding
    from gputool.diagnostics.inventory import DetectResult as DetectResult
    from gputool.loading import load as load
    from gputool.measuring.endurance import StressResult as StressResult
    from gputool.messages.errors import DeviceError as DeviceError
    from gputool.messages.errors import GputoolError as GputoolError
    from gputool.messages.errors import InternalError as InternalError
    from gputool.messages.errors import UsageError as UsageError
    from gputool.probes.builds import BuildResult as BuildResult
    from gputool.probes.report import Failure as Failure
    from gputool.probes.report import VerifyResult as VerifyResult
    from gputool.profiles.bench_file import BenchResult as BenchResult
    from gputool.profiles.bench_file import Measurement as Measurement
    from gputool.profiles.journal import Trial as Trial
    from gputool.profiles.states import ProfileResult as ProfileResult
    from gputool.stressing import stress as stress
    from gputool.tuning.results import SpanResult as SpanResult
    from gputool.tuning.results import SweepResult as SweepResult
    from gputool.tuning.results import TuneResult as TuneResult
    from gputool.upkeep import profile as profile
    from gputool.verification import verify as verify

_NAMES = {
    "autotuning": "tune",
    "benchmarking": "bench",
    "building": "build",
    "calling.kernel": "Kernel",
    "calling.preparation": "CallInfo ProfileWarning",
    "definition": "define",
    "detection": "detect",
    "devices.protocol": "DeviceInfo",
    "devices.status": "KernelFault",
    "diagnostics.finding": "Finding",
    "diagnostics.inventory": "DetectResult",
    "loading": "load",
    "probes.builds": "BuildResult",
    "probes.report": "Failure VerifyResult",
    "profiles.bench_file": "BenchResult Measurement",
    "profiles.journal": "Trial",
    "profiles.states": "ProfileResult",
    "messages.errors": "DeviceError GputoolError InternalError UsageError",
    "measuring.endurance": "StressResult",
    "stressing": "stress",
    "tuning.results": "SpanResult SweepResult TuneResult",
    "upkeep": "profile",
    "verification": "verify",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'gputool' has no attribute '{name}'")
    return getattr(importlib.import_module(f"gputool.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]
