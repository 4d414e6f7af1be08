import re
import shlex
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, run, run_json

import gputool
from gputool.cli.views.verify import show_verification
from gputool.probes.report import Skip, VerifyResult


def test_the_commands_in_the_readme_work(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    lines = re.findall(r"(?m)(?:^|&& )gputool ([^&#\n]*)", "".join(blocks))
    assert len(lines) >= 6
    # The same commands, on a smaller budget.
    budgets = {"tune": ["--max-trials", 2], "bench": ["--max-time", 0.1, "--baseline", "none"]}
    for line in lines:
        command, _, target = line.partition(">")
        words = shlex.split(command)
        printed = run(*words, *budgets.get(words[0], [])).stdout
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


def test_kernels_lists_the_catalogue():
    listed = {kernel["name"]: kernel for kernel in run_json("kernels")["kernels"]}
    assert len(listed) == 18 and {"naive", "packed"} < set(listed["gemm"]["variants"])


@pytest.mark.parametrize(
    ("line", "code", "complaint"),
    [
        ("tune gemn", 2, "Did you mean 'gemm'"),
        ("tune gemm --size 512", 2, "write it as m=512"),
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
