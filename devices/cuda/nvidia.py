"""What NVIDIA's own libraries say. Call these in a child: a broken driver can crash or hang."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# nvmlClocksEventReasons, less those that only mean "idle" or "as configured".
_THROTTLE_REASONS = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "software thermal limit",
    0x40: "hardware thermal limit",
    0x80: "power brake",
}


@dataclass(frozen=True)
class Health:
    """A figure is None where the card does not report it."""

    name: str
    # None for a GPU that is not on a PCI bus, as in a Jetson.
    pci_address: str | None
    temperature_c: int | None = None
    clock_mhz: int | None = None
    max_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    ecc_enabled: bool | None = None
    ecc_corrected: int | None = None
    ecc_uncorrected: int | None = None
    throttling: tuple[str, ...] = ()
    # 86 for sm_86.
    capability: int | None = None


@dataclass(frozen=True)
class Nvml:
    # NVML's name for what went wrong, such as LibraryNotFound or LibRmVersionMismatch.
    error: str | None = None
    driver: str | None = None
    # The newest CUDA that the driver supports, as 12040 for 12.4.
    cuda_version: int | None = None
    cards: tuple[Health, ...] = ()


@dataclass(frozen=True)
class Cupy:
    runtime_version: int
    # 0 where there is no driver.
    driver_version: int
    nvrtc_version: str | None = None
    nvrtc_error: str | None = None
    nvrtc_architectures: tuple[int, ...] = ()


@functools.cache
def _nvml() -> Any:
    import pynvml

    pynvml.nvmlInit()
    return pynvml


def read_nvml() -> Nvml:
    import pynvml

    try:
        nvml = _nvml()
        driver, cuda = nvml.nvmlSystemGetDriverVersion(), nvml.nvmlSystemGetCudaDriverVersion()
        count = nvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        return Nvml(error=type(error).__name__.removeprefix("NVMLError_"))
    cards, lost = [], None
    for index in range(count):
        try:
            cards.append(_health(nvml, nvml.nvmlDeviceGetHandleByIndex(index)))
        except pynvml.NVMLError as error:
            lost = type(error).__name__.removeprefix("NVMLError_")
    return Nvml(lost, driver, cuda, tuple(cards))


def _health(nvml: Any, card: Any) -> Health:
    def ask(query: Callable[..., Any], *arguments: int) -> Any:
        with contextlib.suppress(nvml.NVMLError):
            return query(card, *arguments)
        return None

    def watts(query: Callable[..., Any]) -> float | None:
        milliwatts = ask(query)
        return None if milliwatts is None else float(milliwatts / 1000)

    def errors(kind: int) -> Any:
        return ask(nvml.nvmlDeviceGetTotalEccErrors, kind, nvml.NVML_VOLATILE_ECC)

    def first_answer(*names: str, arguments: tuple[int, ...] = ()) -> Any:
        """Old drivers lack the first of these queries, and CUDA 14 drops the second."""
        answers = (ask(getattr(nvml, name), *arguments) for name in names if hasattr(nvml, name))
        return next((answer for answer in answers if answer is not None), None)

    name = nvml.nvmlDeviceGetName(card)
    pci, ecc = ask(nvml.nvmlDeviceGetPciInfo), ask(nvml.nvmlDeviceGetEccMode)
    capability = ask(nvml.nvmlDeviceGetCudaComputeCapability)
    reasons = first_answer(
        *(f"nvmlDeviceGetCurrentClocks{w}Reasons" for w in ("Event", "Throttle"))
    )
    return Health(
        name=name,
        pci_address=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}" if pci else None,
        temperature_c=first_answer(
            "nvmlDeviceGetTemperatureV",
            "nvmlDeviceGetTemperature",
            arguments=(nvml.NVML_TEMPERATURE_GPU,),
        ),
        clock_mhz=ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM),
        max_clock_mhz=ask(nvml.nvmlDeviceGetMaxClockInfo, nvml.NVML_CLOCK_SM),
        memory_clock_mhz=ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
        power_w=watts(nvml.nvmlDeviceGetPowerUsage),
        power_limit_w=watts(nvml.nvmlDeviceGetEnforcedPowerLimit),
        ecc_enabled=bool(ecc[0]) if ecc else None,
        ecc_corrected=errors(nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
        ecc_uncorrected=errors(nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
        throttling=tuple(why for bit, why in _THROTTLE_REASONS.items() if (reasons or 0) & bit),
        capability=10 * capability[0] + capability[1] if capability else None,
    )


def read_cupy() -> Cupy | None:
    """None for CuPy's ROCm build."""
    from cupy.cuda import nvrtc, runtime

    if runtime.is_hip:
        return None
    versions = runtime.runtimeGetVersion(), runtime.driverGetVersion()
    try:
        major, minor = nvrtc.getVersion()
        return Cupy(*versions, f"{major}.{minor}", None, tuple(nvrtc.getSupportedArchs()))
    except (RuntimeError, OSError) as error:
        return Cupy(*versions, nvrtc_error=str(error).strip().splitlines()[0])
