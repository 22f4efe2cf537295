"""Make a pytest run look like a command: a progress bar, and then the report."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Generator

import pytest

from optconform.report.progress import progress_bar


class Watcher:
    """A plugin. It also keeps the controller, which has the verdict."""

    def __init__(self) -> None:
        self.controller: Any = None
        self._done: set[str] = set()
        self._session: pytest.Session | None = None
        self._is_quiet = False
        self._open = contextlib.ExitStack()
        # pytest is about to capture the descriptor itself.
        stderr = self._open.enter_context(os.fdopen(os.dup(2), "w", errors="backslashreplace"))
        self._show = self._open.enter_context(progress_bar("Checking", stderr))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        option = session.config.option
        self._is_quiet = option.verbose < 0 and not option.collectonly
        # A bar would garble the port's own output, or a debugger's.
        if self._is_quiet and option.capture != "no" and not option.usepdb:
            self._session = session
            self._show(0)
        plugins: Any = session.config.pluginmanager
        self.controller = plugins.get_plugin("optconform-controller")
        if self._is_quiet and plugins.has_plugin("terminaldistreporter"):
            # pytest-xdist would tell of each worker that starts.
            plugins.unregister(name="terminaldistreporter")
            plugins.get_plugin("dsession").terminal = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, None]:
        outcome = yield
        category, _, word = outcome.get_result()
        outcome.force_result((category, "", word))

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._done.add(report.nodeid)
        if self._session:
            self._show(len(self._done) / max(self._session.testscollected, 1))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._open.close()

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, config: pytest.Config) -> None:
        # The verdict is the last line, and not pytest's count of cases.
        if self._is_quiet and self.controller and self.controller.report:
            config.option.verbose = -2

    def pytest_unconfigure(self) -> None:
        self._open.close()
