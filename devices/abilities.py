"""What only some back ends can do. Such a back end inherits from the class for it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from gputool.devices.observations import Observation
from gputool.devices.protocol import Buffer
from gputool.spec.plan import Bytes, Plan


class Observer(ABC):
    """It checks every access of a run."""

    @abstractmethod
    def watch(self, plan: Plan, buffers: Mapping[str, Buffer]) -> dict[str, Any]:
        """Starts a run. Returns what its launches take in place of each array's buffer."""

    @abstractmethod
    def unwatch(self) -> None:
        """Lets go of the run's buffers."""

    @abstractmethod
    def observation(self, keeps_variables: bool) -> Observation:
        """Of the last run. Unless they are kept, the next finds its variables as they start."""


class Borrower(ABC):
    """It can work on the host's own memory, if its device shares that."""

    shares_host_memory: bool

    @abstractmethod
    def borrow(self, host: Bytes, is_written: bool) -> Buffer: ...

    @abstractmethod
    def show_to_host(self, borrowed: Buffer, nbytes: int) -> None:
        """Queues whatever makes a kernel's writes show in the host's memory."""


class TensorTaker(ABC):
    """It can work on another library's device tensors, and on that library's stream."""

    @abstractmethod
    def from_dlpack(self, tensor: Any) -> Any:
        """The runtime's own kind of array, over the tensor's memory."""

    @abstractmethod
    def on_stream(self, handle: int) -> AbstractContextManager[object]:
        """Within this, work goes on that stream."""
