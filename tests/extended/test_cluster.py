"""Several devices, and a real Dask scheduler with worker processes, all on loopback."""

import importlib.metadata
import logging
import os
import shutil
import socket
import subprocess
import sys

import pytest
from conftest import RIGHT, SMALL, run
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

import gputool

ON = {"device": "opencl:0"}


@pytest.fixture
def cluster():
    """Returns the scheduler's address, and a function that adds a worker in a folder of its own."""
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    workers = []
    with (
        LocalCluster(n_workers=0, processes=True, scheduler_kwargs=scheduler, **local) as running,
        Client(running, set_as_default=False) as client,
    ):

        def add_worker(**environment):
            command = [
                sys.executable,
                "-m",
                "distributed.cli.dask_worker",
                running.scheduler_address,
            ]
            command += ["--host", "127.0.0.1", "--no-nanny", "--nthreads", "1", "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0"]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            workers.append(subprocess.Popen(command, env=os.environ | environment, **quiet))
            client.wait_for_workers(len(workers), timeout=60)
            return workers[-1]

        yield running.scheduler_address, add_worker
        for worker in workers:
            worker.kill()
            worker.wait()


def test_a_sweep_is_shared_and_outlives_a_crash_and_a_lost_worker(cluster, kernel):
    address, add_worker = cluster
    first, second = add_worker(), add_worker()
    body = f"if (MODE == 1) y[i + (1L << 44)] = 1; {RIGHT}"
    folder, seen = kernel(body, parameters={"BLOCK": [64], "MODE": list(range(14))}, **SMALL), set()

    def interfere(progress):
        # Whatever the workers need has been sent to them.
        shutil.rmtree(folder, ignore_errors=True)
        if progress.latest:
            seen.add(progress.latest.device)
            if len(seen) == 2:
                first.kill()

    (sweep,) = gputool.tune(
        folder, scheduler=address, profile="p.yaml", progress=interfere, **ON
    ).results
    assert {t.parameters["MODE"]: t.status for t in sweep.trials} == dict.fromkeys(
        range(14), "ok"
    ) | {1: "crashed"}
    assert len(seen) == 2 and "was lost" in sweep.notes[0]
    assert sweep.best and second.poll() is None


def test_the_odd_host_and_the_failing_host_are_named(cluster, kernel):
    address, add_worker = cluster
    add_worker()
    add_worker(POCL_EXTRA_BUILD_FLAGS="-DSICK", POCL_DEVICES="basic")
    found = gputool.detect(scheduler=address)
    (sick,) = (name for name, own in found.workers.items() if "basic" in str(own.devices))
    assert any(one.code == "odd-devices" and one.message.startswith(sick) for one in found.findings)
    folder = kernel(f"#ifndef SICK\n{RIGHT}\n#endif", **SMALL)
    result = gputool.verify(folder, scheduler=address, **ON)
    assert len(result.devices) == 2 and [one.device for one in result.failures] == [
        f"{sick}/opencl:0"
    ]
    loaded = gputool.stress(scheduler=address, max_time=0.1, device="cpu")
    assert loaded.passed and len(loaded.devices) == 2


def test_a_worker_lost_in_verify_is_unchecked(cluster, kernel):
    address, add_worker = cluster
    add_worker()
    add_worker(DOOMED="1")
    reference = (
        "(os := __import__('os'), 'DOOMED' in os.environ and os.kill(os.getppid(), 9), 2 * x)[2]"
    )
    result = gputool.verify(kernel(reference=reference, **SMALL), scheduler=address, **ON)
    assert result.cases and not result.failures and not result.passed
    assert len(result.unchecked) == 1


def test_another_version_on_a_worker_is_exit_3(cluster, tmp_path):
    address, add_worker = cluster
    (tmp_path / "old/gputool-0.0.1.dist-info").mkdir(parents=True)
    (tmp_path / "old/gputool-0.0.1.dist-info/METADATA").write_text(
        "Name: gputool\nVersion: 0.0.1\n"
    )
    add_worker(PYTHONPATH=str(tmp_path / "old"))
    message = run("detect", "--scheduler", address, expect=3).stderr
    assert (
        f"has gputool 0.0.1, and this is gputool {importlib.metadata.version('gputool')}" in message
    )


def test_an_unreachable_scheduler_is_exit_3():
    level = logging.getLogger("distributed").level
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot be reached" in run("verify", "gemm", "--scheduler", address, expect=3).stderr
        with pytest.raises(gputool.UsageError):
            gputool.detect(scheduler="nonsense://127.0.0.1:1")
    assert logging.getLogger("distributed").level == level


def test_a_span_is_tuned_on_a_worker(cluster, kernel):
    address, add_worker = cluster
    add_worker()
    folder, sizes = kernel(parameters={"BLOCK": [64, 32]}, **SMALL), {"n": (10, 900)}
    result = gputool.tune(
        folder, sizes=sizes, max_time=2, scheduler=address, profile="p.yaml", **ON
    )
    assert result and result.spans[0].unseen and gputool.verify(folder, profile="p.yaml", **ON)


def test_identical_local_devices_share_one_sweep(kernel, monkeypatch, tmp_path):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.setenv("POCL_DEVICES", "basic basic")
    folder = kernel(parameters={"BLOCK": [1, 2, 4, 8, 16, 32]}, **SMALL)
    (sweep,) = gputool.tune(folder, device="opencl:0,opencl:1", profile="p.yaml").results
    assert len(sweep.trials) == 6 and {trial.device for trial in sweep.trials} == {
        "opencl:0",
        "opencl:1",
    }
    assert len(gputool.verify(folder, profile="p.yaml", device="opencl:0,opencl:1").checks) == 2


def test_every_command_takes_several_devices():
    both, small = "opencl:0,cpu", {"sizes": dict.fromkeys("mnk", 32)}
    stages, threads, environment = set(), threadpool_info(), dict(os.environ)
    tuned = gputool.tune(
        "gemm", max_trials=1, device=both, progress=lambda now: stages.add(now.stage), **small
    )
    assert [sweep.device for sweep in tuned.results] == ["opencl:0", "cpu"]
    assert tuned.passed and "waiting" not in stages
    assert threadpool_info()[: len(threads)] == threads and os.environ == environment
    timed = gputool.bench(["gemm", "syrk"], baselines=[], max_time=0.05, device=both, **small)
    assert [(one.kernel, one.device, one.tuned) for one in timed.results] == [
        ("gemm", "opencl:0", True),
        ("syrk", "opencl:0", False),
        ("gemm", "cpu", True),
    ]
    # Other tests run beside this one.
    warnings = [text for text in timed.warnings if not text.startswith("The machine was busy")]
    assert [text for text in warnings if "not fair" not in text] == [
        "syrk was left out: cpu cannot run it."
    ]
    loaded = gputool.stress(max_time=0.1, device=both)
    assert loaded.passed and [one.device for one in loaded.devices] == ["opencl:0", "cpu"]
