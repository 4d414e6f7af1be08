"""The code that is built, hashed and imported is the code that the user wrote."""

import importlib
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, TWICE, array, defined, run, run_json

import gputool
from gputool.kernels import find_kernel
from gputool.profiles.journal import Journal, Trial, read_journal
from gputool.spec.problem import Problem

SCALED = "if (i < n) y[i] = FACTOR * x[i];"
FALLBACK = "\n#ifndef FACTOR\n#define FACTOR 7\n#endif\n"
CUDA = """
__global__ void twice(int n, const float *x, float *y)
{
    int i = blockIdx.x * BLOCK + threadIdx.x;
    BODY
}
"""
SOURCES = {"opencl": TWICE, "cuda": CUDA}
DEVICES = {"opencl": "opencl:0", "cuda": "emu:0"}
ONE_CASE = ("--size", "9", "--case", "normal")


def first_result(folder, language="cuda", x=1.0):
    return gputool.load(folder, device=DEVICES[language])(x=np.full(3, x, "f"))[0]


def source_hash(folder):
    return find_kernel(folder).variants["default"].source_hash


@pytest.mark.parametrize("language", SOURCES)
@pytest.mark.parametrize(
    ("text", "header", "keys"),
    [
        ('#if __has_include("k.h")\n#include "k.h"\n#endif', "k.h", {}),
        ("#if __has_include(<k.h>)\n#include <k.h>\n#endif", "inc/k.h", {"include": "inc"}),
        ('#include "k.h"', "inc/k.h", {"flags": ["-Iinc"]}),
        ('#include "k.h"', "inc/k.h", {"flags": "-DA=1 -I inc"}),
        ("#include <k.h>", "inc/k.h", {"flags": ["-isystem", "inc"]}),
        ('#include "k.h"', "../inc/k.h", {"flags": ["-Iinc"]}),
        ("", "inc/k.h", {"flags": ["-include", "inc/k.h"]}),
        ('#define NAME "k.h"\n#include NAME', "k.h", {}),
    ],
)
def test_a_header_is_found_and_hashed(kernel, language, text, header, keys):
    folder = kernel(SCALED, source=text + FALLBACK + SOURCES[language], language=language, **keys)
    (header := folder / header).parent.mkdir(exist_ok=True)
    header.write_text("#define FACTOR 3\n")
    before = source_hash(folder)
    assert first_result(folder, language) == 3
    header.write_text("#define FACTOR 4\n")
    assert source_hash(folder) != before


@pytest.mark.parametrize(
    ("text", "flags", "factor"),
    [
        ("#include <k.h>", ["-Ia"], 3),
        ('#include "k.h"', ["-Ia"], 2),
        ("#include <k.h>", ["-isystem b -Ia"], 3),
        ("#include <next.h>", ["-Ia,b"], 4),
        ("", ["-DA=1,FACTOR=5"], 5),
        ("#define FACTOR MAX", ["-DMAX=max(5,6)"], 6),
        ("", "/usr/bin/nvcc -O3 -DFACTOR=5 -t4 -x cu -c k.cu -o k.o -Ia", 5),
        ("#include <k.h>", ["-Xcompiler", "-fPIC,-Ib"], 4),
        ("#include FILE", ['-DFILE=\\"b/k.h\\"'], 4),
        ("#include <k.h>", ["--options-file", "more.rsp"], 4),
        ("#if defined(__NVCC__) && !defined(__clang__)\n#define FACTOR 5\n#endif", [], 5),
        ("#if __CUDACC_RDC__\n#define FACTOR __cplusplus\n#endif", ["-dc -std=c++14"], 201402),
    ],
)
def test_a_command_means_what_it_does_to_nvcc(kernel, text, flags, factor):
    folder = kernel(SCALED, source=text + FALLBACK + CUDA, language="cuda", flags=flags)
    for value, home in enumerate((folder, folder / "a", folder / "b"), 2):
        home.mkdir(exist_ok=True)
        (home / "k.h").write_text(f"#define FACTOR {value}\n")
    (folder / "a/next.h").write_text("#include_next <k.h>\n")
    (folder / "more.rsp").write_text('-O3\n-I"b"\n')
    assert first_result(folder) == factor


def test_only_the_virtual_architecture_decides_what_is_compiled(kernel):
    source = "#if __CUDA_ARCH__ < 800\n#define FACTOR 3\n#else\n#define FACTOR 2\n#endif" + CUDA
    flags = ["-gencode arch=compute_75,code=[sm_80,sm_86]"]
    folder = kernel(SCALED, source=source, language="cuda", flags=flags)
    shown = run("verify", folder, *ONE_CASE, expect=3).stdout
    assert "sm_75 builds other code" in shown and "UNCHECKED: it did not check everything" in shown


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_callable_sees_its_modules_as_they_are_in_memory(monkeypatch, is_wrapped):
    Path("tuning_knobs.py").write_text("FACTOR = 3\ndef scaled(x):\n    return FACTOR * x\n")
    monkeypatch.syspath_prepend(Path.cwd())
    knobs = importlib.import_module("tuning_knobs")
    del sys.modules["tuning_knobs"]
    monkeypatch.setitem(sys.modules, "tuning_knobs", knobs)
    knobs.FACTOR = 2
    reference = (lambda x: knobs.scaled(x) * knobs.FACTOR / 2) if is_wrapped else knobs.scaled
    arrays = [array("x", "in"), array("y", "out")]
    spec = defined(
        "__global float *x, __global float *y", "y[i] = 2 * x[i];", arrays, reference=reference
    )
    assert gputool.verify(spec, sizes={"n": 9}, case="normal")


def test_a_folder_beside_the_yaml_comes_before_one_in_the_current_folder(kernel):
    folder = kernel(SCALED, source='#include "k.h"' + FALLBACK + TWICE, flags=["-Iinc"])
    for factor, home in ((3, folder), (4, Path())):
        (home / "inc").mkdir()
        (home / "inc/k.h").write_text(f"#define FACTOR {factor}\n")
    assert first_result(folder, "opencl") == 3


def test_a_toolkits_headers_are_kept_from_the_emulator(kernel):
    (toolkit := Path("cuda/include")).mkdir(parents=True)
    for name in ("cuda_runtime.h", "cuda_runtime_api.h"):
        (toolkit / name).write_text("#error the toolkit's\n")
    source = "#include <cuda_runtime.h>\n" + CUDA
    folder = kernel(source=source, language="cuda", flags=[f"-I{toolkit.resolve()}"])
    assert "was not searched" in run("verify", folder, *ONE_CASE).stdout


@pytest.mark.parametrize(
    ("flags", "is_flushed"),
    [([], False), (["-ftz=true"], True), (["--use_fast_math"], True), (["--ftz", "false"], False)],
)
def test_subnormal_numbers_are_flushed_as_the_flags_say(kernel, flags, is_flushed):
    folder = kernel(source=CUDA, language="cuda", flags=flags)
    assert first_result(folder, x=2.0**-140) == (0 if is_flushed else 2.0**-139)


@pytest.mark.parametrize(("flags", "expected"), [([], 2.0**-24), (["-fmad=false"], 0)])
def test_a_product_is_fused_unless_the_flags_forbid_it(kernel, flags, expected):
    body = "if (i < n) y[i] = x[i] * x[i] - (1 + 1.f / 2048);"
    folder = kernel(body, source=CUDA, language="cuda", flags=flags)
    assert first_result(folder, x=1 + 2.0**-12) == expected


LATER = "#if __CUDA_ARCH__ >= 900\nif (i < n) y[i] = 0;\n#else\nif (i < n) y[i] = 2 * x[i];\n#endif"
BOTH = ["-gencode arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"]
LEFT_OUT = "builds other code than sm_80 at kernel.cl:7, and that code was left unchecked"


@pytest.mark.parametrize(
    ("body", "flags", "code", "said"),
    [
        ("if (i < n) y[i] = 2 * x[i];", ["-arch=sm_120"], 0, "sm_80, and its flags name sm_120"),
        (LATER, ["-arch", "sm_120"], 3, f"UNCHECKED emu:0: twice: sm_120 {LEFT_OUT}"),
        (LATER, ["-arch", "sm_90"], 1, "--arch sm_90"),
        (LATER, BOTH, 0, f"note twice: sm_90 {LEFT_OUT}"),
        (LATER, [], 0, f"note twice: sm_90a {LEFT_OUT}"),
        ("#if __CUDA_ARCH__ < 900\n#error old\n#endif", ["-arch=sm_120"], 3, "not have sm_120"),
        ("if (i < n) y[i] = 2 * x[i];", ["-odd-flag"], 0, "does not follow the flag -odd-flag"),
    ],
)
def test_code_for_another_architecture_is_not_passed_in_silence(kernel, body, flags, code, said):
    folder = kernel(body, source=CUDA, language="cuda", flags=flags)
    assert said in run("verify", folder, *ONE_CASE, expect=code).stdout


def test_a_launch_inherits_shared_memory_unless_it_has_its_own(kernel):
    launches = [{"entry": "twice"}, {"shared_memory": 0}, {"cooperative": False}]
    folder = kernel(
        source=CUDA, language="cuda", shared_memory=128, cooperative=True, launches=launches
    )
    rules = find_kernel(folder).variants["default"].launches
    assert [rule.shared_memory.value({}) for rule in rules] == [128, 0, 128]
    assert [rule.cooperative for rule in rules] == [True, True, False]


def test_a_grid_sync_fails_where_the_launch_is_not_cooperative(kernel):
    keys = {"source": "#include <cooperative_groups.h>\n" + CUDA, "language": "cuda"}
    body = "cooperative_groups::this_grid().sync(); if (i < n) y[i] = 2 * x[i];"
    assert first_result(kernel(body, **keys)) == 2
    with pytest.raises(gputool.KernelFault, match="traps unless the launch is cooperative"):
        first_result(kernel(body, cooperative=False, **keys))
    with pytest.raises(gputool.UsageError, match="opencl has no cooperative launch"):
        find_kernel(kernel(cooperative=True))


@pytest.mark.parametrize("qualifiers", ["volatile", "const volatile"])
def test_a_volatile_pointer_is_of_its_own_type(kernel, qualifiers):
    source = CUDA.replace("const float *x", f"{qualifiers} float *x")
    assert first_result(kernel(source=source, language="cuda")) == 2
    with pytest.raises(gputool.KernelFault, match="another type or width"):
        first_result(kernel(source=source.replace("float *x", "double *x"), language="cuda"))


def with_helper(kernel, name, factor):
    folder = kernel()
    (folder / f"{name}.py").write_text(f"FACTOR = {factor}")
    (folder / "reference.py").write_text(
        f"import {name}\ndef reference(x):\n    return getattr({name}, 'FACTOR', 2) * x"
    )
    return folder


def test_the_callers_module_does_not_hide_the_one_beside_the_reference(kernel, monkeypatch):
    Path("utils.py").write_text("FACTOR = 2")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(sys.modules, "utils", callers := types.ModuleType("utils"))
    folder = with_helper(kernel, "utils", 3)
    assert not gputool.verify(folder, sizes={"n": 9}, case="normal")
    assert find_kernel(folder).reference(x=1) == 3 and sys.modules["utils"] is callers
    assert find_kernel(with_helper(kernel, "utils", 4)).reference(x=1) == 4


@pytest.mark.parametrize("name", ["scipy", "colorsys"])
def test_a_file_beside_the_reference_hides_no_library(kernel, name):
    assert find_kernel(with_helper(kernel, name, 3)).reference(x=1) == 2


def test_a_mended_header_is_not_failed_from_the_journal(kernel):
    folder = kernel(SCALED, source='#include "k.h"\n' + TWICE, flags=["-Iinc"], sizes={"n": 9})
    (folder / "inc").mkdir()
    (folder / "inc/k.h").write_text("#define FACTOR 3\n")
    run("tune", folder, expect=1)
    (folder / "inc/k.h").write_text("#define FACTOR 2\n")
    assert run_json("tune", folder)["results"][0]["measured"] == 1


def test_released_trials_count_until_an_import_is_edited(device):
    folder = shutil.copytree(ROOT / "tests/fixtures/second-release/triton", Path("triton"))

    def journal():
        return Journal(Problem.create(find_kernel(folder)), device)

    (variant,) = find_kernel(folder).variants.values()
    right, wrong = (
        Trial("default", {"BLOCK": 64}, "ok", 1),
        Trial("default", {"BLOCK": 32}, "wrong"),
    )
    for trial in (right, wrong):
        journal().append(trial)
    path = journal().path
    path.write_text(path.read_text().replace(variant.trial_hash, variant.released_trial_hash))
    assert journal().trials() == [right] == journal().trials()
    (folder / "factor.py").write_text("edited = True")
    assert journal().trials() == [] and len(read_journal(path)) == 2
