"""What spares PoCL's builds changes no verdict."""

import pytest
from conftest import SMALL

import gputool
from gputool.devices.opencl import pocl_header

PASTE = "#define PASTE(a, b) a ## b\n"


@pytest.fixture
def context(kernel):
    return gputool.load(kernel(), device="opencl:0").to_device([0.0]).context


def test_a_source_builds_with_only_the_functions_that_it_names(context):
    import pyopencl

    body = "x[get_global_id(0)] = PASTE(convert_, float)(PASTE(vload, 2)(0, x).y) + M_PI_F;"
    text = f"{PASTE}kernel void k(global float *x) {{ {body} }}"
    short = pocl_header.with_declarations(context.devices[0], text)
    assert " get_global_id(" in short and " sqrt(" not in short
    assert pyopencl.Program(context, short).build([pocl_header.FLAG], cache_dir=False).k


def test_a_name_that_is_pasted_from_any_pieces_is_found(kernel):
    folder = kernel(f"{PASTE}if (i < n) y[i] = PASTE(lde, xp)(x[i], 1);", **SMALL)
    assert gputool.verify(folder, device="opencl:0", sizes={"n": 100})


@pytest.mark.parametrize("command", [gputool.verify, gputool.tune])
@pytest.mark.slow
def test_a_cpu_that_fails_its_late_canary_is_refused(command, kernel, tmp_path, monkeypatch, home):
    monkeypatch.setenv("PATH", "/nonexistent")
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path / "cache"))
    with pytest.raises(gputool.DeviceError, match=r"(?s)opencl:0 .* is not usable.*binutils"):
        command(kernel(**SMALL), device="opencl:0")
    assert not any(journal.read_bytes() for journal in home.glob("journals/*"))
