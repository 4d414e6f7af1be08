"""The most that a device was measured to do, kept for other commands to compare with."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

import pydantic

from gputool.devices.protocol import DeviceInfo
from gputool.profiles.profile import DeviceRecord
from gputool.profiles.storage import home, replace_file
from gputool.spec.model import digest


@dataclass(frozen=True)
class Peaks:
    """Each is the best of several runs. A copy counts the bytes read and the bytes written."""

    copy_gbps: float
    # By dtype.
    peak_gflops: dict[str, float] = field(default_factory=dict)
    upload_gbps: float | None = None
    download_gbps: float | None = None
    # From queueing an empty kernel until the host knows that it has ended.
    launch_us: float | None = None
    # float32 GEMM on the cpu device, by each library's label.
    blas_gflops: dict[str, float] = field(default_factory=dict)
    format: int = 1

    @property
    def roofs(self) -> dict[str, float]:
        """What a roofline needs, as a bench file holds it."""
        return {"copy_gbps": self.copy_gbps, **self.peak_gflops}


_PEAKS = pydantic.TypeAdapter(Peaks)


def peaks_path(device: DeviceInfo) -> Path:
    return home() / "limits" / f"{digest(DeviceRecord.of(device).model).partition(':')[2]}.json"


def stored_peaks(device: DeviceInfo) -> Peaks | None:
    """A file that cannot be read is as good as none: it only holds what can be measured again."""
    with contextlib.suppress(OSError, pydantic.ValidationError):
        return _PEAKS.validate_json(peaks_path(device).read_bytes())
    return None


def store_peaks(device: DeviceInfo, peaks: Peaks) -> None:
    replace_file(peaks_path(device), _PEAKS.dump_json(peaks, indent=2).decode())
