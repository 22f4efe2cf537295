"""The suite's pytest hooks. No optimizer is loaded until a check is collected."""

from __future__ import annotations

import argparse
import atexit
import os
from typing import Any, Generator

import pytest

from . import add_options


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("optconform", "optimizer conformance")
    group.addoption(
        "--impl",
        action="append",
        default=[],
        metavar="TARGET",
        help="a name, module:attr, file.py:attr or module:*; repeatable (default: fused)",
    )
    add_options(group.addoption, "impl-")
    # How `optconform check` passes on what it has found out about a library's classes, and -v.
    group.addoption("--impl-surveyed", help=argparse.SUPPRESS)
    group.addoption("--impl-in-full", action="store_true", help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        from .controller import Controller

        config.pluginmanager.register(Controller(config), "optconform-controller")


@pytest.hookimpl(hookwrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers() -> Generator[None, Any, None]:
    from ..processes import most_workers

    outcome = yield
    outcome.force_result(min(outcome.get_result(), most_workers()))


def pytest_unconfigure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput") and config.pluginmanager.has_plugin("optconform-worker"):
        atexit.register(_leave)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    check = getattr(metafunc.function, "optconform_check", None)
    if check is None:
        return
    plugins: Any = metafunc.config.pluginmanager
    if not plugins.has_plugin("optconform-worker"):
        from .worker import Worker

        plugins.register(Worker(metafunc.config), "optconform-worker")
    plugins.get_plugin("optconform-worker").parametrize(metafunc, check)


def _leave() -> None:
    """End after the exit handlers. Taking a framework apart, object by object, takes a second."""
    atexit.unregister(_leave)
    atexit._run_exitfuncs()
    os._exit(0)
