"""Starts PyTorch, JAX or CuPy as a program would. Call these in a child, since any can crash.

None runs a kernel. A query that a version of the framework lacks is passed over.
"""

import contextlib
import importlib
import io
import logging
import os
import warnings
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Start:
    # None where it was not asked.
    sees_gpu: bool | None = None
    # What it raised or warned of, if it cannot use a GPU.
    complaint: str = ""
    # The code that it was built with, such as sm_86 and compute_90.
    architectures: tuple[str, ...] = ()


def start_torch() -> Start:
    torch = importlib.import_module("torch")
    architectures = _torch_architectures(torch)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        sees_gpu = None
        with contextlib.suppress(AttributeError):
            sees_gpu = bool(torch.cuda.is_available())
    complaint = " ".join(str(warning.message) for warning in warned) if sees_gpu is False else ""
    try:
        # This loads the rest of cuDNN, and compares its version with the one PyTorch was built for.
        with contextlib.suppress(AttributeError):
            torch.backends.cudnn.version()
    except (RuntimeError, OSError) as error:
        complaint = f"{type(error).__name__}: {error}"
    return Start(sees_gpu, complaint, architectures)


def _torch_architectures(torch: Any) -> tuple[str, ...]:
    # The public function gives an empty list wherever CUDA is not available.
    with contextlib.suppress(AttributeError):
        return tuple((torch._C._cuda_getArchFlags() or "").split())
    with contextlib.suppress(AttributeError):
        return tuple(torch.cuda.get_arch_list())
    return ()


def start_jax() -> Start:
    # By default JAX takes three quarters of each card's memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    # A plugin that cannot start is only logged, and JAX goes on with the CPU.
    log = io.StringIO()
    logging.getLogger().addHandler(logging.StreamHandler(log))
    logging.captureWarnings(True)
    jax = importlib.import_module("jax")
    try:
        if any(device.platform != "cpu" for device in jax.devices()):
            return Start(sees_gpu=True)
    except AttributeError:
        return Start()
    except RuntimeError as error:
        log.write(f"RuntimeError: {error}")
    # A traceback's frames are the indented lines.
    lines = [
        line
        for line in log.getvalue().splitlines()
        if line and not line.startswith((" ", "Traceback", "The above", "During handling"))
    ]
    return Start(False, "\n".join(lines))


def start_cupy() -> Start:
    """The CUDA back end tries the cards. This only has CuPy load its libraries."""
    cupy = importlib.import_module("cupy")
    # NVRTC has a finding of its own.
    with contextlib.suppress(AttributeError, RuntimeError, OSError):
        cupy.cuda.nvrtc.getVersion()
    for library in ("cublas", "cusparse"):
        try:
            importlib.import_module(f"cupy_backends.cuda.libs.{library}")
        except ImportError as error:
            # They are optional, so only one that is there and does not link is a fault.
            if "undefined symbol" in str(error):
                return Start(complaint=f"ImportError: {error}")
    return Start()
