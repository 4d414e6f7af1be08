import dataclasses

import numpy as np
import pytest
from conftest import run_json

from gputool.devices.protocol import host_device
from gputool.devices.suitability import default_configuration
from gputool.devices.worker.handle import Worker
from gputool.kernels import find_kernel
from gputool.measuring import memory_check, stress
from gputool.spec.problem import Problem


def test_a_sound_device_passes():
    (device,) = run_json("stress", "--max-time", 0.1)["devices"]
    assert device["mismatches"] == 0 and device["gemms"] > 1 and device["bytes_checked"] > 0
    assert device["samples"][0]["gflops"] > 0


def flip_a_bit(session):
    session.backend.download(session.kept[0], host := np.empty(memory_check.BLOCK_BYTES, np.uint8))
    host[1001] ^= 4
    session.backend.upload(session.kept[0], host)


@pytest.mark.parametrize("is_host", [False, True])
@pytest.mark.slow
def test_one_flipped_bit_in_memory_is_a_mismatch(device, is_host):
    result = stress.DeviceStress(device.id, device.name)
    with Worker(host_device() if is_host else device) as worker:
        test = memory_check.MemoryTest(worker, result.fail, seed=0)
        test.turn(0)
        assert result.mismatches == 0
        worker.call(flip_a_bit)
        test.finish()
    assert result.mismatches == 1 and "block 0, byte 1000" in result.failures[0]


def test_the_device_and_the_host_make_the_same_patterns(device):
    with Worker(device) as worker:
        for pattern in range(len(memory_check.PATTERNS)):
            content = memory_check.Content(pattern, 517, 2**32 - 5)
            worker.call(memory_check._write, content)
            worker.call(memory_check._send, content)
            assert worker.call(memory_check._check, content) is None
            assert worker.call(
                memory_check._check,
                dataclasses.replace(content, pattern=pattern - 1 if pattern else 1),
            )


def test_one_wrong_input_element_shows_in_gemm(device):
    problem = Problem.create(find_kernel("gemm"), sizes=dict.fromkeys("mnk", 40))
    result = stress.DeviceStress(device.id, device.name)
    with Worker(device) as worker:
        test = stress.GemmTest(
            worker, result, problem, default_configuration(problem, device), 0, None
        )
        test._inputs["a"][0, 3, 5] += 2**-10
        test.turn(0)
    assert result.mismatches and result.failures[0].startswith("gemm: c[3, ")
