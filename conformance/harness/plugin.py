"""The pytest plugin. Every pytest run loads it, so it waits for a check before it does more."""

from __future__ import annotations

from typing import Any

import pytest

from optconform.conformance.harness.options import add_options


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("optconform", "optimizer conformance")
    group.addoption(
        "--impl",
        action="append",
        default=[],
        metavar="TARGET",
        help="a registered name, module:attr or file.py:attr; repeatable (default: fused)",
    )
    add_options(group.addoption, "impl-")


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        from optconform.conformance.harness.controller import Controller

        config.pluginmanager.register(Controller(config), "optconform-controller")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    check = getattr(metafunc.function, "optconform_check", None)
    if check is None:
        return
    plugins: Any = metafunc.config.pluginmanager
    if not plugins.has_plugin("optconform-runner"):
        from optconform.conformance.harness.runner import Runner

        plugins.register(Runner(metafunc.config), "optconform-runner")
    plugins.get_plugin("optconform-runner").parametrize(metafunc, check)
