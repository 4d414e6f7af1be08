"""Shows the result of `detect`."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator

from gputool.cli.terminal import count, figure, say, say_command, styled, table
from gputool.devices.capacity import format_bytes
from gputool.devices.cuda.nvidia import Health
from gputool.devices.protocol import DeviceInfo
from gputool.devices.runtimes import RUNTIMES
from gputool.diagnostics.finding import Finding
from gputool.diagnostics.inventory import DetectResult
from gputool.diagnostics.system import Host

_COLOURS = {"error": "bold red", "warning": "bold yellow", "info": "bold"}


def show_inventory(result: DetectResult, verbose: bool, measured: bool) -> None:
    if result.host is None:
        _show_cluster(result)
    else:
        _show_host(result.host, verbose)
        table(
            ["Device", "Name", "Units", "Memory", "Floats", "Driver", "State"], _card_rows(result)
        )
        for card in result.cards:
            if card.health:
                say(f"{(card.devices or [card.name])[0]}: {_health(card.health)}", indent=2)
        say()
        _show_libraries(result, verbose)
    _show_frameworks(result, verbose)
    if verbose:
        _show_details(result)
    if result.limits and (measured or verbose):
        _show_limits(result)
    say()
    for finding in result.findings:
        _show_finding(finding)
    has_gpu = any(device.kind == "gpu" and not device.simulated for device in result.devices)
    has_gpu |= any(card.health for card in result.cards)
    if not has_gpu and not result.findings:
        say("No GPU, and nothing is broken.")
    elif not result.findings:
        say("Nothing is broken.")
    if result.requirements and result.passed:
        needs = dict.fromkeys(requirement.need for requirement in result.requirements)
        say(f"Met: {', '.join(needs)}", "green")


def _show_host(host: Host, verbose: bool) -> None:
    cores = count(host.allowed_cores, "core")
    cores += f" of {host.cores}" if host.allowed_cores < host.cores else ""
    caches = ", ".join(f"{level} {format_bytes(size)}" for level, size in host.cache_bytes.items())
    say(
        ", ".join(filter(None, (host.cpu, cores, host.simd, format_bytes(host.memory_bytes)))),
        "bold",
    )
    say(f"{caches}{caches and '; '}{host.system}, Python {host.python}")
    if verbose:
        say(f"Affinity: {host.affinity_cores}; cgroup quota: {host.quota_cores or 'none'}")
    say()


def _card_rows(result: DetectResult) -> Iterator[list[object]]:
    by_id = {device.id: device for device in result.devices}
    for card in result.cards:
        devices = [by_id[name] for name in card.devices]
        if not devices:
            yield [
                "none",
                card.name,
                "",
                "",
                "",
                result.nvidia_driver,
                styled("no back end", "red"),
            ]
            continue
        first, broken = devices[0], [device.id for device in devices if not device.usable]
        state = styled("default" if result.default_device in card.devices else "usable", "green")
        if first.simulated:
            state = styled("emulated" if RUNTIMES[first.backend].emulates else "simulated")
        if broken:
            state = styled(f"{', '.join(broken)} broken" if len(devices) > 1 else "broken", "red")
        floats = "/".join(itertools.compress(("16", "32", "64"), (first.fp16, True, first.fp64)))
        memory = format_bytes(first.memory_bytes)
        yield [
            ", ".join(card.devices),
            card.name,
            first.compute_units,
            memory,
            floats,
            first.driver,
            state,
        ]


def _health(health: Health) -> str:
    errors = f"{health.ecc_corrected} corrected, {health.ecc_uncorrected} not"
    parts = (
        health.capability and f"sm_{health.capability}",
        health.temperature_c is not None and f"{health.temperature_c} C",
        health.clock_mhz and f"{health.clock_mhz} of {health.max_clock_mhz} MHz",
        health.power_w and f"{health.power_w:.0f} of {health.power_limit_w or 0:.0f} W",
        health.ecc_enabled and f"ECC errors: {errors}",
        health.throttling and f"held back by {', '.join(health.throttling)}",
    )
    return "; ".join(str(part) for part in parts if part)


def _show_libraries(result: DetectResult, verbose: bool) -> None:
    rows = [
        [
            library.name,
            library.version,
            " ".join(str(part) for part in (library.threads, library.threading) if part),
            library.core_type,
            ", ".join(library.used_by),
            styled("right", "green") if library.works else styled("FAILED", "red"),
        ]
        for library in result.blas
    ]
    table(["BLAS", "Version", "Threads", "Core type", "Used by", "GEMM"], rows)
    others = dict.fromkeys(f"{x.name} {x.version or ''}".strip() for x in result.libraries)
    if others:
        say(f"Also installed: {', '.join(others)}", indent=2)
    if verbose:
        for library in (*result.blas, *result.libraries):
            say_command(f"{library.name}: {library.path}")


def _show_frameworks(result: DetectResult, verbose: bool) -> None:
    if not result.frameworks:
        return
    say()
    rows = [[framework.name, framework.version, framework.build] for framework in result.frameworks]
    table(["Framework", "Version", "Build"], rows)
    if verbose:
        for framework in result.frameworks:
            say_command(f"{framework.name}: {framework.path}")


def _show_cluster(result: DetectResult) -> None:
    rows = []
    for name, worker in result.workers.items():
        odd = any(f.message.startswith((f"{name} ", f"{name}/")) for f in result.findings)
        alike = Counter((d.backend, d.name, d.driver, d.usable) for d in worker.devices)
        for (backend, model, driver, usable), number in alike.items():
            state = (
                styled("broken", "red")
                if not usable
                else styled("odd", "yellow")
                if odd
                else "usable"
            )
            rows.append([name, f"{number} {backend}", model, driver, state])
    table(["Host", "Devices", "Name", "Driver", "State"], rows)


def _show_details(result: DetectResult) -> None:
    for device in result.devices:
        say()
        say(device, "bold")
        for field in dataclasses.fields(DeviceInfo):
            value = getattr(device, field.name)
            if field.name not in ("id", "name") and (value or value is False):
                shown = format_bytes(value) if field.name.endswith("_bytes") else value
                shown = ", ".join(value) if isinstance(value, dict) else shown
                say(f"{field.name.removesuffix('_bytes').replace('_', ' ')}: {shown}", indent=2)
    for name, value in result.environment.items():
        say(f"{name}={value}")


def _show_limits(result: DetectResult) -> None:
    say()
    rows = [
        [
            device,
            *map(figure, (limits.copy_gbps, limits.upload_gbps, limits.download_gbps)),
            *(figure(limits.peak_gflops.get(dtype)) for dtype in ("float32", "float64")),
            figure(limits.launch_us),
        ]
        for device, limits in result.limits.items()
    ]
    headings = [
        "Copy\nGB/s",
        "Upload\nGB/s",
        "Download\nGB/s",
        "float32\nGFLOP/s",
        "float64\nGFLOP/s",
    ]
    table(["Limits", *headings, "Launch\nµs"], rows, right=range(1, 7))
    for device, limits in result.limits.items():
        for label, gflops in limits.blas_gflops.items():
            say(f"{device}, {label}: {figure(gflops)} GFLOP/s in float32", indent=2)


def _show_finding(finding: Finding) -> None:
    say(f"{finding.severity.upper()} {finding.code}: {finding.message}", _COLOURS[finding.severity])
    say("Evidence:", "dim", indent=2)
    say(finding.evidence, indent=4)
    say("Remedy:", "dim", indent=2)
    say_command(finding.remedy, indent=4)
