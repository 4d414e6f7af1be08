import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import typer
from conftest import COMMAND, ROOT, run, run_json
from hypothesis import given
from hypothesis import strategies as st

import gputool
from gputool.arguments import requests
from gputool.cli.main import app
from gputool.cli.options import join_pairs
from gputool.cli.sizes import parse_size
from gputool.cli.terminal import with_flags
from gputool.cli.views.verify import show_verification
from gputool.probes.report import Skip, VerifyResult

LIBRARY = "api calling devices diagnostics fleet measuring probes profiles spec tuning"


@pytest.mark.slow
def test_the_commands_in_the_readme_work(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    lines = re.findall(r"(?m)(?:^|&& )gputool ([^&#\n]*)", "".join(blocks))
    assert len(lines) >= 6
    # The same commands, on a smaller budget.
    budgets = {"tune": ["--max-trials", 2], "bench": ["--max-time", 0.1, "--baseline", "none"]}
    budgets["verify"] = ["--case", "normal"]
    # .ci/beside_pytorch runs the one that needs Triton, and other tests those of `run`.
    for line in (line for line in lines if "triton" not in line and not line.startswith("run ")):
        command, _, target = line.partition(">")
        words = shlex.split(command)
        extents = "65x33x17" if "gemm" in words else "99" if "histogram" in command else "9x65"
        size = ["--size", extents] * (words[0] in budgets)
        printed = run(*words, *budgets.get(words[0], []), *size).stdout
        assert printed
        if target:
            (tmp_path / target.strip()).write_text(printed)


def test_help_has_examples_and_imports_nothing_heavy():
    assert "gputool tune gemm -o tuned.yaml" in run("--help").stdout
    assert run("--version").stdout == f"gputool {gputool.__version__}\n"
    script = (
        "import sys, gputool.cli.main; print({'numpy', 'yaml', 'rich.console'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_help_lists_every_command_under_a_job_and_each_has_an_example():
    listed = re.findall(
        r"(?m)^  (\w+)  +[A-Z]", run("--help").stdout.partition("Check kernels:")[2]
    )
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    assert all(f"  gputool {name}" in run(name, "--help").stdout for name in listed)


def test_every_link_in_the_docs_leads_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")):
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert not anchor or anchor in anchors, (page, file, anchor)


def test_kernels_lists_the_catalogue():
    listed = {kernel["name"]: kernel for kernel in run_json("kernels")["kernels"]}
    assert len(listed) == 18 and {"naive", "packed"} < set(listed["gemm"]["variants"])


@pytest.mark.parametrize(
    ("line", "code", "complaint"),
    [
        ("tune gemn", 2, "Did you mean 'gemm'"),
        ("tune gemm --size 512", 2, "write it as m=512"),
        ("tune gemm --size m=1,000", 2, "Leave out the separators"),
        ("tune gemm --size m=1.000", 2, "Leave out the separators"),
        ("tune gemm --size m=4k", 2, "1000s or in 1024s"),
        ("tune gemm --size m=4,M=5", 2, "m is given twice"),
        ("tune gemm --size m=9**9**9", 2, "too large"),
        ("tune gemm --size m=1.5", 2, "whole number"),
        ("tune gemm --size m=0", 2, "size m must be"),
        ("verify gemm --size m=-4", 2, "size m must be"),
        ("tune gemm --size q=4", 2, "unknown size 'q'"),
        ("tune gemm --size m=9999999,n=9999999", 2, "will not fit in memory"),
        ("tune gemm -o nowhere/p.yaml", 2, "there is no folder nowhere"),
        ("tune gemm --max-trials 0", 2, "--max-trials must be above 0"),
        ("tune gemm --dtype float", 2, "unknown dtype"),
        ("verify gemm --device gpu", 2, "unknown device"),
        ("verify gemm --profile missing.yaml", 2, "missing.yaml: cannot be read"),
        ("detect --require memory", 2, "Quote it"),
        ("verify gemm --device cuda:99", 3, "There is no device cuda:99"),
    ],
)
def test_bad_input_gets_its_exit_code_and_the_cause(line, code, complaint):
    done = run(*line.split(), expect=code)
    assert complaint in done.stderr and not done.stdout


def test_a_skip_with_no_reason_is_still_shown(capsys):
    show_verification(VerifyResult(skipped=[Skip("twice", "BLOCK=64", "")]))
    assert "skip twice BLOCK=64" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "words", "sizes"),
    [
        ("add", "--size n=1e6", {"n": 10**6}),
        ("add", "--size 2**20", {"n": 2**20}),
        ("add", "--size N=2.5e3", {"n": 2500}),
        ("transpose", "--size 1024x3", {"rows": 1024, "cols": 3}),
        ("gemm", "--size 4×5X2^3", {"m": 4, "n": 5, "k": 8}),
        ("gemm", "--size M=4 n=5 k=6", {"m": 4, "n": 5, "k": 6}),
        ("gemm", "--size=m=4, n=5 k=6", {"m": 4, "n": 5, "k": 6}),
    ],
)
def test_sizes_as_people_type_them(name, words, sizes):
    text = join_pairs(words.split())[-1].removeprefix("--size=")
    (problem,) = requests(name, [parse_size(text)])[0].problems
    assert problem.shown_sizes == sizes


@given(st.integers(0, 2**62), st.sampled_from(["{}", "{:_}", "{}e0", "{}0e-1", "({}) * 1", " {} "]))
def test_any_extent_is_read_exactly(extent, form):
    assert parse_size(f"n={form.format(extent)}") == {"n": extent}


def test_words_after_a_pair_flag_are_not_kernels_unless_they_are_paths(kernel):
    folder = kernel(folder="n=4", parameters={"BLOCK": [64], "A": [0, 1]})
    words = ["--set", "BLOCK=8", "A=1", "--size", "n=5", folder.name, "--case", "normal"]
    (check,) = run_json("verify", *words)["checks"]
    assert check["parameters"] == {"BLOCK": 8, "A": 1}


@pytest.mark.parametrize("module", ["probes.judge.guards", "devices.worker.session"])
def test_a_fault_of_gputools_own_is_not_a_failed_check(kernel, tmp_path, module):
    """The first is met in the command's process, and the second in a worker."""
    target = {"probes.judge.guards": "stage", "devices.worker.session": "Session.upload"}[module]
    (tmp_path / "sitecustomize.py").write_text(f"import gputool.{module} as m\nm.{target} = None")
    done = subprocess.run(
        [*COMMAND, "verify", kernel()],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 70 and "a fault in gputool" in done.stderr


def test_code_below_the_command_line_spells_out_no_flag():
    commands = typer.main.get_command(app).commands.values()
    flags = {name for one in commands for item in one.params for name in item.opts if "--" in name}
    sources = [path for folder in LIBRARY.split() for path in (ROOT / folder).rglob("*.py")]
    assert "--timeout" in flags and len(sources) > 80
    for path in sources:
        text = path.read_text()
        assert not flags & set(re.findall(r"--[a-z-]+", text)), path
        for keyword in re.findall(r"`(\w+)=[`']", text):
            assert with_flags(f"`{keyword}=`") in flags, (path, keyword)
