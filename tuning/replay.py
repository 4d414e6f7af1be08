"""Runs the search over recorded timings, with no device."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gputool.messages.errors import UsageError
from gputool.profiles.journal import Trial
from gputool.spec.model import ONLY_VARIANT
from gputool.spec.schema import MAX_VALUES
from gputool.spec.space import Grid, Point, Points
from gputool.tuning.guides import Guide
from gputool.tuning.recordings import read_recording
from gputool.tuning.results import Leader, SweepResult
from gputool.tuning.search import Search
from gputool.tuning.strategies.base import Strategy
from gputool.tuning.tables import Row


class Recording(Grid):
    """A space in which exactly the recorded configurations exist."""

    def __init__(self, path: Path) -> None:
        rows: Sequence[Row] = read_recording(path)
        self.title = path.name.split(".")[0]
        columns = {name: {row.parameters[name] for row in rows} for name in rows[0].parameters}
        for name, values in columns.items():
            if len(values) > MAX_VALUES:
                raise UsageError(f"{path}: {name} has over {MAX_VALUES} values, the limit.")
        super().__init__(
            ONLY_VARIANT,
            {
                name: tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))
                for name, values in columns.items()
            },
        )
        ranks = {n: {v: i for i, v in enumerate(values)} for n, values in self.parameters.items()}
        self.rows: dict[Point, Row] = {}
        for row in rows:
            first = self.rows.setdefault(tuple(ranks[n][row.parameters[n]] for n in ranks), row)
            if first.time_ms != row.time_ms:
                problem = f"{first.place} and {row.place} give two times for one configuration"
                raise UsageError(f"{path}: {problem}. Keep one.")
        self._points = np.array(sorted(self.rows), np.int16)

    def valid(self, points: Points) -> NDArray[np.bool_]:
        return np.array([tuple(point) in self.rows for point in points.tolist()], bool)

    def batches(self, rng: np.random.Generator) -> Iterator[Points]:
        yield rng.permutation(self._points)


def replay(
    recording: Recording,
    strategy: type[Strategy],
    max_trials: int | None,
    seed: int,
    guides: Sequence[Guide] = (),
) -> SweepResult:
    search = Search([recording], strategy, seed)
    followed, first = search.follow(guides)
    search.start_with(first)
    while len(search.trials) != max_trials and (asked := search.ask()):
        point = recording.point_of(asked.parameters)
        assert point is not None
        row = recording.rows[point]
        search.tell(Trial(asked.variant, asked.parameters, row.status, row.time_ms))
    leaders = [Leader(t.variant, t.parameters, t.time_ms or 0) for t in search.ranking()[:5]]
    return SweepResult(
        kernel=recording.title,
        device="replay",
        dtype="",
        sizes={},
        best=next(iter(leaders), None),
        measured=len(search.trials),
        trials=list(search.trials.values()),
        leaders=leaders,
        warm_start=list(map(str, followed)),
        complete=len(search.trials) == len(recording.rows),
        optimum_ms=min((r.time_ms for r in recording.rows.values() if r.time_ms), default=None),
    )
