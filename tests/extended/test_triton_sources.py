"""The Triton code that is checked is the code that the user wrote."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import N, array, run

import gputool
from gputool.kernels import find_kernel

HEAD = "import triton\nimport triton.language as tl\n"
KERNEL = """
@triton.jit
def scale(n, x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, FACTOR * tl.load(x + at, mask=at < n), mask=at < n)
"""
TWICE = KERNEL.replace("FACTOR", "2")
KEYS = {
    "sizes": {"n": 100},
    "parameters": {"BLOCK": [64]},
    "grid": ["ceil_div(n, BLOCK)"],
    "arguments": [N, array("x", "in"), array("y", "out")],
}
ONE_CASE = {"sizes": {"n": 100}, "case": "normal"}
X = np.arange(100, dtype="f")


def folder(text, **keys):
    keys = {"name": "scale", "source": "kernel.py", "language": "triton", "entry": "scale"} | keys
    Path(keys["source"]).write_text(HEAD + text)
    Path("kernel.yaml").write_text(yaml.safe_dump(KEYS | keys | {"reference": "twice.py:twice"}))
    Path("twice.py").write_text("def twice(x):\n    return 2 * x\n")
    return Path.cwd()


def computed(kernel):
    return gputool.load(kernel, device="emu:0")(x=X)


def defined(function):
    return gputool.define(source=function, reference=lambda x: 2 * x, **KEYS)


@pytest.mark.parametrize(
    "text",
    [
        TWICE.replace("@triton.jit\n", "") + "scale = triton.jit(scale)",
        TWICE.replace("@triton.jit\ndef scale", "def plain") + "scale = triton.jit()(plain)",
        KERNEL + "K = {'a': 3}\nK['a'] = 2\nFACTOR = tl.constexpr(K['a'])",
        KERNEL + "FACTOR = 3\ndef setup():\n  global FACTOR\n  FACTOR = tl.constexpr(2)\nsetup()",
        KERNEL + "FACTOR = tl.constexpr(2)\nif __name__ == '__main__':\n  FACTOR = missing",
        KERNEL.replace("FACTOR", "3") + TWICE + "def other():\n  @triton.jit\n  def scale(): pass",
        KERNEL + "K = {'a': 3}\ndef put(f):\n  K['a'] = f()\n@put\ndef two():\n  return 2\n"
        "FACTOR = tl.constexpr(K['a'])",
        KERNEL + "import knobs\nknobs.FACTOR = tl.constexpr(2)\nfrom knobs import FACTOR",
        KERNEL + "import torch\nFACTOR = tl.constexpr(2 if torch.cuda.is_available() else 3)",
    ],
)
def test_a_file_means_what_it_does_to_python(text):
    Path("knobs.py").write_text("FACTOR = 3\n")
    assert (computed(folder(text)) == 2 * X).all()


def test_autotune_by_call_gives_its_configurations_with_all_their_options():
    configs = "[triton.Config({'BLOCK': 32}, maxnreg=64), triton.Config({'BLOCK': 64})]"
    spec = find_kernel(
        folder(f"{TWICE}scale = triton.autotune({configs}, [])(scale)", parameters={})
    )
    parameters = spec.variants["default"].parameters
    assert (parameters["BLOCK"], parameters["maxnreg"]) == ((32, 64), (64, "None"))
    assert "num_ctas" not in parameters and (computed(spec) == 2 * X).all()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TWICE.replace("BLOCK: tl.constexpr", "BLOCK"), "must be of type tl.constexpr"),
        (TWICE.replace("y, BLOCK", "y: tl.const, BLOCK"), "Cannot store to a constant pointer"),
        (
            TWICE.replace("jit", "jit(debug=True)") + "    tl.device_assert(at < 5, 'small')",
            "the assertion at kernel.py:8 fails",
        ),
    ],
)
def test_what_triton_refuses_fails(text, said):
    assert said in gputool.verify(folder(text), **ONE_CASE).failures[0].message


def test_a_parameter_that_is_no_constexpr_is_passed_at_run_time():
    text = KERNEL.replace("BLOCK: tl.constexpr", "FACTOR, BLOCK: tl.constexpr, SHIFT=0.5")
    text = text.replace("FACTOR *", "SHIFT + FACTOR *")
    assert (computed(folder(text, defines={"FACTOR": 3})) == 0.5 + 3 * X).all()


def test_what_is_no_fault_of_the_kernel_is_unchecked():
    Path("needs_a_gpu.py").write_text("raise RuntimeError('Found no NVIDIA driver')")
    words = ("--size", "n=100", "--case", "normal")
    imported = folder("from needs_a_gpu import FACTOR\n" + KERNEL)
    assert "Found no NVIDIA driver" in run("verify", imported, *words, expect=3).stdout
    narrow = folder(
        TWICE.replace("mask=at < n),", "mask=at < n).to(tl.float8e4nv).to(tl.float32),")
    )
    assert "needs a later card than sm_80" in run("verify", narrow, *words, expect=3).stdout


@pytest.mark.parametrize(
    ("source", "helper", "statement"),
    [
        ("kernel.py", "factors.py", "from factors import FACTOR"),
        ("kernel.py", "elsewhere/factors.py", "from factors import FACTOR"),
        ("ops/kernel.py", "ops/factors.py", "from .factors import FACTOR"),
        ("ops/kernel.py", "ops/factors.py", "from ops import factors\nFACTOR = factors.FACTOR"),
    ],
)
def test_an_edited_import_is_read_again(source, helper, statement, monkeypatch):
    for name in ("ops", "elsewhere"):
        Path(name).mkdir()
    Path("ops/__init__.py").touch()
    monkeypatch.syspath_prepend(Path("elsewhere").resolve())
    kernel, hashes = folder(f"{statement}\n{KERNEL}", source=source), set()
    for factor in (3, 2):
        Path(helper).write_text(f"{HEAD}FACTOR = tl.constexpr({factor})")
        assert (computed(kernel) == factor * X).all()
        hashes.add(find_kernel(kernel).variants["default"].source_hash)
    assert gputool.verify(kernel, **ONE_CASE) and len(hashes) == 2
    assert not {"factors", "ops", "ops.factors"} & sys.modules.keys()


def test_the_function_that_is_given_is_the_one_that_is_checked():
    Path("own.py").write_text(HEAD + KERNEL.replace("FACTOR", "3") + "first = scale\n" + TWICE)
    names = runpy.run_path("own.py")
    failure = gputool.verify(defined(names["first"]), **ONE_CASE).failures[0]
    assert failure.kind == "wrong_value" and gputool.verify(defined(names["scale"]), **ONE_CASE)


def test_a_constant_that_is_set_at_run_time_counts(monkeypatch):
    Path("settings.py").write_text(
        f"{HEAD}SIGN = tl.constexpr(1)\n@triton.jit\ndef signed(value):\n    return SIGN * value\n"
    )
    text = KERNEL.replace("FACTOR", "settings.signed(FACTOR)")
    Path("own.py").write_text(f"{HEAD}import settings\nFACTOR = tl.constexpr(2)\n{text}")
    monkeypatch.syspath_prepend(Path.cwd())
    try:
        import own

        before = defined(own.scale)
        assert defined(own.scale).variants["default"].source_hash == (
            before.variants["default"].source_hash
        )
        own.FACTOR, own.settings.SIGN = own.tl.constexpr(5), own.tl.constexpr(-1)
        after = defined(own.scale)
    finally:
        del sys.modules["own"], sys.modules["settings"]
    assert (computed(before) == 2 * X).all() and (computed(after) == -5 * X).all()
    assert before.variants["default"].source_hash != after.variants["default"].source_hash


def test_a_finding_in_a_given_function_has_its_line():
    Path("own.py").write_text(HEAD + TWICE.replace("x + at, mask=at < n", "x + at"))
    result = gputool.verify(defined(runpy.run_path("own.py")["scale"]), **ONE_CASE)
    assert "own.py:7: tl.store(y + at, 2 * tl.load(x + at)" in result.failures[0].message
