"""The side of a pytest run that gathers results, survives crashed workers and reports."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import signal
import threading
import time
from typing import Any, Generator

import pytest

from ..errors import Failure, TargetError
from ..processes import sharing_environment
from ..report import indented, printable
from ..report.terminal import progress_bar
from ..results import CaseResult, LeftOut, Outcome
from ..spelling import suggestion
from ..verdicts import Extent, Verdicts
from . import OPTIONS, outputs

# Each crash costs a new process. Past these counts, more of them would tell nothing new.
_CRASHES_PER_CHECK = 2
_CRASHES_WITHOUT_A_PASS = 3


class Controller:
    """The pytest plugin that turns the reports of all workers into one verdict."""

    def __init__(self, config: pytest.Config) -> None:
        self.report: Verdicts | None = None
        self.died_while_loading = self._has_other_failures = False
        self._option = option = config.option
        self._results: dict[str, CaseResult] = {}
        self._running: dict[str, tuple[CaseResult, float, float]] = {}
        self._crashes: list[CaseResult] = []
        self._finished = self._all_cases = 0
        self._left_out: list[LeftOut] = []
        self._notes: list[str] = []
        try:
            outputs.prepare(
                option, option.impl, getattr(option, "xmlpath", None) if option.impl else None
            )
            self._baseline = outputs.baseline_in(option, option.impl)
        except TargetError as error:
            raise pytest.UsageError(indented(str(error))) from error

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        result = outputs.unpacked(report.optconform) if hasattr(report, "optconform") else None
        self._finished += report.when not in ("setup", "call")
        if result and report.when == "setup":
            self._all_cases, timeout = report.optconform_limits
            self._running[report.nodeid] = result, time.monotonic(), timeout
        elif result and (result.problem or result.outcome is not Outcome.ERROR):
            self._results[report.nodeid] = result
        elif report.failed and report.nodeid in self._running:
            self._note_crash(report)
        elif report.failed:
            self._has_other_failures = True

    def _note_crash(self, report: Any) -> None:
        result, started, timeout = self._running[report.nodeid]
        has_hung = timeout and time.monotonic() - started > 0.95 * timeout
        detail = (
            f"it was stopped after {timeout:g} s"
            if has_hung
            else "its process died, as on a segfault or an abort"
        )
        crash = Failure(detail).labelled("the port hung" if has_hung else "the port crashed")
        # A worker that has broken its device reports that first.
        result = self._results.setdefault(report.nodeid, result.ended(crash))
        report.optconform = outputs.packed(result)
        self._crashes.append(result)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: Any, specs: list[Any]) -> None:
        for spec in specs:
            spec.env = {**sharing_environment(), **spec.env}
        # An interrupted run stops its workers, and a terminated one would leave the hung ones.
        is_default = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        if is_default and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            config.add_cleanup(functools.partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        # A worker that replaces a crashed one is told what not to try again.
        checks = collections.Counter(f"{r.port.name} {r.check}" for r in self._crashes)
        ports = collections.Counter(result.port.name for result in self._crashes)
        working = {r.port.name for r in self._results.values() if r.outcome is Outcome.PASSED}
        node.workerinput["optconform_abandoned"] = [
            *(check for check, count in checks.items() if count >= _CRASHES_PER_CHECK),
            *(p for p, n in ports.items() if n >= _CRASHES_WITHOUT_A_PASS and p not in working),
        ]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        output = getattr(node, "workeroutput", {})
        if "optconform" in output:
            bad_target, self._left_out = outputs.unpacked(output["optconform"])
            if bad_target:
                raise pytest.UsageError(bad_target)
        if error and self._option.impl and not self._running:
            self.died_while_loading = True
            raise pytest.UsageError("the port crashed or hung before its first case")

    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        result = self._results.get(report.nodeid) if report.skipped else None
        if result and result.outcome is Outcome.HAZARD:
            return "hazards", "h", "HAZARD"
        return None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        worker: Any = session.config.pluginmanager.get_plugin("optconform-worker")
        left_out = worker.left_out if worker else self._left_out
        if not self._results and (not left_out or self._option.collectonly):
            return
        finished = self._finished >= session.testscollected
        option, chosen_by = self._option, self._chosen_by(session.config)
        extent = Extent(self._all_cases, finished, chosen_by, left_out, option.impl_quick)
        self.report = Verdicts.of(
            self._results.values(), option.impl_seed, option.impl_strict, extent
        )
        if self._baseline:
            self.report = self._baseline.applied_to(self.report)
            # The item of a crash fails, even where the baseline has that crash.
            if session.exitstatus == pytest.ExitCode.TESTS_FAILED and not self._has_other_failures:
                session.exitstatus = pytest.ExitCode.OK
        if self.report.exit_code == 2 and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
        # A class that crashed before its first case has no item that could fail.
        is_quiet = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if self.report.exit_code == 1 and is_quiet:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        try:
            self._notes += outputs.write(option, self.report)
        except TargetError as error:
            self._notes.append(str(error))
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def _chosen_by(self, config: pytest.Config) -> list[str]:
        option = self._option
        chosen = [
            f"{flag} {text}"
            for flag, text in [("-k", option.keyword), ("-m", option.markexpr)]
            if text
        ]
        chosen += [f"--deselect {name}" for name in option.deselect or ()]
        return chosen + [
            argument
            for argument in config.args
            if "test_" in os.path.basename(argument.partition("::")[0])
        ]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, Any, None]:
        """Show the findings in place of pytest's list of failures, unless --tb asks for that."""
        failed = terminalreporter.stats.get("failed")
        if failed and self._option.tbstyle == "auto":
            terminalreporter.stats["failed"] = [r for r in failed if not hasattr(r, "optconform")]
        outcome = yield
        if failed:
            terminalreporter.stats["failed"] = failed
        try:
            if self.report:
                outputs.show(terminalreporter, self.report, self._notes)
        except BrokenPipeError as error:
            # Its reader has left, as `head` does. Raised from here, that would draw a warning.
            outcome.force_exception(error)


class Watcher:
    """A plugin that makes a pytest run look like a command: a progress bar, and then the report."""

    def __init__(self) -> None:
        self.controller: Any = None
        self._done: set[str] = set()
        self._shown: set[str] = set()
        self._session: pytest.Session | None = None
        self._is_quiet = False
        self._open = contextlib.ExitStack()
        # pytest is about to capture the descriptor itself.
        stderr = self._open.enter_context(os.fdopen(os.dup(2), "w", errors="backslashreplace"))
        self._show = self._open.enter_context(progress_bar("Checking", stderr))

    @pytest.hookimpl(trylast=True)
    def pytest_load_initial_conftests(self, parser: pytest.Parser, args: list[str]) -> None:
        """Name an option that neither `check` nor pytest has, in place of pytest's usage text."""
        for word in parser.parse_known_and_unknown_args(args)[1]:
            name = word.partition("=")[0]
            if name.startswith("-"):
                hint = suggestion(name, [f"--{x}" for x in OPTIONS]) or "; see --help"
                raise pytest.UsageError(printable(f"there is no option {name}{hint}"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        option = session.config.option
        self._is_quiet = option.verbose < 0 and not option.collectonly
        # A bar would garble the optimizer's own output, or a debugger's.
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
            self._show(len(self._done) / max(self._session.testscollected, 1), self._news(report))

    def _news(self, report: Any) -> str:
        """Return a line for a fault that has not been shown yet."""
        if not (report.failed and hasattr(report, "optconform")):
            return ""
        result = outputs.unpacked(report.optconform)
        line = f"{result.port.name}: {result.problem and result.problem.headline}"
        is_new = result.outcome is Outcome.FAILED and line not in self._shown
        self._shown.add(line)
        return f"FAULT: {line}" if is_new else ""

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
