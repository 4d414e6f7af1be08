"""Notes Ctrl-C and the like, so that a run can still end its processes and write its report."""

import signal
import time

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# `timeout` signals both a process and its group, and that is one request.
ECHO_S = 1.0


class Interruption:
    """It takes the signals for the rest of this process's life."""

    def __init__(self) -> None:
        self._times: list[float] = []
        for number in SIGNALS:
            # What `nohup` has the command ignore stays ignored.
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, lambda *_: self._times.append(time.monotonic()))

    @property
    def is_asked(self) -> bool:
        return bool(self._times)

    @property
    def is_insisted_on(self) -> bool:
        return self.is_asked and self._times[-1] - self._times[0] > ECHO_S
