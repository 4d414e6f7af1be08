"""`pytest --gputool`. Every pytest loads this, so all else is imported only if it is asked for."""

import os
from typing import Any

import pytest

from gputool.hosting.layout import SETTINGS_VARIABLE


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("gputool", "checking GPU kernels with no GPU").addoption
    add("--gputool", action="store_true", help="Run kernels on gputool's emulator, and check them.")
    add("--gputool-arch", metavar="sm_80", help="The card to emulate.")
    add("--gputool-budget", metavar="N", help="The most warp instructions for each test.")
    add("--gputool-allow", metavar="FILE", help="Findings to accept, each with its reason.")
    add("--gputool-seed", metavar="N", type=int, default=0, help="Another order of warps.")
    add("--gputool-strict", action="store_true", help="Fail on warnings.")
    add("--gputool-all-configs", action="store_true", help="Compare all autotuned configurations.")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    """Before a conftest.py can import PyTorch."""
    options = early_config.known_args_namespace
    if options.gputool or SETTINGS_VARIABLE in os.environ:
        from gputool.hosting.python import pytest_verdicts

        early_config.pluginmanager.register(pytest_verdicts.started(options), "gputool-verdicts")
