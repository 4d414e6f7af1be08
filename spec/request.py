"""What a user asked of one kernel."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gputool.messages.errors import UsageError
from gputool.spec.model import KernelSpec, Variant
from gputool.spec.plan import Value
from gputool.spec.problem import Problem
from gputool.spec.spans import Span


@dataclass(frozen=True)
class Request:
    spec: KernelSpec
    # One for each size that was given, or one at the defaults. Open choices have their first value.
    problems: Sequence[Problem]
    has_sizes: bool
    # None or empty where the choice was left open.
    dtype: str | None
    options: Mapping[str, Value]
    variant: str | None
    # For some parameters, the only values to take.
    parameters: Mapping[str, tuple[Value, ...]]
    # Only `tune` takes these, and may then have no problem.
    spans: Sequence[Span] = ()

    @property
    def held(self) -> dict[str, Value]:
        """The parameters, for a command that runs one configuration."""
        for name, values in self.parameters.items():
            if len(values) > 1:
                raise UsageError(
                    f"`parameters=`: one configuration is run, so give {name} one value."
                )
        return {name: values[0] for name, values in self.parameters.items()}

    @property
    def variants(self) -> list[Variant]:
        return [
            variant
            for variant in self.spec.variants.values()
            if self.variant in (None, variant.name)
        ]

    @property
    def languages(self) -> set[str]:
        return {variant.language.name for variant in self.variants}


def every_problem(
    spec: KernelSpec, dtype: str | None, options: Mapping[str, Value]
) -> Iterator[Problem]:
    """Each dtype with each combination of options, except where one was chosen.

    An optional option that was left open varies for the first dtype alone.
    """
    open_options = {name: values for name, values in spec.options.items() if name not in options}
    for row in itertools.product(*open_options.values()):
        chosen = {**options, **dict(zip(open_options, row, strict=True))}
        for one_dtype in [dtype] if dtype else spec.dtypes:
            problem = Problem.create(spec, one_dtype, chosen)
            is_plain = spec.optional_options.isdisjoint(set(problem.options) - set(options))
            if is_plain or one_dtype == (dtype or spec.dtypes[0]):
                yield problem
