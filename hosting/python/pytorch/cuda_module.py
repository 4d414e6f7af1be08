"""Fills `torch.cuda` with what a machine with one card would answer."""

import collections
import contextlib
import functools
import sys
import time
import types
import uuid
from collections.abc import Callable
from typing import Any

import torch

from gputool.emulator.architectures import DEFAULT_ARCHITECTURE
from gputool.hosting.python.outbox import OUTBOX, settings
from gputool.hosting.python.pytorch.sides import CARD
from gputool.hosting.server.calls.devices import properties_of

# These would go on to use the real CUDA, and they work as well on the CPU.
_TOLD_THE_TRUTH = ("torch._dynamo", "torch._inductor", "torch._subclasses", "torch._functorch")
_DOING_NOTHING = """init _lazy_init synchronize empty_cache ipc_collect set_stream _sleep
    reset_peak_memory_stats reset_max_memory_allocated reset_accumulated_memory_stats
    reset_max_memory_cached set_per_process_memory_fraction set_sync_debug_mode"""
_NOTHING_USED = """memory_allocated max_memory_allocated memory_reserved max_memory_reserved
    memory_cached max_memory_cached current_device _exchange_device _maybe_exchange_device"""
_OF_THE_ACCELERATOR: dict[str, Any] = {
    "is_available": True,
    "device_count": 1,
    "current_device_index": 0,
}
_OF_THE_ACCELERATOR |= dict.fromkeys(("synchronize", "set_device_index", "empty_cache"))
_PROPERTIES = {
    "name": "name",
    "major": "major",
    "minor": "minor",
    "total_memory": "totalGlobalMem",
    "multi_processor_count": "multiProcessorCount",
    "max_threads_per_multi_processor": "maxThreadsPerMultiProcessor",
    "max_threads_per_block": "maxThreadsPerBlock",
    "regs_per_multiprocessor": "regsPerMultiprocessor",
    "shared_memory_per_block": "sharedMemPerBlock",
    "shared_memory_per_block_optin": "sharedMemPerBlockOptin",
    "shared_memory_per_multiprocessor": "sharedMemPerMultiprocessor",
    "warp_size": "warpSize",
    "L2_cache_size": "l2CacheSize",
}


@functools.cache
def properties() -> Any:
    known = properties_of(settings().architecture or DEFAULT_ARCHITECTURE)
    fields = {name: known[field] for name, field in _PROPERTIES.items()}
    fields["name"] = fields["gcnArchName"] = known["name"].decode()
    return types.SimpleNamespace(**fields, uuid=uuid.UUID(int=0), is_integrated=0)


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *arguments, **keywords: value


def _is_available() -> bool:
    return not sys._getframe(1).f_globals.get("__name__", "").startswith(_TOLD_THE_TRUTH)


class Event:
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._seconds = 0.0

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        return 1000 * (end._seconds - self._seconds)

    wait = synchronize = _returning(None)
    query = _returning(True)


class Stream:
    """All work is done when it is asked for."""

    device, device_index, cuda_stream, stream_id, priority = CARD, 0, 0, 0, 0

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._outer: list[Stream] = []

    def record_event(self, event: Event | None = None) -> Event:
        (event := event or Event()).record()
        return event

    def __enter__(self) -> "Stream":
        _STREAMS.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _STREAMS.pop()

    wait_stream = wait_event = synchronize = _returning(None)
    query = _returning(True)


# The default stream, and those that are entered.
_STREAMS = [Stream()]


def _no_graphs(*arguments: Any, **keywords: Any) -> None:
    OUTBOX.stop("the emulator does not have PyTorch's CUDA graphs")


def _answer_for_the_accelerator(name: str, answer: Any) -> None:
    """PyTorch's own code would go on to use the real one."""
    # An older PyTorch has fewer of them.
    if not (truthful := getattr(torch.accelerator, name, None)):
        return

    def answering(*arguments: Any, **keywords: Any) -> Any:
        is_pytorchs = sys._getframe(1).f_globals.get("__name__", "").startswith("torch.")
        return truthful(*arguments, **keywords) if is_pytorchs else answer

    setattr(torch.accelerator, name, answering)


def install() -> None:
    card, cuda = properties(), torch.cuda
    answers = {
        **dict.fromkeys(_DOING_NOTHING.split()),
        **dict.fromkeys(_NOTHING_USED.split(), 0),
        **dict.fromkeys(("is_initialized", "is_bf16_supported", "is_tf32_supported"), True),
        "is_current_stream_capturing": False,
        "set_device": None,
        "memory_summary": "The emulator keeps no statistics of memory.",
        "memory_stats": collections.defaultdict(int),
        "device_count": 1,
        "get_device_name": card.name,
        "get_device_capability": (card.major, card.minor),
        "get_device_properties": card,
        "get_arch_list": [f"sm_{card.major}{card.minor}"],
        "mem_get_info": (card.total_memory, card.total_memory),
        "default_stream": _STREAMS[0],
    }
    for name, answer in answers.items():
        setattr(cuda, name, _returning(answer))
    cuda.is_available, cuda.Event = _is_available, Event
    cuda.Stream = cuda.ExternalStream = Stream
    cuda.current_stream = lambda device=None: _STREAMS[-1]
    cuda.stream = lambda stream: stream or contextlib.nullcontext()
    cuda.CUDAGraph.__new__ = _no_graphs
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        setattr(cuda.nvtx, name, _returning(0))
    torch._C._cuda_getCurrentRawStream = _returning(0)
    torch.version.cuda = torch.version.cuda or "12.4"
    _answer_for_the_accelerator("current_accelerator", torch.device("cuda"))
    for name, answer in _OF_THE_ACCELERATOR.items():
        _answer_for_the_accelerator(name, answer)
