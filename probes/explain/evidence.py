"""What a failing run left behind: the map of its wrong elements, and a file of its arrays."""

import itertools
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gputool.probes.explain import locations
from gputool.probes.explain.grouping import Run
from gputool.probes.judge import guards
from gputool.probes.judge.tolerance import Judge
from gputool.probes.outcome import Outcome
from gputool.probes.reference.child import widened
from gputool.probes.reference.oracle import Oracle
from gputool.probes.reference.outputs import assembled
from gputool.probes.report import ErrorMap
from gputool.profiles.storage import unwritable
from gputool.spec.dtypes import fields_of, type_of
from gputool.spec.plan import Arrays, assignments
from gputool.spec.scalars import unpacked
from gputool.spec.structs import is_vector

# A map is drawn from the largest failing case up to this size.
MAPPED_ELEMENTS = 2**17
# Within this many roundings, one float is called a multiple or a copy of another.
ALIKE_ROUNDINGS = 2**10


def most_telling(plainest: Run, group: Sequence[Run]) -> Run:
    """The smallest failure often has one element, and so shows no pattern."""
    alike = [
        run
        for run in group
        if run.outcome.outputs
        and run.job.configuration == plainest.job.configuration
        and run.case.name == plainest.case.name
        and run.case.problem.elements <= MAPPED_ELEMENTS
    ]

    def room(run: Run) -> tuple[int, int]:
        shapes = [output.shape for output in run.case.problem.outputs]
        return min(min(shape, default=1) for shape in shapes), run.case.problem.elements

    return max([plainest, *alike], key=room)


def error_map(run: Run, oracle: Oracle, tiles: Sequence[int]) -> ErrorMap | None:
    """Of the first output that is wrong."""
    expectation, problem = oracle.expect(run.case), run.case.problem
    before = {
        k: x for n, array in expectation.inputs.items() for k, x in fields_of(array, n).items()
    }
    if expectation.want:
        for name, got in run.outcome.outputs.items():
            miss = Judge(expectation, name, run.job.variant.tolerance).compare(got)
            if miss is None or (miss.is_warning and not run.outcome.status.is_mild):
                continue
            array, want = problem.output_fields[name], expectation.want[name]
            shape, wrong = array.shape or (1,), np.zeros(got.size, bool)
            wrong[miss.places] = True
            if array.role == "out" and guards.still_poisoned(got, want, array)[wrong].all():
                content = "unwritten"
            elif array.role == "inout" and (got == before[name].reshape(-1))[wrong].all():
                content = "as they were before the launch"
            else:
                closeness = min(ALIKE_ROUNDINGS * type_of(got).roundoff, 0.01)
                content = locations.what(
                    widened(got, fully=False).reshape(shape),
                    want.reshape(shape),
                    wrong.reshape(shape),
                    closeness,
                )
            place = locations.where(wrong.reshape(shape), tiles)
            count, sizes = int(wrong.sum()), assignments(problem.shown_sizes) or "this size"
            share = "all" if wrong.all() else f"{count:,} of"
            label = f"sorted {name}" if array.unordered else name
            verdict = "imprecise" if miss.is_warning else "wrong"
            summary = f"At {sizes}, {label} is {verdict} in {share} "
            summary += f"{got.size:,} elements{place and ', '}{place}."
            summary += content and f" {'They are' if count > 1 else 'It is'} {content}."
            cells = locations.draw(wrong.reshape(shape))
            return ErrorMap(
                name, list(array.shape), problem.shown_sizes, summary if got.size > 1 else "", cells
            )
    return None


def arrays_of(outcome: Outcome, oracle: Oracle) -> Arrays:
    """Every input by its name, and `expected_NAME` and `got_NAME` for each output."""
    expectation, problem = oracle.expect(outcome.case), outcome.case.problem
    scalars = problem.scalars(outcome.case.scalars)
    arrays = {k: np.asarray(unpacked(x) if is_vector(x.dtype) else x) for k, x in scalars.items()}
    in_place = {stored: name for name, stored in problem.aliases.items()}
    for array in problem.arrays:
        if array.role != "out":
            arrays[array.name] = array.view(expectation.inputs[array.name])
        for prefix, outputs in (("expected", expectation.want), ("got", outcome.outputs)):
            if array.fields[0].name in outputs:
                name = f"{prefix}_{in_place.get(array.name, array.name)}"
                arrays[name] = assembled(array, outputs)
    # An .npy file cannot say that it holds small floats, and float32 has each of their values.
    return {k: x.astype(np.float32) if x.dtype.isbuiltin == 2 else x for k, x in arrays.items()}


def save(arrays: Arrays, folder: Path, label: str) -> Path:
    """Under a name that no file has yet."""
    stem = re.sub(r"[^\w-]+", "_", label, flags=re.ASCII)[:120]
    numbered = (folder / f"{stem}-{number}.npz" for number in itertools.count(1))
    path = next(path for path in numbered if not path.exists())
    try:
        # np.savez would take an array named `file` for its own argument.
        with zipfile.ZipFile(path, "x") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    except OSError as error:
        raise unwritable(path, error) from None
    return path
