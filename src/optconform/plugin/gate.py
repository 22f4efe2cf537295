"""The plugin that every pytest run loads. It does nothing unless that run uses the suite."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Generator

import pytest

_FINISHED = pytest.StashKey[bool]()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    named = early_config.known_args_namespace.file_or_dir
    unless_named = [*early_config.getini("testpaths"), "."]
    # An option that pytest does not know yet leaves its value among the paths.
    has_a_path = any(os.path.exists(argument.partition("::")[0]) for argument in named)
    if any(map(_is_the_suite, named if has_a_path else [*named, *unless_named])):
        early_config.pluginmanager.import_plugin(f"{__package__}.hooks")


def _is_the_suite(argument: str) -> bool:
    name = argument.partition("::")[0]
    if name == "optconform" or name.startswith("optconform.conformance"):
        return True
    folders = name, os.path.dirname(name), os.path.join(name, "conformance")
    checks = (Path(folder, "test_dense.py") for folder in folders)
    return any(os.path.isfile(x) and b"optconform.harness" in x.read_bytes() for x in checks)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Generator[None, Any, None]:
    """Carry the result of a case from `optconform.cases`, which knows how to pack it."""
    report = (yield).get_result()
    case = getattr(getattr(item, "callspec", None), "params", {}).get("case")
    if call.when == "call" and type(case).__module__ == "optconform.testing":
        report.optconform_own = case.packed  # type: ignore[union-attr]


def pytest_sessionfinish(session: pytest.Session) -> None:
    session.config.stash[_FINISHED] = not (session.shouldstop or session.shouldfail)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    reports = [report for group in terminalreporter.stats.values() for report in group]
    packed = [text for report in reports for text in getattr(report, "optconform_own", ())]
    if packed:
        from .outputs import summarise

        summarise(terminalreporter, packed, config.stash[_FINISHED])
