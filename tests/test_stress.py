from conftest import run_json

from gputool.devices.suitability import default_configuration
from gputool.devices.worker.handle import Worker
from gputool.kernels import find_kernel
from gputool.measuring import stress
from gputool.spec.problem import Problem


def test_a_sound_device_passes():
    (device,) = run_json("stress", "--max-time", 0.1)["devices"]
    assert device["mismatches"] == 0 and device["gemms"] > 1 and device["bytes_checked"] > 0
    assert device["samples"][0]["gflops"] > 0


def test_one_flipped_bit_in_memory_is_a_mismatch(device):
    result = stress.DeviceStress(device.id, device.name)
    with Worker(device) as worker:
        test = stress.MemoryTest(worker, result, seed=0)
        test.turn(0)
        assert result.mismatches == 0
        worker.arena.memory[1001] ^= 4
        test._move(0, to_device=True)
        test.finish()
    assert result.mismatches == 1 and "block 0, byte 1000" in result.failures[0]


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
