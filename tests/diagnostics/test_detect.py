import os
import subprocess
import sys
from pathlib import Path

import pyopencl
import pytest
from conftest import compiled, run, run_json

import gputool
from gputool.devices import machine
from gputool.devices.cpu.blas import Blas
from gputool.devices.opencl import pocl
from gputool.devices.runtimes import missing_package
from gputool.diagnostics import system
from gputool.fleet.selection import Selector


def codes(result):
    return {finding.code: finding for finding in result.findings}


def with_driver(tmp_path, monkeypatch, library):
    (tmp_path / "vendors").mkdir()
    (tmp_path / "vendors/test.icd").write_text(f"{library}\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))


def test_this_machine_has_a_usable_device_and_numpys_blas():
    result = run_json("detect", "--require", "opencl", "--require", "fp64,blas", env={})
    assert {"opencl:0", "cpu"} <= {device["id"] for device in result["devices"] if device["usable"]}
    first = result["blas"][0]
    assert "NumPy" in first["used_by"] and first["works"] and first["threads"] >= 1


def test_an_unmet_need_is_exit_1_and_is_named():
    assert (
        "Not met: memory>=999TiB" in run("detect", "--require", "memory>=999TiB", expect=1).stderr
    )


def test_a_driver_that_does_not_load_is_shown_as_text(tmp_path, monkeypatch):
    with_driver(tmp_path, monkeypatch, "lib[bold]gone\x1b[2J.so")
    shown = run("detect").stdout
    assert "opencl-icd-broken" in shown and "lib[bold]gone" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("action", "code"), [("abort()", "runtime-crashed"), ("pause()", "runtime-hung")]
)
@pytest.mark.slow
def test_a_driver_that_dies_on_loading_is_a_finding_and_the_rest_works(
    tmp_path, monkeypatch, action, code
):
    source = "#include <stdlib.h>\n#include <unistd.h>\n"
    source += f"__attribute__((constructor)) void start() {{ {action}; }}"
    with_driver(tmp_path, monkeypatch, compiled("libbad.so", source))
    result = gputool.detect(timeout=6)
    assert {code, "opencl-icd-broken"} <= set(codes(result))
    assert any(device.backend == "opencl" and device.usable for device in result.devices)


def test_pocl_without_a_linker(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    result = gputool.detect()
    assert "binutils" in codes(result)["pocl-no-linker"].remedy
    assert result.default_device != "opencl:0"


def test_without_opencl_the_cpu_device_is_the_default(tmp_path):
    (tmp_path / "pyopencl.py").write_text("raise ImportError('no pyopencl here')")
    result = run_json("detect", env={"PYTHONPATH": str(tmp_path)})
    assert "opencl-no-driver" in [finding["code"] for finding in result["findings"]]
    assert not result["default_device"].startswith("opencl")


@pytest.mark.slow
def test_a_variable_that_hides_pocls_device_is_named():
    findings = run_json("detect", env={"POCL_DEVICES": "cuda"})["findings"]
    assert "unset POCL_DEVICES" in [finding["remedy"] for finding in findings]


def test_a_forced_core_type_and_a_blas_that_computes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Prescott")
    idle = compiled("libidle.so", "void sgemm_() {} void dgemm_() {}")
    found = codes(gputool.detect(blas=[idle]))
    assert found["openblas-core-type"].remedy == "unset OPENBLAS_CORETYPE"
    assert "came out wrong" in found["blas-broken"].evidence


def test_a_broken_gpu_does_not_pass_on_the_cpu(tmp_path, monkeypatch):
    if any(device.kind == "gpu" for device in Selector("all").choose()):
        pytest.skip("this machine has a working GPU")
    (slot := tmp_path / "0000:17:00.0").mkdir()
    (slot / "vendor").write_text("0x10de\n")
    (slot / "class").write_text("0x030200\n")
    monkeypatch.setattr(system, "PCI_DEVICES", tmp_path)
    with pytest.raises(gputool.DeviceError, match=r"(?s)no compute driver.*device='opencl:0'"):
        gputool.verify("gemm")


def test_a_cgroup_quota_limits_the_cores(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/cpu.max").write_text("50000 100000\n")
    (tmp_path / "job/step/cpu.max").write_text("max 100000\n")
    (tmp_path / "own").write_text("0::/job/step\n")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert (machine.cpu_quota(), machine.allowed_cores()) == (0.5, 1)


@pytest.mark.slow
def test_measured_limits_are_stored():
    measured = gputool.detect(measure=True, device="opencl:0").limits["opencl:0"]
    assert (
        min(
            measured.copy_gbps,
            measured.upload_gbps,
            measured.launch_us,
            *measured.peak_gflops.values(),
        )
        > 0
    )
    assert gputool.detect().limits == {"opencl:0": measured}


@pytest.mark.parametrize(
    ("allowed", "variable", "pinned"),
    [
        (8, None, True),
        (2, None, False),
        (8, "POCL_AFFINITY", False),
        (8, "POCL_MAX_PTHREAD_COUNT", False),
    ],
)
def test_pocl_is_pinned_only_where_every_core_is_its_own(allowed, variable, pinned, monkeypatch):
    monkeypatch.setattr(machine, "allowed_cores", lambda: allowed)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "environ", {variable: "0"} if variable else {})
    assert bool(pocl.pocl_pinning()) == pinned


def test_a_folder_named_like_a_runtime_is_not_that_runtime(tmp_path, monkeypatch):
    (tmp_path / "pretend_runtime").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    assert missing_package("pretend_runtime") and not missing_package("numpy")


def test_a_blas_whose_own_libraries_lie_beside_it(tmp_path):
    compiled("libhelper-1a.so", "int help() { return 0; }", "-Wl,-soname,libhelper-1a.so")
    library = compiled(
        "libneedy.so", "int help(); int sgemm_() { return help(); }", "libhelper-1a.so"
    )
    assert Blas(str(library)).routine("sgemm")() == 0


def test_a_driver_registered_three_times_is_one_device_and_a_finding(tmp_path, monkeypatch):
    with_driver(
        tmp_path, monkeypatch, driver := next(Path(pyopencl.__file__).parent.glob(".libs/libpocl*"))
    )
    (tmp_path / "link").symlink_to(driver.parent)
    (tmp_path / "vendors/again.icd").write_text(f"{driver}\n")
    (tmp_path / "vendors/link.icd").write_text(f"{tmp_path / 'link' / driver.name}\n")
    result = gputool.detect()
    assert [device.id for device in result.devices if device.driver.startswith("PoCL")] == [
        "opencl:0"
    ]
    assert "registered 3 times" in codes(result)["opencl-icd-duplicate"].message


@pytest.mark.skipif(machine.affinity_cores() < 2, reason="one core cannot be narrowed")
@pytest.mark.slow
def test_openmp_that_binds_the_process_to_one_core():
    loaded = {"LD_PRELOAD": "libgomp.so.1"}
    for env, severities in ((loaded, []), (loaded | {"OMP_PROC_BIND": "true"}, ["warning"])):
        found = run_json("detect", env=env)["findings"]
        assert [one["severity"] for one in found if one["code"] == "openmp-binding"] == severities


@pytest.mark.parametrize("variable", ["HOME", "POCL_CACHE_DIR"])
@pytest.mark.slow
def test_a_compiler_cache_that_cannot_be_made_is_moved_and_named(
    kernel, tmp_path, monkeypatch, variable
):
    for name in ("XDG_CACHE_HOME", "POCL_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "file").touch()
    monkeypatch.setenv(variable, str(tmp_path / "file/folder"))
    result = gputool.detect()
    assert result.default_device and "file/folder" in codes(result)["pocl-cache-unwritable"].message
    assert "opencl-no-driver" not in codes(result)
    script = f"import gputool, numpy; print(gputool.load({str(kernel())!r})(x=numpy.ones(2, 'f4')))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[2. 2.]\n"


def test_a_limit_on_virtual_memory_is_a_finding():
    limited = ["sh", "-c", 'ulimit -v 500000 && exec "$@"', "sh"]
    found = run_json("detect", under=limited, env={"OPENBLAS_NUM_THREADS": "2"})["findings"]
    assert "address-space-limit" in [finding["code"] for finding in found]
    limited[2] = limited[2].replace("500000", "120000")
    assert "ulimit -v" in run("detect", under=limited, expect=3).stderr


def test_an_empty_cache_variable_is_no_variable(monkeypatch):
    monkeypatch.setenv("POCL_CACHE_DIR", "")
    assert Selector("opencl:0").choose()[0].usable
