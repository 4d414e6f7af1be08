"""Has `torch.compile` write Triton kernels for the CPU's tensors, which then run on the emulator."""

import functools
import importlib.util
import types
from typing import Any

import torch

from gputool.hosting.python.pytorch import devices


def _outside_the_mode(compiled: Any) -> Any:
    """Dynamo would trace the mode, and then compile for a card that PyTorch does not have."""

    @functools.wraps(compiled)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling():
            return compiled(*arguments, **keywords)
        with devices.mode_off():
            result = compiled(*arguments, **keywords)
            inputs = list(devices.tensors_in((*arguments, *keywords.values())))
            is_hosts = bool(inputs) and all(map(devices.is_on_host, inputs))
            return devices.place(result, is_hosts=True) if is_hosts else result

    return call


def prepare(dynamo: Any) -> None:
    context = dynamo.eval_frame.OptimizeContext
    wrap = context.__call__

    def wrap_outside_the_mode(self: Any, function: Any) -> Any:
        compiled = wrap(self, function)
        is_plain = isinstance(compiled, types.FunctionType)
        return _outside_the_mode(compiled) if is_plain else compiled

    context.__call__ = wrap_outside_the_mode
    config = importlib.import_module("torch._inductor.config")
    if importlib.util.find_spec("triton"):
        config.cpu_backend = "triton"
    # A pool of processes would compile what this one then launches without Triton's launcher.
    config.compile_threads, config.use_static_cuda_launcher = 1, False
