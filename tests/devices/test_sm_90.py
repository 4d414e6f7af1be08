"""`verify` of kernels with tensor maps and clusters, and what a card's driver would be given."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT, run, run_json

from gputool.devices.cuda import tensor_maps
from gputool.spec.plan import Array, TensorMap

EXAMPLE = ROOT / "examples/cuda_tma"
ONE_CASE = ("--size", "rows=20,cols=36", "--set", "ROWS=8", "--case", "normal")


def edited(file, old, new):
    path = Path(shutil.copytree(EXAMPLE, "affine"), file)
    path.write_text(path.read_text().replace(old, new))
    return path.parent


def test_the_kernels_arch_chooses_the_emulators():
    assert "PASSED" in run("verify", EXAMPLE, *ONE_CASE, expect=0).stdout


@pytest.mark.slow
def test_a_failure_says_how_to_see_it_again_on_that_architecture():
    folder = edited("kernel.cu", "full.wait_parity(0);", "")
    (failure,) = run_json("verify", folder, *ONE_CASE, expect=1)["failures"]
    assert "First wait for the phase" in failure["message"] and failure["kind"] == "race"
    assert "--arch sm_90" in failure["reproduce"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("arch: sm_90", "arch: hopper", "Write it as sm_90"),
        ("array: x,", "array: z,", "unknown array 'z'"),
        ("x, box: [ROWS, 32]", "x, box: [32]", "each of the 2 axes"),
    ],
)
def test_a_mistake_in_the_keys_is_named(old, new, words):
    assert words in run("verify", edited("kernel.yaml", old, new), expect=2).stderr


def test_arch_is_refused_for_a_real_device():
    assert "--arch" in run("verify", "add", "--arch", "sm_90", "--device", "cpu", expect=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "dtype"), [("gemm", "bfloat16"), ("dense", "float16")])
def test_the_catalogues_gemm_for_sm_90_is_right(kernel, dtype):
    held = ("BLOCK_M=128", "BLOCK_N=128", "STAGES=3", "CLUSTER=2", "BAND=4")
    words = [word for pair in held for word in ("--set", pair)]
    words += ["--size", "m=300,n=264,k=264", "--case", "normal", "--dtype", dtype]
    result = run_json("verify", kernel, "--variant", "warpgroups", *words, "--strict", expect=0)
    assert result["cases"] and result["emulated"] == ["emu:0"]


def test_the_driver_gets_the_innermost_axis_first(monkeypatch):
    calls = []
    driver = SimpleNamespace(cuTensorMapEncodeTiled=lambda *given: calls.append(given) or 0)
    monkeypatch.setattr(tensor_maps, "_driver", lambda: driver)
    array = Array("x", np.dtype("float16"), (3, 40, 72), "in")
    tensor_maps.encoded(TensorMap("tiles", array, (1, 16, 64), 128), 4096)
    ((where, kind, axes, address, extents, strides, box, steps, _, swizzle, *_),) = calls
    assert (where.value % 64, kind, axes, address.value, swizzle) == (0, 6, 3, 4096, 3)
    assert [extents[:], strides[:2], box[:]] == [[72, 40, 3], [144, 5760], [64, 16, 1]]
    assert steps[:] == [1, 1, 1]
