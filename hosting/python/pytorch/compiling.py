"""Has `torch.compile` write Triton kernels for the CPU's tensors, to run on the emulator."""

import functools
import importlib.util
import types
from typing import Any

from gputool.hosting.python.pytorch.mode import without_mode


def _run_once(timer: Any, launch: Any, *arguments: Any, **keywords: Any) -> float:
    """Inductor would time each of its candidates hundreds of times. Here the first wins."""
    launch()
    return 1.0


def _compile_for_the_emulator(triton: Any) -> None:
    """Inductor asks for Triton's back end for CPUs, which is a project of its own."""
    compile_for = triton.compile

    @functools.wraps(compile_for)
    def compile_for_the_card(source: Any, target: Any = None, *others: Any, **keys: Any) -> Any:
        is_for_the_cpu = target is not None and target.backend == "cpu"
        return compile_for(source, None if is_for_the_cpu else target, *others, **keys)

    triton.compile = compile_for_the_card
    helpers: Any = importlib.import_module("torch._inductor.runtime.triton_helpers")
    helpers.set_driver_to_cpu = lambda: None


def prepare(dynamo: Any) -> None:
    context = dynamo.eval_frame.OptimizeContext
    wrap = context.__call__

    def wrap_without_mode(self: Any, function: Any) -> Any:
        compiled = wrap(self, function)
        is_plain = isinstance(compiled, types.FunctionType)
        return without_mode(compiled) if is_plain else compiled

    context.__call__ = wrap_without_mode
    # A backward pass calls its compiled code from inside the mode.
    graph = importlib.import_module("torch._inductor.output_code").CompiledFxGraph
    graph.__call__ = without_mode(graph.__call__)
    timer = importlib.import_module("torch._inductor.runtime.benchmarking").Benchmarker
    timer.benchmark_cpu = _run_once
    config: Any = importlib.import_module("torch._inductor.config")
    if importlib.util.find_spec("triton"):
        config.cpu_backend = "triton"
        _compile_for_the_emulator(importlib.import_module("triton"))
    # A pool of processes would compile what this one then launches without Triton's launcher.
    config.compile_threads, config.use_static_cuda_launcher = 1, False
