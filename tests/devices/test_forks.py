"""A forked child is in the state in which a new interpreter would have started."""

import json
import os
import signal
from pathlib import Path

import psutil

import gputool
from gputool.devices.worker import forks

TELLING = """
import json, os, pathlib
def reference(x):
    state = {"folder": os.getcwd(), "parent": os.getppid(), **os.environ}
    pathlib.Path("state.json").write_text(json.dumps(state))
    return 2 * x
"""


def state_of_the_reference(kernel):
    (folder := kernel()).joinpath("reference.py").write_text(TELLING)
    assert gputool.verify(folder, device="opencl:0", sizes={"n": 9}, case="normal")
    return json.loads(Path("state.json").read_text())


def test_a_fork_has_the_present_folder_and_environment(kernel, monkeypatch):
    monkeypatch.setenv("SET_LATE", "größe")
    state = state_of_the_reference(kernel)
    assert state["SET_LATE"] == "größe" and Path(state["folder"]) == Path.cwd()
    assert "fork_server" in psutil.Process(state["parent"]).cmdline()[-1]


def test_a_setting_that_is_read_at_the_start_gets_a_new_interpreter(kernel, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    assert state_of_the_reference(kernel)["parent"] == os.getpid()


def test_children_still_start_once_the_server_is_killed(kernel, monkeypatch):
    monkeypatch.setattr(forks, "_users", 0)
    monkeypatch.setattr(forks, "_server", None)
    with forks.forking():
        os.kill(state_of_the_reference(kernel)["parent"], signal.SIGKILL)
        assert state_of_the_reference(kernel)["parent"] == os.getpid()
