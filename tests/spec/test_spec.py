import itertools
import re

import numpy as np
import pytest
import yaml
from conftest import ROOT
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gputool
from gputool.devices.runtimes import RUNTIMES
from gputool.kernels import find_kernel
from gputool.messages.errors import UsageError
from gputool.spec.loader import spec_from_mapping
from gputool.spec.problem import Problem
from gputool.spec.space import EmptySpace, Space


def edit(folder, old, new, name="kernel.yaml"):
    text = (folder / name).read_text()
    assert old in text
    (folder / name).write_text(text.replace(old, new))


def only_variant(folder):
    return find_kernel(folder).variants["default"]


def space_of(folder):
    spec = find_kernel(folder)
    return Space(Problem.create(spec), spec.variants["default"], {})


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("parameters:", "paramters:", "unknown key 'paramters'. Did you mean 'parameters'"),
        ("role: in", "rol: in", r"arguments\[1\]: unknown key 'rol'. Did you mean 'role'"),
        ("ceil_div(n, BLOCK)", "ceil_div(n, BLOK)", r"grid\[0\]: unknown name 'BLOK'"),
        ("\n- ceil_div(n, BLOCK)", " [ceil_div(n, BLOCK)]", r"grid\[0\].*Quote the expression"),
        ("kernel.cl", "kernl.cl", "source: unknown file 'kernl.cl'. Did you mean 'kernel.cl'"),
        ("entry: twice", "entry: twise", "entry: unknown entry point 'twise'"),
        ("entry: twice\n", "", "entry: this key is required"),
        ("n: 4096", "n: 0", "sizes.n: 0 is out of range"),
        ("type: int32", "type: int", r"arguments\[0\].type: unknown type 'int'"),
        ("name: twice", "name: twice\nname: again", "line 2.*'name' appears twice"),
        ("  n: 4096", "\tn: 4096", "Indent with spaces"),
        ("name: twice", "name:\xa0twice", "no-break spaces"),
        ("name: twice", "name: " + "[" * 50 + "]" * 50, "nested deeper"),
        ("name: twice", "name: &loop [*loop]", "counting aliases"),
        ("name: twice", "name: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("name: twice", "name: twice\n#" + "x" * 2**20, "larger than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_file_is_refused_with_its_place(kernel, old, new, complaint):
    edit(folder := kernel(sizes={"n": 4096}), old, new)
    with pytest.raises(UsageError, match=f"kernel.yaml: .*{complaint}"):
        find_kernel(folder)


def test_an_alias_bomb_is_refused(kernel):
    levels = [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 12)]
    edit(folder := kernel(), "name: twice", "\n".join(["a0: &a0 [x]", *levels]))
    with pytest.raises(UsageError, match="counting aliases"):
        find_kernel(folder)


def test_files_saved_on_windows_are_the_same_kernel(kernel):
    clean, saved = kernel(), kernel(folder="with spaces é")
    for file in saved.iterdir():
        comment = "# größe\n" * (file.suffix == ".yaml")
        file.write_bytes((comment + file.read_text()).replace("\n", "\r\n").encode("utf-8-sig"))
    assert only_variant(saved).trial_hash == only_variant(clean).trial_hash


def test_scalars_are_read_as_yaml_1_2_reads_them(kernel):
    edit(folder := kernel(), "  - 64", "  - 64\n  EPS: [1e-6, 010, off, '7']")
    assert only_variant(folder).parameters["EPS"] == (1e-6, 10, "off", 7)


def test_hashes_cover_includes_and_the_reference_but_not_parameter_lists(kernel):
    folder = kernel('#include "body.h"')
    (folder / "body.h").write_text("y[0] = 1;")
    first = only_variant(folder)
    edit(folder, "  - 64", "  - 64\n  - 128\nconstraints: [BLOCK > 1]")
    assert only_variant(folder).trial_hash == first.trial_hash
    edit(folder, "2 * x", "x + x", "reference.py")
    assert only_variant(folder).trial_hash != first.trial_hash
    assert only_variant(folder).source_hash == first.source_hash
    edit(folder, "1", "2", "body.h")
    assert only_variant(folder).source_hash != first.source_hash


def test_an_unknown_kernel_gets_the_nearest_name():
    with pytest.raises(UsageError, match="Did you mean 'gemm'"):
        find_kernel("gem")


CONDITIONS = ["A * B <= 12", "A % C == 0", "B != C", "A + B + C > 6", "A < 3 or C > 2"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.lists(st.sampled_from(CONDITIONS), unique=True), st.integers(0, 9))
def test_a_space_holds_exactly_the_valid_points(kernel, conditions, seed):
    values = {"BLOCK": [64], "A": [1, 2, 4, 6], "B": [3, 1, 2], "C": [1, 2, 3]}
    space = space_of(kernel(parameters=values, constraints=conditions))
    every = [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]
    want = [one for one in every if all(eval(text, dict(one)) for text in conditions)]
    points = np.concatenate(list(space.batches(np.random.default_rng(seed))))
    assert sorted(map(str, map(space.values_at, points))) == sorted(map(str, want))


def test_a_rare_point_among_a_billion_is_found(kernel):
    values = {"BLOCK": [64]} | {name: list(range(10)) for name in "ABCDEFGHI"}
    space = space_of(kernel(parameters=values, constraints=["A+B+C+D+E+F+G+H+I >= 73"]))
    assert sum(space.values_at(next(space.outwards_from_default())).values()) - 64 >= 73


def test_an_empty_space_names_the_constraint_that_empties_it(kernel):
    folder = kernel(parameters={"BLOCK": [8, 64]}, constraints=["BLOCK > 8", "BLOCK < 9", "n > 1"])
    with pytest.raises(EmptySpace, match=re.escape("constraints[1]: 'BLOCK < 9'")):
        next(space_of(folder).batches(np.random.default_rng(0)))


def test_a_spec_from_a_mapping_with_callables(kernel):
    folder = kernel()
    keys = yaml.safe_load((folder / "kernel.yaml").read_text())

    def spec(factor):
        functions = {"reference": lambda n, x: factor * x, "inputs": lambda x, **_: {"x": abs(x)}}
        functions["baselines"] = [
            {"name": "Own", "backend": "cpu", "function": lambda x, **_: factor * x}
        ]
        return spec_from_mapping(keys | functions, folder / "unsaved", RUNTIMES)

    right, wrong, how = spec(2), spec(3), {"sizes": {"n": 9}, "device": "opencl:0"}
    assert gputool.verify(right, case="normal", **how).passed
    assert gputool.verify(wrong, case="normal", **how).failures[0].kind == "wrong_value"
    assert right.variants["default"].trial_hash != wrong.variants["default"].trial_hash
    assert gputool.bench(right, max_time=0.01, **how).results[0].baselines[0].name == "Own"


def test_hashes_are_those_that_release_0_1_0_stored():
    """Else every entry and journal of an unchanged kernel would be stale."""
    (variant,) = find_kernel(ROOT / "examples/opencl_row_norm").variants.values()
    assert [variant.source_hash, variant.trial_hash] == [
        "sha256:5b905c7f772a1ea38013fab5a692dd46",
        "sha256:c422a9f53b996318c5cfba6c5e788858",
    ]


def test_an_optional_option_is_left_out_of_a_problem_at_its_first_value():
    """So what was stored before `tf32` existed is still for the same problem."""
    gemm = find_kernel("gemm")
    plain, asked = (Problem.create(gemm, options={"tf32": value}) for value in (0, 1))
    assert plain == Problem.create(gemm) and "tf32" not in str(plain) and not plain.names["tf32"]
    assert asked.options == {"tf32": 1} and "tf32=1" in str(asked)
