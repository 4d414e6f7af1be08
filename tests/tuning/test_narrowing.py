"""`--set` with several values, and what a sweep says of its parameters."""

import pytest
from conftest import RIGHT, run

from gputool.arguments import requests
from gputool.messages.errors import UsageError

LISTS = {"BLOCK": [64, 32], "SHAPE": ["int,4", "P<a, b>", "int"]}


@pytest.mark.parametrize(
    ("name", "given", "values"),
    [
        ("BLOCK", 48, (48,)),
        ("BLOCK", "64, 128,64", (64, 128)),
        ("BLOCK", [32, 64], (32, 64)),
        ("SHAPE", "int,4", ("int,4",)),
        ("SHAPE", "int,4,int,P<a, b>", ("int,4", "int", "P<a, b>")),
        ("SHAPE", "P<c,d>", ("P<c,d>",)),
    ],
)
def test_commas_separate_values_unless_a_value_holds_them(kernel, name, given, values):
    (request,) = requests(kernel(parameters=LISTS), parameters={name: given})
    assert request.parameters == {name: values}


def test_a_list_needs_each_value_and_a_command_that_takes_several(kernel):
    with pytest.raises(UsageError, match="empty value"):
        requests(kernel(), parameters={"BLOCK": "64,,32"})
    assert "give BLOCK one value" in run("bench", kernel(), "--set", "BLOCK=64,32", expect=2).stderr


def test_a_narrowed_sweep_names_what_mattered_and_a_winner_at_the_edge(kernel):
    body = f"if (i == 0) for (volatile int lap = 0; lap < 4e6 / LAPS / LAPS; ++lap) {{}}\n{RIGHT}"
    folder = kernel(
        body,
        parameters={"BLOCK": [64], "LAPS": [1, 2, 4, 8, 16]},
        sizes={"n": {"default": 9, "max": 9}},
    )
    shown = " ".join(run("tune", folder, "--set", "LAPS=2,4,8").stdout.split())
    assert "3 trials: the whole space" in shown and "worst value against best: LAPS" in shown
    assert "At the edge of its list: LAPS=8 (largest)" in shown
