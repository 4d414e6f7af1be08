"""Deals the parts of jobs to a device's workers: every job's small cases, and then the large."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from gputool.devices.checking import Method
from gputool.devices.status import Status
from gputool.devices.worker.handle import Worker, WorkerPool
from gputool.probes.harness import Harness
from gputool.probes.job_runner import FATAL, JobResult, JobRunner, combined
from gputool.probes.plan.cases import CasePlan, Job, Part, Settings
from gputool.probes.progress import Meter
from gputool.spec.model import Variant

# Hangs and crashes are slow. After this many, a variant's other configurations are passed over.
MAX_HUNG_JOBS = 1
MAX_FATAL_JOBS = 4


def parts_of(job: Job, method: Method) -> list[Part]:
    """In the order of their results."""
    is_split = job.sizing.has_ladders and method is not Method.SANITIZER
    return [Part.SMALL, Part.LONG, Part.LARGEST] if is_split else [Part.ALL]


def count_parts(jobs: Sequence[Job], method: Method) -> int:
    return sum(len(parts_of(job, method)) for job in jobs)


class Schedule:
    def __init__(
        self,
        jobs: Sequence[Job],
        settings: Settings,
        method: Method,
        harness_for: Callable[[Worker, Part], Harness],
        meter: Meter,
    ) -> None:
        self._jobs, self._settings = jobs, settings
        self._harness_for, self._meter = harness_for, meter
        # A part's result fills as it runs, so that the parts after it can stop at its failure.
        self._results = [{part: JobResult(job) for part in parts_of(job, method)} for job in jobs]
        self._parts_left = list(map(len, self._results))
        self._plans: dict[int, CasePlan] = {}
        self._fatal: dict[Variant, Counter[Status]] = defaultdict(Counter)
        self._lock = threading.Lock()

    def run(self, pool: WorkerPool, when_done: Callable[[JobResult], object]) -> list[JobResult]:
        """`when_done` gets each job's result as its last part ends, in this thread."""
        # The longest of the large parts go first, so that the workers end together.
        rounds = ((Part.ALL, Part.SMALL), (Part.LARGEST,), (Part.LONG,))
        tasks = [
            (index, part)
            for parts in rounds
            for index, results in enumerate(self._results)
            for part in parts
            if part in results
        ]
        if (0, Part.LARGEST) in tasks[len(pool.workers) :]:
            # It is often the longest by far, and waits only for each worker's first part.
            tasks.remove((0, Part.LARGEST))
            tasks.insert(len(pool.workers), (0, Part.LARGEST))
        whole = {}
        for index in pool.map(self._run_part, tasks):
            self._parts_left[index] -= 1
            if not self._parts_left[index]:
                whole[index] = combined(list(self._results[index].values()))
                when_done(whole[index])
        return [whole[index] for index in range(len(self._jobs))]

    def _run_part(self, worker: Worker, task: tuple[int, Part]) -> int:
        index, part = task
        job, results = self._jobs[index], self._results[index]
        earlier = list(results.values())[: list(results).index(part)]
        harness, fatal = self._harness_for(worker, part), self._fatal[job.variant]
        is_hopeless = fatal[Status.HUNG] >= MAX_HUNG_JOBS or fatal.total() >= MAX_FATAL_JOBS
        if is_hopeless and not harness.is_second_opinion:
            results[part].skipped.append("other configurations already crash or hang")
        else:
            runner = JobRunner(harness, job, self._settings, results[part], earlier)
            with self._lock:
                plan = self._plans[index] = self._plans.get(index) or runner.plan()
            for outcome, share in runner.follow(plan.only(part)):
                self._meter.ran((self, task), share, job, outcome)
            if not any(result.failures for result in earlier):
                fatal.update({failure.status for failure in results[part].failures} & set(FATAL))
        self._meter.ended((self, task))
        return index
