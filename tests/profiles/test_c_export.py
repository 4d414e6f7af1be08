"""`export --format c`, whose choices must be those of `load`."""

import dataclasses
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, N, array, run

from gputool.devices.suitability import default_of, variant_obstacle
from gputool.fleet.selection import Selector
from gputool.kernels import find_kernel, find_kernels
from gputool.messages.errors import UsageError
from gputool.probes.plan.suiting import suited
from gputool.profiles.choice import Chooser
from gputool.profiles.profile import Capacity, DeviceRecord, Profile, location, read_profile
from gputool.spec.planning import make_plan
from gputool.spec.problem import Problem
from gputool.spec.request import every_problem
from gputool.spec.space import Space

TEMPLATE = read_profile(ROOT / "tests/fixtures/format-1/profile.yaml").entries[0]
STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-I."]
PROFILE = Path("p.yaml")
SHOW = r"""
#include "tuned.h"
static void show(int found, const gputool_choice *c)
{
    printf("%s", found ? c->variant : "none");
    for (const gputool_run *r = c->launches; r < c->launches + c->launch_count; ++r) {
        printf("|%s %zu %d %s", r->entry, r->shared_memory, r->cooperative, r->defines);
        for (unsigned i = 0; i < r->dimensions; ++i) printf(" %zux%zu", r->grid[i], r->block[i]);
        for (const gputool_argument *a = r->arguments; a < r->arguments + r->argument_count; ++a)
            printf(a->type[0] == 'u' ? " %s:%zu:%llu" : " %s:%zu:%lld", a->name, a->bytes,
                   a->kind == GPUTOOL_SCALAR ? a->whole : 0);
    }
    printf("\f");
}
int main(void) { static gputool_choice c; CALLS return 0; }
"""


def entry_for(problem, configuration, device):
    own = {
        "kernel": problem.spec.name,
        "path": location(problem.spec, PROFILE),
        "device": DeviceRecord.of(device),
        "capacity": Capacity.of(device),
        "source_hash": problem.spec.variants[configuration.variant].source_hash,
        **{"dtype": problem.dtype, "options": dict(problem.options), "sizes": problem.sizes},
    }
    return TEMPLATE.model_copy(update=own | vars(configuration))


def export(entries, *words):
    PROFILE.write_text(Profile(entries=entries).model_dump_json())
    return run("export", PROFILE, "--format", "c", "-o", "tuned.h", *words).stderr


def by_load(chooser, problem, device, or_default=False):
    try:
        Problem.create(problem.spec, sizes=problem.sizes)
        choice = chooser.choose(problem, device)
    except UsageError:
        return None
    return (choice.entry or or_default) and choice.configuration


def as_shown(problem, chosen, device):
    if not chosen:
        return "none"
    plan, text = make_plan(problem, chosen, device.facts), chosen.variant
    for launch in plan.launches:
        source = problem.spec.variants[chosen.variant].source
        defines = plan.program.builds[launch.build].text.removesuffix(source)
        text += f"|{launch.entry} {launch.shared_memory} {bool(launch.cooperative):d} {defines}"
        text += "".join(f" {g}x{b}" for g, b in zip(launch.grid, launch.block, strict=True))
        nbytes = {one.name: one.nbytes for one in plan.arrays} | dict(launch.local_arrays)
        for name in (plan.aliases.get(name, name) for name in launch.arguments):
            value = np.int32(name) if name.isdigit() else plan.scalars.get(name, np.int8(0))
            whole = value if value.dtype.kind in "iu" else 0
            text += f" {name}:{nbytes.get(name, value.nbytes)}:{whole}"
    return text


def hold_equal(problems, device, compiler=("cc", "-std=c99"), or_default=False):
    """Returns the variants that were chosen, and "none"."""
    calls, choosers = [], {spec: Chooser(spec, PROFILE) for spec in {p.spec for p in problems}}
    for one in problems:
        name, options = f"gputool_{one.spec.name}", one.spec.options
        values = {"dtype": f'"{one.dtype}"', **one.sizes}
        for key, value in one.all_options.items():
            values[key] = f'"{value}"' if any(isinstance(v, str) for v in options[key]) else value
        fields = "".join(
            f"p.{key.replace('operator', 'operator_')} = {v};" for key, v in values.items()
        )
        function = f"{name}_select_or_default" if or_default else f"{name}_select"
        select = f'show({function}(" {device.name} ", &p, &c), &c);'
        calls.append(f"{{ {name}_problem p = {name}_defaults(); {fields} {select} }}")
    Path("show.c").write_text(SHOW.replace("CALLS", "\n".join(calls)))
    subprocess.run([*compiler, *STRICT, "show.c", "-o", "show", "-lm"], check=True)
    shown = subprocess.check_output("./show", text=True).split("\f")[:-1]
    for one, text in zip(problems, shown, strict=True):
        chosen = by_load(choosers[one.spec], one, device, or_default)
        assert text == as_shown(one, chosen, device), one
    return {text.partition("|")[0] for text in shown}


def scattered(problem, rng, most_bits):
    rules = problem.spec.sizes
    bits = {name: 2 if rules[name].verify_up_to else most_bits for name in rules}
    return problem.resized({name: int(2 ** rng.uniform(-0.1, bits[name])) for name in rules})


def entries_for(base, device, rng):
    for variant in base.spec.variants.values():
        if device.runs(variant.language.name):
            problem = suited(base, variant, device.facts)
            if not variant_obstacle(problem, variant, device):
                chosen = default_of(Space(problem, variant, device.facts), problem, device)
                yield entry_for(scattered(problem, rng, 8), chosen, device)


def test_the_example_picks_as_load_does(device):
    rng, base = np.random.default_rng(0), Problem.create(find_kernel("gemm"))
    export(
        [e for e in entries_for(base, device, rng) if "few" in e.variant or "split" in e.variant]
    )
    example = ROOT / "examples/c_host/gemm.c"
    subprocess.run(["cc", "-std=c99", *STRICT, "-DDRY_RUN", example, "-o", "gemm"], check=True)
    chooser, seen = Chooser(base.spec, PROFILE), set()
    for _ in range(300):
        problem = scattered(base, rng, 12).resized({"batch": 1})
        words = ["./gemm", *(str(problem.sizes[name]) for name in "mnk"), device.name]
        first, *rest = subprocess.run(words, capture_output=True, text=True).stdout.splitlines()
        seen.add(chosen := by_load(chooser, problem, device))
        launches = make_plan(problem, chosen, device.facts).launches if chosen else []
        assert first.startswith(str(chosen or "No entry fits"))
        assert rest == [f"{x.entry}: {x.grid[0]} groups of {x.block[0]}" for x in launches]
    assert None in seen and len(seen) > 5


@pytest.mark.slow
def test_every_kernel_of_the_catalogue(device):
    rng, entries, problems = np.random.default_rng(1), [], []
    for spec in find_kernels("all"):
        every = list(every_problem(spec, None, {}))
        for base in dict.fromkeys([every[0], every[-1]]):
            entries += entries_for(base, device, rng)
            problems += [scattered(base, rng, bits) for bits in (5, 7, 9, 9, 14, 33)]
    assert not export(entries)
    assert len(hold_equal(problems, device)) > 9
    untuned = [problem for problem in problems[::6] if "float64" in problem.spec.dtypes]
    untuned = [dataclasses.replace(problem, dtype="float64") for problem in untuned]
    assert len(hold_equal(problems + untuned, device, or_default=True)) > 9


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-x", "c++")], ids=["C", "C++"])
def test_a_users_kernel_with_every_kind_of_expression(kernel, device, compiler):
    folder = kernel(
        sizes={"n": 4096, "w": {"default": 3, "min": 0, "max": 500}},
        options={"mode": ["fast", "exact"]},
        parameters={"BLOCK": [64, 32, 8], "WAY": ["up", "down"]},
        derived={"rest": "(w - n) % 7 + (3 - n) // 5 + n"},
        constraints=["n % BLOCK == 0 or (WAY == 'up' and not 1 < w <= n ** 0.5)", "n / w != 2"],
        defines={"SPAN": "next_pow2(w) ** 2 + min(n, rest, 99)", "T": "'unsigned int'"},
        arguments=[N, array("x", "in"), array("y", "out")],
        launches=[{}, {"when": "w > 5 or mode == 'exact'", "grid": ["n / 2", "100 // (w - 9)"]}],
        shared_memory="4 * w * w * w",
    )
    rng, base = np.random.default_rng(2), Problem.create(find_kernel(folder))
    space = Space(base, base.spec.variants["default"], device.facts)
    points = [(0, 0), (0, 1), (1, 1), (2, 1)]
    entries = [
        entry_for(scattered(base, rng, 9), space.configuration_at(p), device) for p in points
    ]
    export(entries, "--kernel", folder)
    problems = [scattered(base, rng, bits) for bits in (4, 6, 9) * 100]
    problems += [base.resized({"n": n}) for n in (2**27, 2**31 - 64, 2**31, 2**62, -1)]
    problems += [Problem.create(base.spec, options={"mode": "exact"})]
    assert hold_equal(problems, device, compiler) == {"none", "default"}


def test_whole_numbers_keep_every_bit(kernel, device):
    values = {"uint64": [0x9E3779B97F4A7C15, 2**64 - 1], "int64": [-(2**63), 2**53 + 1, "-n"]}
    scalars = [
        {"name": f"{kind}_{i}", "type": kind, "value": value}
        for kind, own in values.items()
        for i, value in enumerate(own)
    ]
    how = {"arguments": [N, *scalars, array("x", "in"), array("y", "out")]}
    base, rng = Problem.create(find_kernel(folder := kernel(**how))), np.random.default_rng(0)
    export(list(entries_for(base, device, rng)), "--kernel", folder)
    assert hold_equal([base], device) == {"default"}
    base = Problem.create(find_kernel(folder := kernel(defines={"REST": f"{2**53 + 1} % n"})))
    export(list(entries_for(base, device, rng)), "--kernel", folder)
    assert "does not fit" in reasons("twice", [""], device)[0]


def test_a_cooperative_launch_is_marked():
    (emulator,) = Selector("emu:0", timed=False).choose()
    base = Problem.create(find_kernel(folder := ROOT / "examples/cuda_centre"))
    export(list(entries_for(base, emulator, np.random.default_rng(0))), "--kernel", folder)
    assert hold_equal([base], emulator) == {"default"}
    assert "run->cooperative = 1" in Path("tuned.h").read_text()


def reasons(name, changes, device):
    calls = "".join(
        f'{{ gputool_{name}_problem p = gputool_{name}_defaults(); const char *d = "{device.name}";'
        f'{change}; gputool_{name}_select(d, &p, &c); puts(c.reason ? c.reason : "fits"); }}'
        for change in changes
    )
    main = f"int main(void) {{ static gputool_choice c; {calls} return 0; }}"
    Path("why.c").write_text(f'#include <errno.h>\n#include "tuned.h"\n{main}\n')
    subprocess.run(["cc", "-std=c99", *STRICT, "why.c", "-o", "why"], check=True)
    return subprocess.check_output("./why", text=True).splitlines()


def test_a_refusal_names_its_cause(kernel, device):
    folder = kernel(options={"errno": [0, 1]}, requires=["n != 4097"])
    base = Problem.create(find_kernel(folder))
    export(list(entries_for(base, device, np.random.default_rng(0))), "--kernel", folder)
    causes = {
        "": "fits",
        'd = "other"': "of this name",
        'p.backend = "hip"': "this backend",
        'p.dtype = "int8"': "has this dtype",
        "p.errno_ = 1": "these options",
        "p.n = 4097": "breaks a constraint",
    }
    for cause, reason in zip(causes.values(), reasons("twice", causes, device), strict=True):
        assert cause in reason


def test_what_is_left_out_is_said(kernel, device):
    folder, rng = kernel(), np.random.default_rng(0)
    (own,) = entries_for(Problem.create(find_kernel(folder)), device, rng)
    gemm = list(entries_for(Problem.create(find_kernel("gemm")), device, rng))
    assert "twice was left out: give its kernel.yaml or its folder with --kernel" in export(
        [own, gemm[0]]
    )
    stale = own.model_copy(update={"source_hash": "other"})
    assert "has changed since it was tuned" in export([stale, gemm[0]], "--kernel", folder)
    released = [one.model_copy(update={"capacity": None}) for one in gemm]
    assert not export(released)
    far = DeviceRecord.of(device).model_copy(update={"name": "elsewhere"})
    assert not export([one.model_copy(update={"device": far}) for one in released])
    PROFILE.write_text(Profile(entries=[own]).model_dump_json())
    assert "--kernel" in run("export", PROFILE, "--format", "c", expect=2).stderr


def test_a_number_among_a_launchs_arguments_is_passed(kernel, device):
    folder = kernel(launches=[{"arguments": [7, "x", "y"]}])
    base = Problem.create(find_kernel(folder))
    export(list(entries_for(base, device, np.random.default_rng(0))), "--kernel", folder)
    assert hold_equal([base], device) == {"default"}


def test_a_users_kernel_is_not_taken_for_the_catalogues_of_that_name(device):
    base = Problem.create(find_kernel("add"))
    entry = next(entries_for(base, device, np.random.default_rng(0)))
    users = entry.model_copy(update={"path": "mine/kernel.yaml"})
    gemm = next(entries_for(Problem.create(find_kernel("gemm")), device, np.random.default_rng(0)))
    assert "add was left out: give its kernel.yaml" in export([users, gemm])
