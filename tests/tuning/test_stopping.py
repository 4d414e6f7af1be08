"""An error on one of a sweep's devices stops the others."""

import threading
from types import SimpleNamespace

import pytest

from gputool.devices.suitability import default_of
from gputool.kernels import find_kernel
from gputool.spec.problem import Problem
from gputool.spec.space import Space
from gputool.tuning.results import SweepResult
from gputool.tuning.runners import PlacedRunner
from gputool.tuning.search import Search
from gputool.tuning.strategies import STRATEGIES
from gputool.tuning.sweep import Budget, Sweep


def test_a_device_that_waits_for_its_turn_is_let_go(kernel, device):
    problem = Problem.create(find_kernel(kernel()))
    space = Space(problem, problem.spec.variants["default"], device.facts)
    result = SweepResult(kernel="twice", device="both", dtype="float32", sizes={})
    search, spaces = (
        Search([space], STRATEGIES["random"], 0),
        {default_of(space, problem, device): space},
    )
    sweep = Sweep(problem, spaces, search, None, result, lambda progress: None)

    def measure(batch, best_ms):
        raise RuntimeError("a fault of the tool's own")

    runner, before = SimpleNamespace(measure=measure), set(threading.enumerate())
    runners = [PlacedRunner(name, runner, 1, threading.Lock()) for name in "ab"]
    with pytest.raises(RuntimeError):
        sweep.search(runners, Budget(trials=1), [])
    started = set(threading.enumerate()) - before
    for thread in started:
        thread.join(10)
    left = [thread for thread in started if thread.is_alive()]
    # Otherwise a failure would keep Python from exiting.
    with sweep._turn:
        sweep._out = 0
        sweep._turn.notify_all()
    assert not left
