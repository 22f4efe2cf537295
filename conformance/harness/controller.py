"""The side of a pytest run that gathers results, survives crashed workers and reports."""

from __future__ import annotations

import collections
import importlib
import os
import time
from typing import Any, Generator

import pytest

from optconform.conformance.harness.outcomes import TargetError
from optconform.conformance.report import files, model

# Each crash costs a new process. Past these counts, more of them would tell nothing new.
_CRASHES_PER_CHECK = 2
_CRASHES_WITHOUT_A_PASS = 3


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self.report: model.Report | None = None
        self._option = option = config.option
        self._records: dict[str, model.Record] = {}
        self._running: dict[str, tuple[model.Record, float]] = {}
        self._crashes: list[model.Record] = []
        self._collected: set[Any] = set()
        self._finished = 0
        self._error: str | None = None
        self._notes: list[str] = []
        try:
            self._refuse_unwritable(option)
        except TargetError as error:
            raise pytest.UsageError(str(error)) from error

    @staticmethod
    def _refuse_unwritable(option: Any) -> None:
        paths = [path for path in (option.impl_json, option.impl_html, option.impl_script) if path]
        if len({os.path.realpath(path) for path in paths}) < len(paths):
            raise TargetError("each report needs a file of its own")
        junit = option.impl and getattr(option, "xmlpath", None)
        if junit:
            # pytest makes the missing folders, so the first of them is what must be writable.
            junit = os.path.abspath(os.path.expanduser(junit))
            while not os.path.exists(os.path.dirname(junit)):
                junit = os.path.dirname(junit)
        for path in filter(None, [*paths, junit]):
            files.require_writable(path, [target.rpartition(":")[0] for target in option.impl])
        if option.impl_html:
            try:
                importlib.import_module("optconform.conformance.report.page")
            except ImportError as error:
                raise TargetError("an HTML report needs: pip install jinja2 matplotlib") from error

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        record = getattr(report, "optconform", None)
        self._finished += report.when not in ("setup", "call")
        if record and report.when == "setup":
            self._running[report.nodeid] = record, time.monotonic()
        elif record and "outcome" in record:
            self._records[report.nodeid] = record
        elif report.failed and report.nodeid in self._running:
            self._record_crash(report)

    def _record_crash(self, report: Any) -> None:
        record, started = self._running[report.nodeid]
        timeout = self._option.impl_timeout
        if timeout and time.monotonic() - started > 0.95 * timeout:
            headline, detail = "the port hung", f"the case was stopped after {timeout:g} s"
        else:
            headline, detail = "the port crashed", "its process died, as on a segfault or an abort"
        record = {**record, "outcome": "failed", "headline": headline, "detail": detail}
        self._records[report.nodeid] = report.optconform = record
        self._crashes.append(record)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Tell a worker that replaces a crashed one what not to try again."""
        checks = collections.Counter(f"{r['port']['name']} {r['check']}" for r in self._crashes)
        ports = collections.Counter(record["port"]["name"] for record in self._crashes)
        working = {r["port"]["name"] for r in self._records.values() if r["outcome"] == "passed"}
        node.workerinput["optconform_abandoned"] = [
            *(check for check, count in checks.items() if count >= _CRASHES_PER_CHECK),
            *(p for p, n in ports.items() if n >= _CRASHES_WITHOUT_A_PASS and p not in working),
        ]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._collected.add(node)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._error = getattr(node, "workeroutput", {}).get("optconform_error", self._error)
        if error and self._option.impl and node not in self._collected:
            raise pytest.UsageError("the port crashed or hung while it was imported or constructed")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, None]:
        outcome = yield
        if self._error:
            outcome.force_exception(pytest.UsageError(self._error))

    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        if report.skipped and getattr(report, "optconform", {}).get("outcome") == "hazard":
            return "hazards", "h", "HAZARD"
        return None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._records:
            return
        complete = self._finished >= session.testscollected
        option = self._option
        self.report = model.build_report(
            self._records.values(), option.impl_seed, option.impl_strict, complete
        )
        if self.report["verdict"] == model.NOT_JUDGED and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
        try:
            self._write_files(self.report)
        except TargetError as error:
            self._notes.append(str(error))
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def _write_files(self, report: model.Report) -> None:
        option = self._option
        if option.impl_json:
            files.write_json(option.impl_json, report)
        if option.impl_html:
            from optconform.conformance.report import page

            files.write_whole(option.impl_html, page.render(report))
        if option.impl_script:
            scripts = [f["script"] for p in report["ports"] for f in p["findings"] if f["script"]]
            if scripts:
                files.write_whole(option.impl_script, scripts[0])
            else:
                self._notes.append("No script was written: no fault here fits in a short one.")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, Any, None]:
        """Findings replace pytest's list of failures, unless --tb asks for that list."""
        failed = terminalreporter.stats.get("failed")
        if failed and self._option.tbstyle == "auto":
            terminalreporter.stats["failed"] = [r for r in failed if not hasattr(r, "optconform")]
        yield
        if failed:
            terminalreporter.stats["failed"] = failed
        if self.report:
            from optconform.conformance.report import terminal

            width = terminalreporter._tw.fullwidth if terminalreporter.isatty else 130
            text = terminal.render(self.report, int(width), terminalreporter.hasmarkup)
            terminalreporter.write_sep("=", "optconform")
            for line in [*text.splitlines(), *self._notes]:
                terminalreporter.write_line(line)
