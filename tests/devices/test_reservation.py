"""Runs that time nothing share a device, and one that times has it alone."""

import logging
import os
import subprocess
import sys
import threading
import time

import pytest

from gputool import DeviceError
from gputool.devices.reservation import exclusive_use, shared_use

SHARER = """
import sys
from gputool.devices.reservation import shared_use
from gputool.fleet.selection import Selector
with shared_use(Selector("opencl:0").choose()[0]):
    print(flush=True)
    sys.stdin.read()
"""


def timing_thread(device):
    """It and two events: that it waits, and that it has had the device."""
    waits, has_timed = threading.Event(), threading.Event()

    def time_something():
        with exclusive_use(device, waits.set):
            has_timed.set()

    (thread := threading.Thread(target=time_something, daemon=True)).start()
    return thread, waits, has_timed


def test_a_timing_waits_for_all_that_share_and_is_not_overtaken(device):
    with shared_use(device), shared_use(device, time.time()):
        thread, waits, has_timed = timing_thread(device)
        assert waits.wait(20) and not has_timed.is_set()
        with pytest.raises(DeviceError, match="ran out"), shared_use(device, time.time()):
            pass
    assert has_timed.wait(20)
    thread.join()


def test_a_run_that_waits_says_for_whom(device):
    with (
        exclusive_use(device),
        pytest.raises(DeviceError, match=f"on opencl:0: process {os.getpid()}, "),
        shared_use(device, time.time()),
    ):
        pass


def test_a_killed_run_leaves_the_device_free(device, caplog):
    caplog.set_level(logging.INFO, "gputool")
    how = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", "-c", SHARER], **how) as sharer:
        sharer.stdout.readline()
        thread, waits, has_timed = timing_thread(device)
        assert waits.wait(20) and f"process {sharer.pid}, " in caplog.text
        sharer.kill()
    assert has_timed.wait(20)
    thread.join()
