"""Each check of the host's part finds its fault, and passes the same program without it."""

from pathlib import Path

import pytest
from running import built, gputool_run, of_severity

# The kind of each scenario's finding, and words that it must have.
FAULTS = {
    "kernel_after_free": (
        "use_after_free",
        "reads byte 0 of x, which was freed",
        "x was freed by cudaFree at",
    ),
    "copy_after_free": ("use_after_free", "cudaMemcpy at", "was freed"),
    "host_after_free": ("use_after_free", "the host reads byte 12 of host", "sink = host[3];"),
    "free_twice": ("use_after_free", "result was freed before"),
    "free_by_another_call": ("bad_free", "is for cudaFreeHost to free"),
    "copy_past_the_end": (
        "out_of_bounds",
        "bytes 4 to 1,025 are not all in result, which has 1,024",
    ),
    "kernel_past_managed": (
        "out_of_bounds",
        "thread 255 of block 0 writes byte 1020 of y",
        "cudaMallocManaged",
    ),
    "host_past_pinned": ("out_of_bounds", "the host has written past the end of host"),
    "host_pointer_in_a_kernel": ("wrong_pointer", "x points to the host's memory"),
    "device_pointer_on_the_host": ("wrong_pointer", "a pointer to result", "sink = y[1];"),
    "copy_in_the_wrong_direction": ("wrong_pointer", "its target is in the host's pageable memory"),
    "read_after_another_streams_write": ("stream_race", "in stream 2. In stream 1, fill writes it"),
    "write_after_two_streams_reads": ("stream_race", "in stream 2. In stream 1, twice reads it"),
    "copy_beside_a_kernel": ("stream_race", "cudaMemcpyAsync reads byte 0", "fill writes it"),
    "memset_before_a_stream_that_does_not_block": (
        "stream_race",
        "In the default stream, cudaMemset writes it",
    ),
    "streams_on_parts_of_an_array": ("stream_race", "writes byte 252"),
    "free_in_another_stream": ("stream_race", "cudaFreeAsync"),
    "graph_without_an_edge": ("stream_race", "of a graph"),
    "managed_result": (
        "early_access",
        "the host reads byte 20 of y",
        "sink = y[5];",
        "fill was launched at",
    ),
    "managed_variable": (
        "early_access",
        "byte 0 of managed_counter",
        "count_up atomically updates it",
    ),
    "source_changed_during_its_copy": ("early_access", "the host writes byte 0", "host[0] = 5;"),
    "halves_of_one_page": ("early_access", "the host reads byte 512", "In stream 2"),
    "file_into_a_buffer_in_use": ("early_access", "the host writes byte 508", "fread("),
    "query_that_is_ignored": ("early_access", "the host reads byte 0"),
    "under_the_programs_own_handler": ("early_access", "the host reads byte 508"),
    "short_upload": (
        "uninitialised",
        "thread 64 of block 0 reads byte 256 of x",
        "twice<<<1, N>>>(x, y);",
        "gives the host",
    ),
    "managed_that_the_host_left_out": (
        "uninitialised",
        "thread 255 of block 0 reads byte 1020 of x",
    ),
    "pinned_that_the_host_left_out": ("uninitialised", "thread 128 of block 0 reads byte 512"),
    "padding_of_a_struct": ("uninitialised", "the local variable count"),
    "bytes_of_one_word": ("race", "of flags"),
    "block_too_large": ("failed_call", "cudaErrorInvalidConfiguration", "never fetches"),
    "shared_memory_without_opting_in": ("failed_call", "65,536 bytes of dynamic shared memory"),
    "result_that_is_dropped": ("failed_call", "cudaSetDevice at", "cudaErrorInvalidDevice"),
    "grid_sync": ("bad_launch", "mirror syncs its grid"),
    "assertion": ("assertion", "assert(holds);"),
    "last_block_of_a_large_launch": ("out_of_bounds", "writes byte 2000004 of y", "y[i] = sum;"),
}


def under_one_run(*arguments):
    """Each scenario in a process of its own, under a name of its own."""
    program = built("host_checks")
    steps = (
        f"cp {program} {name} && {{ ./{name} {name} {' '.join(arguments)}; echo {name} $?; }}"
        for name in FAULTS
    )
    return "sh", "-c", "; ".join(steps)


def test_the_right_programs_have_no_finding():
    result = gputool_run(*under_one_run(), expect=0)
    assert result["stdout"].splitlines() == [f"{name} 0" for name in FAULTS]
    assert [finding["program"] for finding in of_severity(result, "warning")] == ["block_too_large"]


def test_each_fault_is_found_and_nothing_else():
    result = gputool_run(*under_one_run("faulty"), expect=1)
    assert not result["unchecked"]
    for name, (kind, *words) in FAULTS.items():
        faults = [fault for fault in of_severity(result, "fault") if fault["program"] == name]
        assert [fault["kind"] for fault in faults] == [kind], name
        text = "\n".join(
            [
                faults[0]["message"],
                *faults[0]["details"],
                *(line["text"] for line in faults[0]["lines"]),
            ]
        )
        assert all(word in text for word in words), text


def test_a_launch_that_would_change_nothing_is_not_run_again():
    result = gputool_run(built("host_checks"), "timing_loop", expect=0)
    twice = result["programs"][0]["kernels"][0]
    assert (twice["name"], twice["launches"], twice["repeats"]) == ("twice", 51, 48)
    (leak,) = of_severity(result, "note")
    assert leak["message"] == "1 allocation was never freed, with 1,024 bytes"
    assert (
        "from cudaMalloc at host_checks.cu" in leak["details"][0]
        and "called from" in leak["details"][0]
    )


@pytest.mark.parametrize(("flags", "code"), [((), 0), (("--strict",), 1)])
def test_a_sum_into_unwritten_memory_that_is_never_used_is_a_warning(flags, code):
    result = gputool_run(*flags, built("host_checks"), "sum_into_unwritten", expect=code)
    assert [warning["kind"] for warning in of_severity(result, "warning")] == ["uninitialised"]


def test_a_race_that_the_input_hides_is_a_warning_unless_the_value_is_a_constant():
    command = ("--strict", built("host_checks"), "race_that_the_input_hides")
    gputool_run(*command, expect=0)
    (warning,) = of_severity(gputool_run(*command, "faulty", expect=1), "warning")
    assert warning["kind"] == "race" and "leaves the value as it was" in warning["message"]


def test_a_finding_of_the_hosts_can_be_allowed_and_an_idle_entry_is_named():
    Path("allow.yaml").write_text(
        "- {finding: use_after_free, reason: known}\n- {finding: race, line: 1, reason: gone}\n"
    )
    command = (built("host_checks"), "kernel_after_free", "faulty")
    messages = [
        x["message"] for x in gputool_run("--allow", "allow.yaml", *command, expect=0)["findings"]
    ]
    assert messages[0].startswith("allowed (known): use after free")
    assert messages[-1] == "nothing needed the allowance of race (gone)"
