"""What is made of users' flags, and of the vendors' logs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputool.devices.compilers import nvidia_flags
from gputool.devices.cuda.sanitizer import check_compute_sanitizer
from gputool.devices.status import KernelFault, Status
from gputool.source.flags import Flag, parse_flags

FLAGS = [Flag("-D", "A=1"), Flag("-I", "a/b"), Flag("-arch", "sm_90"), Flag("-include", "k.h")]
FLAGS += [Flag("-isystem", "/x"), Flag("-Xptxas", "-v"), Flag("-gencode", "arch=compute_80")]


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        (["-O3", "-g", "-lcublas", "-lineinfo"], ["-lineinfo"]),
        (["-gencode", "arch=compute_80,code=sm_80", "-arch sm_70", "-DA=1"], ["-DA=1"]),
        (["-Xcompiler", "-fPIC", "-D", "B", "-I", "/some folder"], ["-DB", "-I/some folder"]),
        (["--expt-relaxed-constexpr", "-Xptxas", "-O2"], ["--ptxas-options=-O2"]),
        (["-MD -MT a.o -MF a.o.d -x cu -c", "-DC"], ["-DC"]),
        (["-maxrregcount 64", "--use_fast_math"], ["-maxrregcount=64", "-use_fast_math"]),
        (["-DA=1 -DB=unsigned int -O3", "--define-macro C"], ["-DA=1", "-DB=unsigned int", "-DC"]),
        (["-isystem/a", "--system-include", "/b", "--include-path=c"], ["-I/a", "-I/b", "-Ic"]),
    ],
)
def test_nvccs_flags_as_nvrtc_takes_them(flags, kept):
    assert nvidia_flags.for_nvrtc(flags) == [*kept, "-std=c++17"]


@given(st.lists(st.sampled_from(FLAGS), max_size=6), st.sampled_from([" ", "=", None]))
def test_a_flag_means_the_same_however_it_is_split(flags, between):
    words = []
    for flag in flags:
        words += [flag.name, flag.value] if between is None else [flag.name + between + flag.value]
    assert parse_flags(words) == parse_flags([" ".join(words)]) == flags
    assert parse_flags([str(flag) for flag in flags]) == flags


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("Internal Sanitizer Error: The Sanitizer failed", Status.MACHINE_FAILED),
        ("Error: Device not supported. Please refer to the manual", Status.MACHINE_FAILED),
        ("Out-of-range shared or local address", Status.BAD_ACCESS),
        ("Stack overflow", Status.BAD_ACCESS),
        ("Invalid __global__ write of size 4 bytes", Status.BAD_ACCESS),
        ("Error: Race reported between Write access at k+0x10 in k.cu:4", Status.RACE),
        ("Potential invalid __shared__ read of size 4 bytes", Status.BAD_ACCESS),
        ("Deadlock detected in k+0x10 in k.cu:4", Status.DEADLOCKED),
        ("Error, possible deadlock detected in k", Status.DEADLOCKED),
        ("Something that a later version says", Status.MACHINE_FAILED),
    ],
)
def test_only_all_clear_is_a_clean_log(line, status):
    start = "========= COMPUTE-SANITIZER\n"
    check_compute_sanitizer(f"{start}========= ERROR SUMMARY: 0 errors\n")
    with pytest.raises(KernelFault) as caught:
        check_compute_sanitizer(f"{start}========= {line}\n=========\n")
    assert caught.value.status is status


def test_compute_sanitizer_logs_are_read():
    invalid = """========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at twice(int, float *, float *)+0x70 in /tmp/kernel.cu:6
=========     by thread (1,0,0) in block (0,0,0)
=========     Address 0x7f0000000004 is out of bounds
=========     Saved host backtrace up to driver entry point at kernel launch time
=========         Host Frame: cuLaunchKernel [0x2e7a] in libcuda.so.1
=========         Host Frame: run in /gputool/devices/cuda.py:184
=========
"""
    race = """========= Error: Race reported between Write access at twice+0x50 in kernel.cu:4
=========     and Read access at twice+0x90 in kernel.cu:5 [256 hazards]
"""
    for log, ending in (
        (invalid, "size 4 bytes at kernel.cu:6"),
        (race, "kernel.cu:4 and kernel.cu:5"),
    ):
        with pytest.raises(KernelFault, match=f"{ending}$"):
            check_compute_sanitizer(log)
    check_compute_sanitizer("========= ERROR SUMMARY: 0 errors\n")
