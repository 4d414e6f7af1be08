"""Ways to choose the next configuration. A new one is a file here and a line in the table."""

from gputool.messages.errors import UsageError, unknown
from gputool.tuning.strategies.base import Strategy
from gputool.tuning.strategies.model import ModelGuided
from gputool.tuning.strategies.plain import Exhaustive, Random

STRATEGIES: dict[str, type[Strategy]] = {
    "model": ModelGuided,
    "random": Random,
    "exhaustive": Exhaustive,
}


def strategy_named(name: str) -> type[Strategy]:
    if name not in STRATEGIES:
        raise UsageError(f"`strategy=`: {unknown('strategy', name, STRATEGIES)}")
    return STRATEGIES[name]
