"""Fills a device's memory with patterns, and checks them. The device itself does both."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gputool.devices.machine import available_memory
from gputool.devices.protocol import DeviceInfo
from gputool.devices.status import KernelFault, Status
from gputool.devices.worker.handle import Worker
from gputool.devices.worker.session import Session
from gputool.measuring.sampler import StoppingRule, sample, wall_clock
from gputool.source.includes import PORTABLE_HEADER
from gputool.spec.plan import Formal, Launch, Plan, Program, span_bytes

BLOCK_BYTES = 2**25
WORDS = BLOCK_BYTES // 4
# Of a GPU's memory. A CPU device shares its memory with everything else, and gets a fixed amount.
GPU_MEMORY_SHARE, CPU_MEMORY_BYTES = 0.7, 2**29
PATTERNS = ("random", "checkerboard", "walking bit", "inverse checkerboard", "address")
Words = NDArray[np.uint32]


@dataclass(frozen=True)
class Content:
    pattern: int
    block: int
    seed: int


def pattern_words(content: Content) -> Words:
    """Unlike for every block, so that two blocks sharing an address show."""
    name, words = PATTERNS[content.pattern], np.arange(WORDS, dtype=np.uint32)
    if name == "walking bit":
        words = np.uint32(1) << (words + content.block) % 32
    elif "checkerboard" in name:
        words[:] = 0x55555555 if name == "checkerboard" else 0xAAAAAAAA
    else:
        words += content.block * WORDS % 2**32
    if name == "random":
        words ^= content.seed
        for factor, shift in ((0x9E3779B1, 15), (0x85EBCA6B, 13)):
            words *= factor
            words ^= words >> shift
    words[0] ^= content.block
    return words


class MemoryTest:
    """Goes round the device's memory. A block is checked a whole lap after it was written."""

    def __init__(self, worker: Worker, fail: Callable[[int, str], None], seed: int) -> None:
        self._worker, self._fail, self._seed = worker, fail, seed % 2**32
        device = worker.device
        total = min(CPU_MEMORY_BYTES, available_memory() // 4)
        if device.kind == "gpu" and not device.integrated:
            total = int(GPU_MEMORY_SHARE * device.memory_bytes)
        self._blocks = max(1, total // BLOCK_BYTES)
        self._held: dict[int, Content] = {}
        self._steps = self._laps()
        self.bytes_checked = 0

    def _laps(self) -> Iterator[Content]:
        for pattern in itertools.cycle(range(len(PATTERNS))):
            for block in range(self._blocks):
                if block in self._held:
                    self._check(self._held[block])
                try:
                    self._worker.call(_write, content := Content(pattern, block, self._seed))
                except KernelFault as fault:
                    # Other programs hold the rest of the memory.
                    if fault.status is not Status.PAST_CAPACITY or not block:
                        raise
                    self._blocks = block
                    break
                self._held[block] = content
                yield content

    def _check(self, content: Content) -> None:
        self.bytes_checked += BLOCK_BYTES
        if wrong := self._worker.call(_check, content):
            self._fail(*wrong)

    def turn(self, turn_s: float) -> float:
        """Its last block is sent from the host as well. Returns the rate of that in GB/s."""
        last = sample(self._steps.__next__, StoppingRule(1, seconds=turn_s))[-1]
        self._check(last)
        milliseconds = self._worker.call(_send, last)
        self._check(last)
        return round(BLOCK_BYTES / milliseconds / 1e6, 2)

    def finish(self) -> None:
        for content in self._held.values():
            self._check(content)


@functools.cache
def _plan(entry: str, is_cpu: bool, max_block_size: int) -> Plan:
    block, items = (1, 4096) if is_cpu else (min(256, max_block_size), 8)
    header = f"#define BLOCK {block}\n#define ITEMS {items}\n#define WORDS {WORDS}u\n"
    source = Path(__file__).with_name("memory_patterns.gpu").read_text()
    formals = (
        Formal("pattern", "int32", False),
        *(Formal(name, "uint32", name == "words") for name in ("block", "seed", "words")),
        Formal("found", "uint64", True),
    )
    entries = {"write_words": formals[:-1], "check_words": formals}
    text = header + PORTABLE_HEADER.read_text() + source
    names = tuple(formal.name for formal in entries[entry])
    launch = Launch(entry, names, (block,), (WORDS // (block * items),))
    return Plan(Program("portable", text, tuple(entries.items())), (), {}, (launch,))


def _launch(session: Session, entry: str, content: Content) -> None:
    device: DeviceInfo = session.backend.info
    plan = _plan(entry, device.kind == "cpu", device.max_block_size)
    scalars = {"block": np.uint32(content.block), "seed": np.uint32(content.seed)}
    plan = dataclasses.replace(plan, scalars={"pattern": np.int32(content.pattern), **scalars})
    buffers = {"words": session.kept[content.block], "found": session.kept["found"]}
    session.executable(plan.program).run(plan, buffers)


def _write(session: Session, content: Content) -> None:
    backend, kept = session.backend, session.kept
    failures: tuple[type[Exception], ...] = (KernelFault, *backend.errors)
    try:
        for key, nbytes in (("found", 8), (content.block, BLOCK_BYTES)):
            if key not in kept:
                # Some drivers only take the memory once it is written.
                backend.fill(buffer := backend.allocate(nbytes), 0, nbytes)
                backend.finish()
                kept[key] = buffer
    except failures as fault:
        raise KernelFault(Status.PAST_CAPACITY, str(fault)) from None
    if backend.info.runs("portable"):
        _launch(session, "write_words", content)
    else:
        _send(session, content)


def _send(session: Session, content: Content) -> float:
    host = span_bytes(pattern_words(content))
    return wall_clock(session.backend.upload, session.kept[content.block], host)()


def _check(session: Session, content: Content) -> tuple[int, str] | None:
    """How many words are wrong, and one of them."""
    backend, found = session.backend, np.zeros(1, np.uint64)
    if backend.info.runs("portable"):
        backend.fill(session.kept["found"], 0, found.nbytes)
        _launch(session, "check_words", content)
        backend.download(session.kept["found"], span_bytes(found))
        if not found[0]:
            return None
    got = ~(want := pattern_words(content))
    backend.download(session.kept[content.block], span_bytes(got))
    if found[0]:
        # A bad read need not happen again.
        place, word = divmod(int(found[0]), 2**32)
        got[(place - 1) % WORDS] = word
    if not (wrong := np.flatnonzero(got != want)).size and not found[0]:
        return None
    at = int(wrong[0]) if wrong.size else (place - 1) % WORDS
    words = f"read {got[at]:#010x}, wrote {want[at]:#010x} ({PATTERNS[content.pattern]} pattern)"
    return max(wrong.size, 1), f"memory, block {content.block}, byte {4 * at}: {words}"
