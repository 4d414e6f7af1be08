"""Damaged caches, runaway builds, closed outputs and bad values end clearly, or not at all."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND, ROOT, TWICE, array, defined, run

import gputool
from gputool.emulator.cache import UNUSED_S, Cache
from gputool.kernels import find_kernel
from gputool.spec.given import read_array
from gputool.tuning.tables import read_table

ONE_CASE = ("--size", "9", "--case", "normal")
HISTOGRAM = ("verify", ROOT / "examples/cuda_histogram", "--set", "BLOCK=64,ITEMS=4", *ONE_CASE)


@pytest.mark.slow
def test_a_damaged_cache_is_rebuilt():
    cached = {"XDG_CACHE_HOME": str(Path("cache").resolve())}
    run(*HISTOGRAM, env=cached)
    for pattern in ("*.pch", "*.so", "*"):
        files = [file for file in Path("cache/gputool").rglob(pattern) if file.is_file()]
        for file in files:
            os.truncate(file, file.stat().st_size // 2)
        assert files and "PASSED" in run(*HISTOGRAM, env=cached).stdout


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["*.so", "program.bc"])
def test_a_damaged_build_in_pocls_cache_is_rebuilt(kernel, pattern):
    cached, folder = {"POCL_CACHE_DIR": str(Path("pocl").resolve())}, kernel()
    run("verify", folder, *ONE_CASE, env=cached)
    files = list(Path("pocl").rglob(pattern))
    for file in files:
        os.truncate(file, file.stat().st_size // 2)
    assert files and "PASSED" in run("verify", folder, *ONE_CASE, env=cached).stdout


def test_only_what_nothing_uses_is_removed_from_the_cache():
    cache, old = Cache(Path("cache")), time.time() - UNUSED_S - 1
    for name in ("engine-old", "engine-used", "building-killed", "building-long-ago"):
        with cache.workshop() as workshop:
            (workshop / "file").write_text(name)
            cache.keep(workshop / "file", f"{name}/file")
        os.utime(cache.folder / name, (old, old) if "killed" not in name else None)
    (cache.folder / "building-killed.lock").touch()
    assert cache.find("engine-used/file").read_text() == "engine-used"
    with cache.workshop() as busy:
        cache.tidy()
        assert {path for path in cache.folder.iterdir() if path.is_dir()} == {
            busy,
            cache.folder / "engine-used",
        }
    (cache.folder / "engine-used/file").write_text("engine-USED")
    assert cache.find("engine-used/file") is None


@pytest.mark.slow
@pytest.mark.parametrize("language", ["opencl", "cuda"])
def test_a_build_that_outgrows_its_memory_is_refused(kernel, language):
    macros = "#define TWO(x) x + x\n#define MANY(x) " + "TWO(" * 30 + "x" + ")" * 30
    source = TWICE.replace("__kernel", "__global__") if language == "cuda" else TWICE
    folder = kernel("y[0] = MANY(1);", source=f"{macros}\n{source}", language=language)
    done = run("verify", folder, *ONE_CASE, env={"GPUTOOL_BUILD_MEMORY_MIB": "400"}, expect=3)
    assert "the build took more than its limit of 400 MiB of memory" in done.stdout


@pytest.mark.parametrize(
    ("redirection", "body", "code", "said"),
    [
        ("| true", "y[i] = 2 * x[i];", 0, ""),
        ("--json 2>&1 | true", "y[i] = 0;", 1, ""),
        (">&- 2>&-", "y[i] = 2 * x[i];", 0, ""),
        (">/dev/full", "y[i] = 2 * x[i];", 2, "Error: the output was not written: No space"),
    ],
)
def test_an_output_that_cannot_be_written(kernel, redirection, body, code, said):
    shell = ["bash", "-o", "pipefail", "-c", f'"$@" {redirection}', "-"]
    words = [*shell, *COMMAND, "verify", kernel(f"if (i < n) {body}"), *ONE_CASE]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == code and done.stderr.startswith(said)
    assert "Traceback" not in done.stderr


def test_the_first_loads_may_come_from_several_threads():
    script = """
import os, threading, gputool
from concurrent.futures import ThreadPoolExecutor
load, start = gputool.load, threading.Barrier(4)
def first(_):
    start.wait()
    return load("add", device="opencl:0")._backend
assert len(set(ThreadPoolExecutor(4).map(first, range(4)))) == 1
assert "PYOPENCL_NO_CACHE" not in os.environ
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


def twice(**keys):
    arrays = keys.pop("arrays", [array("x", "in"), array("y", "out")])
    signature = "__global float *x, __global float *y"
    return defined(signature, "y[i] = 2 * x[i];", arrays, reference=lambda x: 2 * x, **keys)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"sizes": 8}, "sizes: expected names and values"),
        ({"sizes": {f"n{i}": 1 for i in range(25)}}, "sizes: it has 25, past the limit of 24"),
        ({"parameters": {f"P{i}": 1 for i in range(65)}}, "it has 65, past the limit of 64"),
        ({"block": [1, 1, 1, 1]}, "block: it has 4, past the limit of 3"),
        ({"grid": []}, "grid: it needs at least 1"),
        ({"arrays": [array("y", "out", dtype=np.floating)]}, "numpy.floating stands for many"),
        ({"flags": "-O3 'open"}, "no closing quotation"),
    ],
)
def test_a_bad_definition_is_named(keys, complaint):
    with pytest.raises(gputool.UsageError, match=complaint):
        twice(**keys)


def test_text_may_start_with_a_byte_order_mark():
    assert gputool.load(twice(before="\ufeff"))(x=np.ones(2, "f")).tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_bad_inputs_are_named():
    with pytest.raises(gputool.UsageError, match="x cannot be made a NumPy array"):
        gputool.verify(twice(), inputs={"x": [[1.0], [1.0, 2.0]]})
    with pytest.raises(gputool.UsageError, match="takes sizes by name"):
        gputool.verify(twice(), sizes=8)
    np.save("x.npy", np.ones(4, "f"))
    whole = Path("x.npy").read_bytes()
    for at in range(8, 70):
        for byte in b"({'\x00\\":
            Path("x.npy").write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
            try:
                assert read_array(Path("x.npy")).size <= 4
            except gputool.UsageError as error:
                assert "not an .npy file" in str(error)


def test_an_output_whose_elements_share_memory_is_refused():
    add, x = gputool.load("add"), np.ones((3, 4), "f")
    for strides in ((0, 4), (4, 4)):
        shared = np.lib.stride_tricks.as_strided(np.zeros(12, "f"), (3, 4), strides)
        with pytest.raises(gputool.UsageError, match="its elements share memory"):
            add(x=x, y=x, **{find_kernel("add").arrays[-1].name: shared})


def test_a_quoted_cell_may_hold_a_line_break():
    first, second = read_table('A,note,time_ms\n1,"two\r\nlines",1.5\n2,plain,2.5\n')
    assert (first.parameters["note"], first.time_ms) == ("two\nlines", 1.5)
    assert (second.place, second.time_ms) == ("line 4", 2.5)
    with pytest.raises(ValueError, match="line 2: a quote is not closed"):
        list(read_table('time_ms,A\n1,"open\n2,b\n'))
