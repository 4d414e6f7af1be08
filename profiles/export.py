"""Writes a profile in forms that programs in other languages can use."""

import json
import re
from collections.abc import Callable, Mapping

from gputool.profiles.c_text import c_string
from gputool.profiles.profile import Entry, Profile
from gputool.profiles.triton_export import to_triton
from gputool.spec.plan import Value

_HEADER_TYPES = """\
/* Written by gputool export. Valid C99 and C++.
   Each entry holds only for the sizes that it was tuned at: at others, its parameters and its grid
   may give wrong results. For any size, export the format `c`. */
#ifndef GPUTOOL_PROFILE_H
#define GPUTOOL_PROFILE_H

/* Lists of these end with a null name. `number` is 0 where the value is not a whole number. */
typedef struct { const char *name; const char *text; long long number; } gputool_value;
/* `grid` counts work-groups, for the sizes that were tuned. The list ends with a null entry. */
typedef struct { const char *entry; long long block[3], grid[3], shared_memory; } gputool_launch;
typedef struct {
    const char *kernel, *backend, *device, *driver, *dtype, *variant, *source_hash;
    const gputool_value *options, *sizes, *parameters;
    const gputool_launch *launches;
    double time_ms;
} gputool_entry;
"""


def to_json(profile: Profile) -> str:
    return profile.model_dump_json(indent=2) + "\n"


def to_t4(profile: Profile) -> str:
    """The Open Autotuning Results Schema, version 1.0.0, with one result for each entry."""
    results = [
        {
            "timestamp": entry.tuned,
            "configuration": entry.parameters,
            "objectives": ["time"],
            "times": {"runtimes": [entry.time_ms]},
            "invalidity": "correct",
            "correctness": 1,
            "measurements": [{"name": "time", "value": entry.time_ms, "unit": "ms"}],
            "gputool": entry.model_dump(
                include={
                    "kernel",
                    "device",
                    "dtype",
                    "options",
                    "sizes",
                    "default_sizes",
                    "variant",
                    "launches",
                }
            )
            | ({} if entry.verified.independent_reference else {"independent_reference": False}),
        }
        for entry in profile.entries
    ]
    document = {"schema_version": "1.0.0", "metadata": {"timeunit": "milliseconds"}}
    return json.dumps({**document, "results": results}, indent=2) + "\n"


def _is_whole(value: Value) -> bool:
    return isinstance(value, int) and abs(value) < 2**63


def _values(name: str, values: Mapping[str, Value]) -> str:
    rows = [
        f"{{{c_string(k)}, {c_string(v)}, {v if _is_whole(v) else 0}}}" for k, v in values.items()
    ]
    return f"static const gputool_value {name}[] = {{{', '.join([*rows, '{0, 0, 0}'])}}};"


def _launches(name: str, entry: Entry) -> str:
    def triple(extents: list[int]) -> str:
        return "{" + ", ".join(map(str, [*extents, 1, 1, 1][:3])) + "}"

    rows = [
        f"{{{c_string(run.entry)}, {triple(run.block)}, {triple(run.grid)}, {run.shared_memory}}}"
        for run in entry.launches
    ]
    rows.append("{0, {0, 0, 0}, {0, 0, 0}, 0}")
    return f"static const gputool_launch {name}[] = {{{', '.join(rows)}}};"


def _macro_prefix(entry: Entry, taken: set[str]) -> str:
    words = [entry.kernel, entry.dtype, *map(str, entry.options.values())]
    words += [f"{name}{extent}" for name, extent in entry.sizes.items()]
    stem = "GPUTOOL_" + re.sub(r"[^A-Z0-9]+", "_", "_".join(words).upper())
    prefix = next(
        p for i in range(len(taken) + 1) if (p := f"{stem}_{i + 1}" if i else stem) not in taken
    )
    taken.add(prefix)
    return prefix


def to_header(profile: Profile) -> str:
    lines, rows = [_HEADER_TYPES], []
    taken: set[str] = set()
    for i, entry in enumerate(profile.entries):
        prefix = _macro_prefix(entry, taken)
        for name, value in entry.parameters.items():
            is_number = _is_whole(value) or (isinstance(value, float) and abs(value) < 1e300)
            lines.append(f"#define {prefix}_{name} {value if is_number else c_string(value)}")
        lists = [f"gputool_{part}_{i}" for part in ("options", "sizes", "parameters", "launches")]
        settings: list[Mapping[str, Value]] = [entry.options, entry.sizes, entry.parameters]
        lines += map(_values, lists, settings)
        lines.append(_launches(lists[-1], entry) + "\n")
        device = entry.device
        texts = (entry.kernel, device.backend, device.name, device.driver, entry.dtype)
        strings = map(c_string, (*texts, entry.variant, entry.source_hash))
        rows.append(f"    {{{', '.join(strings)},\n     {', '.join(lists)}, {entry.time_ms}}},")
    lines += [f"#define GPUTOOL_ENTRY_COUNT {len(rows)}"]
    lines += ["static const gputool_entry gputool_entries[] = {", *rows, "};", "", "#endif", ""]
    return "\n".join(lines)


EXPORTERS: dict[str, Callable[[Profile], str]] = {
    "header": to_header,
    "json": to_json,
    "t4": to_t4,
    "triton": to_triton,
}
