"""Puts the header together: for each kernel its sources, its entries and its functions."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from gputool.devices.protocol import DeviceInfo
from gputool.kernels import Target, catalogue_names, find_kernel, find_kernels
from gputool.messages.errors import UsageError
from gputool.profiles import lookup
from gputool.profiles.c_select.defaults import defaults_of
from gputool.profiles.c_select.entries import EntryWriter, Where, has_text
from gputool.profiles.c_select.expressions import Unknown
from gputool.profiles.c_text import c_string, field_name
from gputool.profiles.ownership import entries_of
from gputool.profiles.profile import Capacity, Entry, Profile
from gputool.spec.model import KernelSpec, describe_problem
from gputool.spec.problem import Problem
from gputool.spec.spans import TIMES, Ranges

# C99 promises strings of 4,095 bytes, and a character may take four.
PIECE_CHARACTERS = 1000
_TOP = """\
/* Written by gputool export. Valid C99 and C++.

   gputool_NAME_problem problem = gputool_NAME_defaults();
   gputool_choice choice;
   problem.SIZE = ...;
   if (!gputool_NAME_select(device_name, &problem, &choice)) puts(choice.reason);

   gputool_NAME_select_or_default gives the default configuration where no entry fits.
   A choice holds for those sizes alone. Select again for others. */
#ifndef GPUTOOL_SELECT_H
#define GPUTOOL_SELECT_H
"""
_KERNEL = """\
typedef struct {{
    const char *dtype;
{fields}
    /* Where one name is not enough. Each may be left 0. */
    const char *backend, *driver;
    long long compute_units;
}} {name}_problem;

static inline {name}_problem {name}_defaults(void)
{{
    {name}_problem problem = {{{defaults}, NULL, NULL, 0}};
    return problem;
}}

{entries}
/* 1 if an entry fits, and else 0. */
static inline int {name}_select(const char *device, const {name}_problem *problem,
                                gputool_choice *choice)
{{
    static const long long regions[][{width}][3] = {{
{regions}
    }};
    static const gputool_tuned entries[] = {{
{rows}
    }};
    const long long sizes[] = {{{sizes}}};
    gputool_key key = {{device, problem->backend, problem->driver, problem->dtype,
                       problem->compute_units}};
{ranges}
    return gputool_nearest(entries, {count}, key, sizes, {size_count}, problem, choice);
}}

/* 1 if an entry or a default configuration fits, and else 0. */
static inline int {name}_select_or_default(const char *device, const {name}_problem *problem,
                                           gputool_choice *choice)
{{
    static const gputool_tuned defaults[] = {{
{default_rows}
    }};
    const long long sizes[] = {{{sizes}}};
    gputool_key key = {{device, problem->backend, problem->driver, problem->dtype,
                       problem->compute_units}};
    (void)sizes;
{ranges}
    return {name}_select(device, problem, choice)
           || gputool_default(defaults, key, problem, choice);
}}
"""
_ENTRY = """\
static inline int {function}(const void *given, gputool_choice *choice)
{{
    const {name}_problem *problem = (const {name}_problem *)given;
    int bad = 0;
{body}
    choice->source = {source}, choice->source_count = sizeof {source} / sizeof *{source};
    (void)problem;
    return !bad;
}}
"""
Written = list[tuple[Entry, EntryWriter]]


def to_c(profile: Profile, path: Path, kernels: Sequence[Target]) -> tuple[str, list[str]]:
    """The header, and what was left out of it. Only `kernels` and the catalogue are read."""
    specs, notes = find_kernels(kernels), list[str]()
    for spec in specs:
        if not entries_of(spec, profile.entries, path) and "all" not in kernels:
            raise UsageError(f"{path} has no entry for {spec.name}. Tune it into that file first.")
    for name, is_users in dict.fromkeys((e.kernel, e.path is not None) for e in profile.entries):
        if name in (spec.name for spec in specs):
            continue
        if is_users or name not in catalogue_names():
            notes.append(f"{name} was left out: give its kernel.yaml or its folder with `kernel=`.")
        else:
            specs.append(find_kernel(name))
    kernels_by_name: dict[str, tuple[KernelSpec, Written, list[EntryWriter]]] = {}
    for spec in specs:
        if (name := "gputool_" + re.sub(r"[^0-9A-Za-z]", "_", spec.name)) in kernels_by_name:
            raise UsageError(f"Two kernels would both be {name} in C. Rename one.")
        entries = lookup.by_precedence(entries_of(spec, profile.entries, path))
        if written := _written(spec, entries, notes):
            kernels_by_name[name] = spec, written, defaults_of(spec, [e for e, _ in written])
    if not kernels_by_name:
        raise UsageError("\n".join([f"Nothing in {path} can be exported to C.", *notes]))
    writers = [
        writer
        for _, written, defaults in kernels_by_name.values()
        for writer in (*(writer for _, writer in written), *defaults)
    ]
    launches = [writer.variant.launches for writer in writers]
    capacities = {
        "TEXT_BYTES": max(writer.text_bytes for writer in writers),
        "MAX_LAUNCHES": max(map(len, launches)),
        "MAX_ARGUMENTS": max(1, *(len(rule.arguments) for launch in launches for rule in launch)),
    }
    needs_libm = any(re.search(r"\bpow\(", line) for writer in writers for line in writer.lines)
    parts = [
        _TOP + "#include <math.h>\n" * needs_libm,
        "".join(f"#define GPUTOOL_{name} {count}\n" for name, count in capacities.items()),
        Path(__file__).with_name("common.h").read_text("utf-8"),
        *(_kernel(name, *found) for name, found in kernels_by_name.items()),
        "#endif\n",
    ]
    return "\n".join(parts), list(dict.fromkeys(notes))


def _written(spec: KernelSpec, entries: list[Entry], notes: list[str]) -> Written:
    written = []
    for entry in entries:
        try:
            if entry.variant in spec.variants:
                language = spec.variants[entry.variant].language
                if not language.dialect:
                    raise UsageError(f"C cannot launch {language} source")
            if stale := lookup.staleness(entry, spec, {}):
                raise UsageError(f"{stale}. Tune it again")
            problem = Problem.create(spec, entry.dtype, entry.options)
            written.append((entry, EntryWriter(problem, entry.configuration, Where.of(entry))))
            continue
        except Unknown:
            reason = "it does not record its device's capacity. Export it there, or tune it again"
        except UsageError as error:
            reason = str(error).rstrip(".")
        what = describe_problem(entry.kernel, entry.dtype, entry.options, entry.shown_ranges)
        notes.append(f"{what} on {entry.device.name} was left out: {reason}.")
    return written


def with_capacities(profile: Profile, devices: Sequence[DeviceInfo]) -> Profile:
    """Entries from 0.1.0 record none, and get that of their device if it is among these."""

    def filled(entry: Entry) -> Entry:
        entrys_device = next((device for device in devices if lookup.is_for(entry, device)), None)
        return entry.model_copy(
            update={"capacity": entry.capacity or (entrys_device and Capacity.of(entrys_device))}
        )

    return profile.model_copy(update={"entries": list(map(filled, profile.entries))})


def _indented(lines: Sequence[str], depth: int = 1) -> str:
    return textwrap.indent("\n".join(lines), "    " * depth)


def _row(writer: EntryWriter, region: str, function: str) -> str:
    device, backend, dtype = (
        writer.where.device,
        c_string(writer.where.backend),
        c_string(writer.dtype),
    )
    key = f"NULL, {backend}, NULL, {dtype}, 0"
    if device:
        name, driver = c_string(device.name), c_string(device.driver)
        key = f"{name}, {backend}, {driver}, {dtype}, {device.compute_units}"
    return f"{{{{{key}}}, {region}, {function}}},"


def _region(spec: KernelSpec, region: Ranges) -> str:
    product = next((name for name in region if TIMES in name), "")
    rows = [
        (*region.get(size, (rule.default,) * 2), int(size in product.split(TIMES)))
        for size, rule in spec.sizes.items()
    ]
    rows.append((*region.get(product, (1, 1)), 0))
    return f"{{{', '.join(f'{{{low}, {high}, {is_factor}}}' for low, high, is_factor in rows)}}},"


def _kernel(name: str, spec: KernelSpec, written: Written, fallbacks: list[EntryWriter]) -> str:
    sources, functions = dict[str, str](), []
    for i, writer in enumerate([*(writer for _, writer in written), *fallbacks]):
        if (text := writer.variant.source) not in sources:
            sources[text] = f"{name}_source_{len(sources)}"
            cuts = range(0, len(text), PIECE_CHARACTERS)
            pieces = [f"{c_string(text[at : at + PIECE_CHARACTERS])}," for at in cuts]
            functions.append(
                f"static const char *const {sources[text]}[] = {{\n{_indented(pieces)}\n}};\n"
            )
        names = {"function": f"{name}_entry_{i}", "source": sources[text]}
        functions.append(_ENTRY.format(name=name, body=_indented(writer.lines), **names))
    rows, regions = list[str](), list[str]()
    for i, (entry, writer) in enumerate(written):
        for region in entry.regions:
            rows.append(_row(writer, f"regions[{len(regions)}]", f"{name}_entry_{i}"))
            regions.append(_region(spec, region))
    default_rows = [
        _row(writer, "NULL", f"{name}_entry_{i}")
        for i, writer in enumerate(fallbacks, len(written))
    ]
    fields = [f"long long {field_name(size)};" for size in spec.sizes]
    defaults = [c_string(spec.dtypes[0]), *(str(size.default) for size in spec.sizes.values())]
    for option, values in spec.options.items():
        fields.append(
            f"{'const char *' if has_text(values) else 'long long '}{field_name(option)};"
        )
        defaults.append(c_string(values[0]) if has_text(values) else str(values[0]))
    ranges = []
    for i, (size, rule) in enumerate(spec.sizes.items()):
        too_large = "" if rule.max is None else f" || sizes[{i}] > {rule.max}"
        reason = c_string(f"the size {size} must be {rule.range_text}")
        ranges.append(
            f"if (sizes[{i}] < {rule.min}{too_large}) return gputool_refuse(choice, {reason});"
        )
    return _KERNEL.format(
        name=name,
        fields=_indented(fields),
        defaults=", ".join(defaults),
        entries="\n".join(functions),
        width=len(spec.sizes) + 1,
        regions=_indented(regions, 2),
        default_rows=_indented([*default_rows, "{{NULL, NULL, NULL, NULL, 0}, NULL, NULL},"], 2),
        rows=_indented(rows, 2),
        sizes=", ".join([*(f"problem->{field_name(size)}" for size in spec.sizes), "0"]),
        ranges=_indented(ranges),
        count=len(rows),
        size_count=len(spec.sizes),
    )
