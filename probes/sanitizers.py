"""Runs small cases under Oclgrind or compute-sanitizer, which see what results cannot show."""

import contextlib
import dataclasses
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gputool.devices.discovery import find_simulator
from gputool.devices.protocol import DeviceInfo, KernelFault
from gputool.devices.worker import Worker, WorkerPool
from gputool.probes import checking, guards
from gputool.probes.checking import Outcome, Symptom
from gputool.probes.examination import Examination, Job, Settings
from gputool.probes.oracle import Oracle
from gputool.probes.shapes import Shapes
from gputool.probes.values import Case
from gputool.spec.errors import DeviceError, UsageError

# A sanitizer is about a thousand times slower than the device.
MAX_WORK = 2**14
MAX_CASES = 12
JOB_SECONDS = 10.0
LAUNCH_LIMIT_S = 120.0


@dataclass(frozen=True)
class Sanitizer:
    name: str
    device: DeviceInfo
    command: tuple[str, ...] = ()

    @contextlib.contextmanager
    def pool(self, size: int) -> Iterator[tuple[WorkerPool, Path | None]]:
        """Workers under the tool, and the file it writes to if that is not their standard error."""
        if not self.command:
            with WorkerPool(self.device, size) as pool:
                yield pool, None
            return
        with tempfile.TemporaryDirectory() as folder:
            # Left to itself the tool writes to standard output, which carries the replies.
            log = Path(folder, "sanitizer.log")
            log.touch()
            with WorkerPool(self.device, 1, (*self.command, "--log-file", str(log))) as pool:
                yield pool, log


def sanitizers_for(language: str, device: DeviceInfo) -> list[Sanitizer]:
    if language in ("opencl", "portable"):
        return [Sanitizer("Oclgrind", find_simulator(device))]
    if language != "cuda":
        raise DeviceError(f"--sanitize: there is no sanitizer for {language} source.")
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    tool = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if tool is None:
        raise DeviceError(
            "--sanitize needs compute-sanitizer for CUDA source. It comes with the CUDA toolkit, "
            "or from `conda install -c conda-forge cuda-sanitizer-api`. Put it on PATH."
        )
    return [
        Sanitizer(f"compute-sanitizer {check}", device, (tool, "--tool", check, *extra))
        for check, extra in (("memcheck", ("--report-api-errors", "no")), ("racecheck", ()))
    ]


def sanitize(
    oracle: Oracle,
    log_file: Path | None,
    sanitizer: Sanitizer,
    settings: Settings,
    worker: Worker,
    job: Job,
) -> Examination:
    result, start = Examination(job, sanitizer=sanitizer.name), time.monotonic()
    problems = [job.problem]
    if job.reach != "exact":
        shapes = Shapes(job.problem, job.configuration, worker.device.facts, settings.seed)
        problems = (
            shapes.smallest() + shapes.past_a_tile(MAX_WORK) + shapes.along_each_size(MAX_WORK)
        )
        problems[2:2] = shapes.past_a_tile(MAX_WORK, aligned=True)
        problems = sorted(list(dict.fromkeys(problems))[:MAX_CASES], key=lambda p: p.work)
    for turn, problem in enumerate(problems):
        if time.monotonic() - start > JOB_SECONDS and not settings.thorough:
            result.skipped.append(f"{sanitizer.name} had time for {turn} of {len(problems)} cases")
            break
        if problem.work > 64 * MAX_WORK:
            result.skipped.append(f"{problem} is too large for {sanitizer.name}")
            continue
        choices = problem.scalar_choices()
        scalars = {**choices[-1 - turn % len(choices)], **settings.scalars}
        case = Case(problem, settings.case or "normal", scalars, settings.seed)
        try:
            symptom = _run(worker, oracle, log_file, case, job, settings.timeout or LAUNCH_LIMIT_S)
        except (UsageError, KernelFault) as obstacle:
            result.skipped.append(f"{sanitizer.name} could not run it: {obstacle}")
            break
        result.outcomes.append(Outcome(case, job.configuration, symptom))
        if symptom:
            break
    result.seconds = time.monotonic() - start
    return result


def _run(
    worker: Worker, oracle: Oracle, log_file: Path | None, case: Case, job: Job, limit_s: float
) -> Symptom | None:
    plan = checking.plan_for(case, job.configuration, worker.device)
    if log_file:
        flags = (*plan.program.flags, "-lineinfo")
        plan = dataclasses.replace(plan, program=dataclasses.replace(plan.program, flags=flags))
    # No guards: the tool must know where each array really ends.
    regions = worker.arena.lay_out(plan.arrays, 0)
    guards.stage(worker.arena.memory, regions, oracle.expect(case))
    worker.start()
    seen = log_file.stat().st_size if log_file else 0
    fault = None
    try:
        worker.run(plan, regions, limit_s)
    except KernelFault as raised:
        fault = raised
    if log_file:
        symptom = read_compute_sanitizer(log_file.read_bytes()[seen:].decode(errors="replace"))
    else:
        symptom = read_oclgrind(worker.process.log())
    if symptom:
        # The tools stop reporting after a number of errors.
        worker.process.stop()
        return dataclasses.replace(
            symptom, message=_quote_lines(symptom.message, plan.program.text)
        )
    if fault:
        raise fault
    return None


def read_oclgrind(log: str) -> Symptom | None:
    """Oclgrind exits 0 whatever it finds, so its log is the verdict."""
    report = re.search(r"(?m)^(\S.*)\n((?:\t.*\n)+)", log)
    while report and "Kernel:" not in report[2]:
        report = re.compile(r"(?m)^(\S.*)\n((?:\t.*\n)+)").search(log, report.end())
    if report is None:
        if "OCLGRIND FATAL ERROR" in log:
            raise KernelFault("invalid", " ".join(log.split()[:30]))
        return None
    headline = re.sub(r" (at )?(\w+ memory) address 0x\w+", r" in \2", report[1])
    places = dict.fromkeys(re.findall(r"At line (\d+) \(column \d+\) of (.*):", report[2]))
    where = " and ".join(f"{Path(file).name}:{line}" for line, file in places)
    kind = "race" if re.search("race|divergence", headline) else "bad_access"
    return Symptom(kind, f"{headline}{where and ' at '}{where}")


def read_compute_sanitizer(log: str) -> Symptom | None:
    text = re.sub(r"(?m)^=+ ?", "", log)
    report = re.search(
        r"(?ms)^(?:Error: |Warning: )?(Invalid |Race |Potential ).*?(?=^\s*$|\Z)", text
    )
    if report is None:
        return None
    places = dict.fromkeys(re.findall(r" in (\S+):(\d+)", report[0]))
    where = " and ".join(f"{Path(file).name}:{line}" for file, line in list(places)[:2])
    if report[1] == "Invalid ":
        return Symptom("bad_access", f"{report[0].splitlines()[0]}{where and ' at '}{where}")
    return Symptom("race", f"Race in shared memory{where and ' at '}{where}")


def _quote_lines(message: str, source: str) -> str:
    """Appends the text of each FILE:LINE in the message, by following the #line marks."""
    lines, file, number = {}, "", 0
    for text in source.splitlines():
        if mark := re.fullmatch(r'#line (\d+) "(.*)"', text):
            number, file = int(mark[1]), Path(mark[2]).name
        else:
            lines[f"{file}:{number}"] = text.strip()
            number += 1
    places = [place for place in lines if re.search(rf" {re.escape(place)}\b", message)]
    return "\n".join([message, *(f"{place}: {lines[place]}" for place in places)])
