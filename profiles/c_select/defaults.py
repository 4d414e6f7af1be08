"""Finds the default configurations that `select_or_default` falls back to."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from gputool.devices.runtimes import RUNTIMES
from gputool.messages.errors import UsageError
from gputool.profiles.c_select.entries import EntryWriter, Where
from gputool.profiles.c_select.expressions import Unknown
from gputool.profiles.profile import Entry
from gputool.spec.defaults import possible_defaults
from gputool.spec.expressions import Expression
from gputool.spec.model import KernelSpec, Variant
from gputool.spec.problem import Problem
from gputool.spec.request import every_problem

# Each default lengthens the header. Besides the entries' options, so many choices of dtype and
# options get one.
MOST_UNTUNED = 32


def defaults_of(spec: KernelSpec, entries: Sequence[Entry]) -> list[EntryWriter]:
    """Those for the entries' devices, and then those for any device of their back ends."""
    tuned = [Problem.create(spec, dtype, e.options) for e in entries for dtype in spec.dtypes]
    untuned = itertools.islice(every_problem(spec, None, {}), MOST_UNTUNED)
    problems = list(dict.fromkeys([*tuned, *untuned]))
    known = {
        entry.device.model: (Where.of(entry), _kind(entry, spec))
        for entry in entries
        if entry.capacity
    }
    others = {
        entry.device.backend: (Where(entry.device.backend), _kind(entry, spec)) for entry in entries
    }
    return [
        writer
        for where, kind in (*known.values(), *others.values())
        for problem in problems
        for writer in _in_order(problem, where, kind)
    ]


def _kind(entry: Entry, spec: KernelSpec) -> str:
    if entry.capacity and entry.capacity.kind:
        return entry.capacity.kind
    # Releases did not record it.
    suits = spec.variants[entry.variant].suits
    return suits[0] if len(suits) == 1 else "cpu" if "PoCL" in entry.device.driver else "gpu"


def _in_order(problem: Problem, where: Where, kind: str) -> Iterator[EntryWriter]:
    """As `default_configuration` would try them."""
    languages = RUNTIMES[where.backend].languages if where.backend in RUNTIMES else ()
    variants = [
        variant
        for variant in problem.spec.variants.values()
        if variant.language.name in languages and variant.language.dialect
        if where.capacity or not _asks_about_the_device(variant)
    ]
    for variant in sorted(variants, key=lambda variant: kind not in variant.suits):
        with contextlib.suppress(Unknown, UsageError):
            found = possible_defaults(problem, variant, where.facts, _limits(variant, where))
            yield from [EntryWriter(problem, configuration, where) for configuration in found]
            if not all(found.values()):
                return


def _asks_about_the_device(variant: Variant) -> bool:
    expressions = (*variant.requires, *variant.constraints, *variant.derived.values())
    return any(name.startswith("device_") for used in expressions for name in used.names)


def _limits(variant: Variant, where: Where) -> list[Expression]:
    if not (capacity := where.capacity):
        return []
    limits = []
    for rule in variant.launches:
        block = " * ".join(f"({extent})" for extent in rule.block) or "1"
        text = f"{block} <= {capacity.max_block_size}"
        text += f" and ({rule.shared_memory}) <= {capacity.shared_bytes}"
        names = {name for used in (*rule.block, rule.shared_memory) for name in used.names}
        limits.append(Expression(text, names, variant.where))
    return limits
