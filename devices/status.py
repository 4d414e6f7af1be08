"""What became of a run."""

from enum import Enum

from gputool.messages.errors import GputoolError


class Status(Enum):
    """Each has its meaning, its `kind` in a verification, and its `status` in a sweep."""

    RIGHT = "within the bound", "", "ok"
    IMPRECISE = "past the bound, but only by what earns a warning", "precision", "ok"
    FRAGILE = "wrong, but on values outside the documented scale", "fragile", "ok"

    TOO_IMPRECISE = "imprecise, where warnings count as failures", "precision", "wrong"
    TOO_FRAGILE = "fragile, where warnings count as failures", "fragile", "wrong"
    WRONG_VALUE = "past the bound", "wrong_value", "wrong"
    NAN = "NaN or an infinity differs", "nan", "wrong"
    NEVER_WRITTEN = "an output still holds its poison", "never_written", "wrong"
    OUT_OF_BOUNDS = "a guard was written", "out_of_bounds", "wrong"
    INPUT_CHANGED = "an input was written", "input_changed", "wrong"
    RACE = "identical runs differ, or a sanitizer saw a race", "race", "wrong"
    BAD_ACCESS = "a sanitizer saw an invalid access", "bad_access", "wrong"

    BUILD_FAILED = "the compiler refused it", "build_failure", "build_failed"
    MISMATCHED = "it has no such entry, or other arguments", "build_failure", "build_failed"
    LAUNCH_FAILED = "the runtime raised an error", "crash", "launch_failed"
    PAST_LIMIT = "a card would refuse its launch at a size that it declares", "past_limit", "wrong"
    CRASHED = "its process died", "crash", "crashed"
    HUNG = "a launch passed its time limit", "hang", "timeout"
    DEADLOCKED = "the emulator saw that it can never end", "hang", "timeout"
    STALLED = "a build or a transfer passed its time limit", "hang", "timeout"

    # Nothing is known of the kernel after these.
    PAST_CAPACITY = "it needs more than the device allows", "", "invalid"
    NOT_APPLICABLE = "it is not made for this problem, or not installed", "", "invalid"
    UNSUPPORTED = "it needs a type that the device lacks", "", "invalid"
    NOT_EMULATED = "it needs an instruction or a feature that the emulator lacks", "", "invalid"
    OUT_OF_REACH = "checking it needs too much of the host's memory or time", "", "invalid"
    MACHINE_FAILED = "memory ran out, or the worker was killed from outside", "", "crashed"

    def __init__(self, meaning: str, kind: str, trial_status: str) -> None:
        self.kind, self.trial_status = kind, trial_status
        self.is_checked = bool(kind) or trial_status == "ok"
        self.is_right = trial_status == "ok"
        self.is_mild = kind in ("precision", "fragile")
        self.is_failure = self.is_checked and not self.is_right


class KernelFault(GputoolError):
    """A kernel could not be built or run, or a check of it failed."""

    def __init__(self, status: Status, message: str, exit_status: int | None = None) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message
        # Where its process died: the exit code, or minus the signal.
        self.exit_status = exit_status

    def __str__(self) -> str:
        return self.message
