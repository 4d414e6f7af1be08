"""Runs functions on the workers of an existing Dask cluster, and notices when one is lost."""

import contextlib
import importlib.metadata
import logging
import platform
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from gputool.devices.worker.concurrency import side_by_side
from gputool.devices.worker.supervisor import Cancelled, current_scope
from gputool.fleet.handles import Unchecked
from gputool.messages.errors import DeviceError, UsageError

Result = TypeVar("Result")
CONNECT_S = 6
# How often to check that the worker of an unfinished task is still there.
WATCH_S = 1.0


class Connection:
    def __init__(self, address: str) -> None:
        self._address = address
        self.unreachable: list[Unchecked] = []
        # What users see for each worker's address.
        self.names: dict[str, str] = {}
        self.hosts: dict[str, str] = {}

    def __enter__(self) -> Self:
        try:
            import distributed
        except ImportError:
            remedy = "It is gputool's `cluster` extra: pip install 'dask[distributed]'"
            raise DeviceError(
                f"`scheduler=` needs Dask, which is not installed. {remedy}"
            ) from None
        with contextlib.ExitStack() as stack:
            # What matters is reported as an error; Dask's own log of it is pages of tracebacks.
            log = logging.getLogger("distributed")
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
            self._connect(distributed)
            stack.callback(self.client.close, timeout=CONNECT_S)
            self._meet_workers()
            self._stack = stack.pop_all()
        return self

    def _connect(self, distributed: Any) -> None:
        try:
            self.client = distributed.Client(self._address, timeout=CONNECT_S, set_as_default=False)
        except OSError as error:
            raise DeviceError(
                f"The scheduler at {self._address} cannot be reached: {error}"
            ) from None
        except (ValueError, TypeError, RuntimeError) as error:
            example = "An address looks like tcp://HOST:8786; TLS comes from Dask's configuration."
            raise UsageError(f"`scheduler=` {self._address}: {error}. {example}") from None

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _meet_workers(self) -> None:
        # A cluster that was started a moment ago has workers on their way.
        with contextlib.suppress(TimeoutError):
            self.client.wait_for_workers(1, timeout=CONNECT_S)
        # Only functions from the standard library, since a worker may lack gputool altogether.
        versions = self.client.run(importlib.metadata.version, "gputool", on_error="return")
        if not versions:
            raise DeviceError(f"The scheduler at {self._address} has no workers.")
        our_version = importlib.metadata.version("gputool")
        self.hosts = self.client.run(platform.node, on_error="ignore")
        for address, version in versions.items():
            if version != our_version:
                has = f"gputool {version}" if isinstance(version, str) else "no gputool"
                raise DeviceError(
                    f"The worker {address} on {self.hosts.get(address)} has {has}, and this is "
                    f"gputool {our_version}. Install the same version everywhere."
                )
        counts = Counter(self.hosts.values())
        self.names = {
            address: host if counts[host] == 1 else f"{host}:{address.rpartition(':')[2]}"
            for address, host in sorted(self.hosts.items(), key=lambda item: item[::-1])
        }

    def submit(
        self, address: str, function: Callable[..., Any], arguments: Sequence[Any], *futures: Any
    ) -> Any:
        """The results of `futures` are passed first, then `arguments`."""
        return self.client.submit(
            _Call(function, arguments), *futures, workers=[address], pure=False
        )

    def result(self, address: str, future: Any) -> Any:
        """A task that is tied to a lost worker would wait for ever, so the worker is watched."""
        import distributed

        lost = (distributed.KilledWorker, distributed.CancelledError, OSError)
        while True:
            if (scope := current_scope.get()) and scope.cancelled:
                raise Cancelled
            try:
                with contextlib.suppress(TimeoutError):
                    return future.result(timeout=WATCH_S)
                if self.client.status != "running" or address not in self.client.nthreads():
                    break
            except lost:
                break
        with contextlib.suppress(Exception):
            future.cancel()
        raise DeviceError(f"the Dask worker {address} is gone")

    def call(self, address: str, function: Callable[..., Result], *arguments: Any) -> Result:
        result: Result = self.result(address, self.submit(address, function, arguments))
        return result

    def on_each_worker(self, function: Callable[..., Result], *arguments: Any) -> dict[str, Result]:
        """By address. A worker that is lost, or has no usable device, is noted as unreachable."""

        def attempt(address: str) -> tuple[str, Result] | None:
            try:
                return address, self.call(address, function, *arguments)
            except DeviceError as error:
                if (lost := Unchecked(self.names[address], str(error))) not in self.unreachable:
                    self.unreachable.append(lost)
                return None

        return dict(filter(None, side_by_side(attempt, list(self.names))))


class _Call:
    """Hides the arguments from Dask, which looks inside containers for objects of its own."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._function, self._arguments = function, arguments
        self.__name__ = f"gputool-{function.__name__.strip('_')}"

    def __call__(self, *leading: Any) -> Any:
        return self._function(*leading, *self._arguments)
