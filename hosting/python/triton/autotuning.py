"""Takes the place of the timing in `@triton.autotune`, and checks what its trial runs do.

The first configuration that fits wins. It has a trial run on the caller's tensors, as on a card.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputool.emulator.memory import Bytes
from gputool.hosting.python.outbox import settings
from gputool.hosting.python.session import Session
from gputool.hosting.python.triton.comparing import difference, noise_of
from gputool.hosting.python.views import View
from gputool.hosting.report import Severity
from gputool.hosting.server.heap import Buffer
from gputool.hosting.server.kernels import Launch
from gputool.hosting.server.reporter import Account
from gputool.source.line_marks import Line

# As `do_bench` gives them.
WINNING, LOSING = [1.0] * 3, [2.0] * 3


class _Snapshot:
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.states: dict[Buffer, tuple[Bytes, Bytes]] = {
            buffer: (allocation.data.copy(), allocation.origins_of(0, buffer.nbytes))
            for buffer in buffers
            if (allocation := buffer.allocation)
        }

    def restore(self) -> None:
        for buffer, (data, origins) in self.states.items():
            if buffer.allocation:
                buffer.allocation.write(0, data, origins)


@dataclass
class _Sweep:
    tuner: Any
    tried: list[Any] = field(default_factory=list)
    # The configuration that is on trial, and the first that ran.
    current: Any = None
    winner: Any = None
    # What the winner's trial started from, and what it left.
    before: _Snapshot | None = None
    after: _Snapshot | None = None

    @property
    def line(self) -> Line:
        code = self.tuner.base_fn.__code__
        return Line(code.co_filename, code.co_firstlineno)


# By the kernel's name, from its first trial to the launch that the caller asked for.
SWEEPS: dict[str, _Sweep] = {}


def install(autotuner: Any) -> None:
    """Subclasses follow, as theirs call the same methods."""
    bench = autotuner._bench

    def try_once(tuner: Any, *arguments: Any, config: Any, **keywords: Any) -> Any:
        sweep = SWEEPS.get(name := tuner.base_fn.__name__)
        if not sweep or sweep.tuner is not tuner or any(config is each for each in sweep.tried):
            sweep = SWEEPS[name] = _Sweep(tuner)
        sweep.tried.append(config)
        if sweep.winner is not None and not settings().tries_all_configurations:
            return LOSING
        sweep.current, vars(tuner)["do_bench"] = config, _run_once
        try:
            times = bench(tuner, *arguments, config=config, **keywords)
        except BaseException:
            del SWEEPS[name]
            raise
        finally:
            sweep.current = None
        if math.isinf(times[0]):
            return times
        sweep.winner = sweep.winner or config
        return WINNING if sweep.winner is config else LOSING

    autotuner._bench = try_once
    autotuner.check_disk_cache = lambda tuner, key, configs, bench_fn: bench_fn() and False


def _run_once(call: Any, **keywords: Any) -> list[float]:
    call()
    return WINNING


@contextlib.contextmanager
def watching(owner: Session, launch: Launch, views: Sequence[View]) -> Iterator[None]:
    if not (sweep := SWEEPS.get(launch.kernel.name)):
        yield
        return
    launches, buffers = owner.process.launches, list({view.buffer for view in views})
    is_first, is_another = sweep.winner is None, sweep.winner and sweep.current
    if is_first and settings().tries_all_configurations:
        sweep.before = _Snapshot(buffers)
    elif is_another and sweep.before:
        left = _Snapshot(buffers)
        sweep.before.restore()
    elif not sweep.current:
        del SWEEPS[launch.kernel.name]
    steps_left = launches.steps_left
    # On one core, atomics come in the same order every time.
    launches.is_serial = launch.kernel.built.traits.has_strong_accesses
    owner.reporter.context = f"Its configuration was {_text_of(sweep.current or sweep.winner)}"
    try:
        yield
        if is_first:
            sweep.after = _Snapshot(launches.written)
        elif is_another:
            _compare_configurations(owner, launch, views, sweep)
            left.restore()
        else:
            _compare_with_trial(owner, launch, views, sweep)
    finally:
        launches.is_serial, owner.reporter.context = False, None
    # Each trial has the whole budget, as the test did not ask for it.
    if sweep.current:
        launches.steps_left = steps_left


def _text_of(configuration: Any) -> str:
    values = configuration.all_kwargs().items()
    return ", ".join(f"{name}={value}" for name, value in values if name != "num_ctas")


def _report(
    owner: Session, launch: Launch, sweep: _Sweep, severity: Severity, kind: str, message: str
) -> None:
    if owner.reporter.is_new(kind, sweep.line):
        account = Account(kind, message, [sweep.line], launch.kernel.name)
        owner.reporter.report(severity, launch.in_account(account, owner.reporter.stacks))


def _compare_with_trial(
    owner: Session, launch: Launch, views: Sequence[View], sweep: _Sweep
) -> None:
    states = sweep.after.states if sweep.after else {}
    changed = [
        view.name
        for view in views
        if view.buffer in states
        and view.buffer.allocation
        and not np.array_equal(view.buffer.allocation.data, states[view.buffer][0])
    ]
    if changed:
        message = (
            f"the trial runs of the @triton.autotune at {sweep.line} change the result in "
            f"{' and '.join(changed)}, so the first call at each size is wrong. Name what the "
            "kernel adds to in reset_to_zero, and what it changes in place in restore_value"
        )
        _report(owner, launch, sweep, Severity.FAULT, "autotune_side_effect", message)


def _compare_configurations(
    owner: Session, launch: Launch, views: Sequence[View], sweep: _Sweep
) -> None:
    assert sweep.before and sweep.after
    states = sweep.before.states | sweep.after.states
    functions = launch.kernel.built.globals.module.functions.values()
    uses_tf32 = any(".tf32" in (function.text or "") for function in functions)
    written = {*sweep.after.states, *owner.process.launches.written}
    noise = noise_of([view for view in views if view.buffer not in written])
    for view in (view for view in views if view.buffer in written & states.keys()):
        if found := difference(view, states[view.buffer][0], uses_tf32, noise):
            message = (
                f"two configurations of the @triton.autotune at {sweep.line} disagree: "
                f"{found.text} with {_text_of(sweep.winner)}"
            )
            # Partial sums are rightly dealt out by the configuration.
            severity = Severity.WARNING if found.has_same_total else Severity.FAULT
            _report(owner, launch, sweep, severity, "configurations_differ", message)
