"""Finds the largest sizes of a span that there is time to measure."""

from collections.abc import Callable

from gputool.spec.problem import Problem
from gputool.tuning.spans.survey import Survey

# A contest takes as long as about so many launches, and a second for so many elements.
CONTEST_LAUNCHES, ELEMENTS_PER_S = 20, 2**22
# The steps in work by which it climbs. Less than the first takes too little time to tell anything.
RUNG, FIRST_WORK = 4, 2**20


class Reach:
    def __init__(self, survey: Survey, smallest: Problem, tell: Callable[[Problem], None]) -> None:
        self._survey, self._smallest, self._tell = survey, smallest, tell
        self._contest_s: dict[Problem, float] = {}

    def extend(self, allowed_s: float) -> None:
        """Climbs the span's diagonal while a contest at the next rung would end in this time."""
        sampler, last = self._survey.sampler, None
        sampler.most_elements = max(ELEMENTS_PER_S * allowed_s, RUNG * self._smallest.elements)
        sampler.most_work = max(RUNG * self._smallest.work, FIRST_WORK)
        while (problem := sampler.near([1.0] * sampler.rank)) and problem != last:
            if RUNG * self._forecast(last := problem) > allowed_s:
                return
            sampler.most_work *= RUNG

    def _forecast(self, problem: Problem) -> float:
        """From the reference and the default. One that fails is left to the search."""
        if problem not in self._contest_s:
            survey = self._survey
            self._tell(problem)
            reference_s = survey.runner.turn_to(problem)
            default = survey.sampler.default_at(problem)
            trial = survey.compare(problem, [default], [], 0).get(default)
            launch_s = (trial.time_ms or 0) / 1e3 if trial else 0
            self._contest_s[problem] = 2 * reference_s + CONTEST_LAUNCHES * launch_s
        return self._contest_s[problem]
