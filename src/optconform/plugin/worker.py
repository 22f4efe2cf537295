"""The side of a pytest run that loads the ports and runs their cases."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import json
import os
import shlex
from dataclasses import replace
from typing import Any, Generator, Iterator
from unittest import mock

import pytest

from ..analysis.errors import NotRun, SkipKind, TargetError
from ..analysis.results import CaseResult, LeftOut, Problem
from ..harness.case import Case
from ..harness.declaration import Check, all_checks
from ..harness.expansion import cases_of, require_known_words
from ..harness.judge import judge
from ..ports.library import is_pattern
from ..ports.targets import Selection, load
from ..report.text import indented
from . import options, transport
from .endings import conclude

# Beyond the timeout of a case, for importing a framework.
_SECONDS_TO_IMPORT = 30
_RESULT = pytest.StashKey[CaseResult]()


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self._options = option = config.option
        self._abandoned = getattr(config, "workerinput", {}).get("optconform_abandoned", [])
        self._positions: dict[Case, int] = {}
        self._error = None
        self._no_exit = contextlib.nullcontext if hasattr(config, "workerinput") else _exit_raises
        selection, targets = Selection.of(option), option.impl or ["fused"]
        known = [LeftOut(*fields) for fields in json.loads(option.impl_left_out)]
        self.left_out = None
        # A library takes as long to load as it has classes.
        patience = None if any(map(is_pattern, targets)) else option.impl_timeout
        try:
            with _watchdog(patience and patience + _SECONDS_TO_IMPORT), self._no_exit():
                self._ports, self.left_out = load(targets, selection, known)
            for port in self._ports:
                require_known_words(port)
        except TargetError as error:
            self._ports, self._error = [], indented(str(error))
        checks = all_checks()
        self._all_cases = sum(
            1 for p in self._ports for check in checks for _ in cases_of(check, p)
        )
        # A framework is millions of objects, which every full collection would walk again.
        gc.freeze()
        # Tracing makes so many objects that collecting at the usual pace costs a tenth of a run.
        gc.set_threshold(50_000)

    def parametrize(self, metafunc: pytest.Metafunc, check: Check) -> None:
        cases = [
            case for port in self._ports for case in cases_of(check, port, self._options.impl_seed)
        ]
        self._positions.update({case: position for position, case in enumerate(cases)})
        metafunc.parametrize(
            ["case", *check.extras],
            [pytest.param(case, *case.extras.values(), id=case.id) for case in cases],
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[Any]) -> None:
        # pytest leaves a skipped stand-in for a check that has no case for these ports.
        items[:] = [
            item
            for item in items
            if _case_of(item) or not hasattr(getattr(item, "function", None), "optconform_check")
        ]
        for item in items:
            case = _case_of(item)
            if case:
                item.extra_keyword_matches.update(case.mode.aliases)
        # Plain checks first, so that -x stops at the plainest failure.
        items.sort(key=lambda item: [case.check.order for case in [_case_of(item)] if case])
        if hasattr(config, "workeroutput"):
            config.workeroutput["optconform_left_out"] = transport.packed(self.left_out)
        if self._error and not hasattr(config, "workeroutput"):
            raise pytest.UsageError(self._error)
        if self._error:
            config.workeroutput["optconform_error"] = self._error  # type: ignore[attr-defined]
            items.clear()

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        case = _case_of(pyfuncitem)
        if case is None:
            return None
        result = pyfuncitem.stash[_RESULT] = self._judge(case)
        conclude(result, self._options.impl_strict, f"seed {case.seed}: {self._command(case)}")
        return True

    def _judge(self, case: Case) -> CaseResult:
        if {case.port.name, f"{case.port.name} {case.check.name}"} & set(self._abandoned):
            skip = NotRun(SkipKind.ABANDONED, "the port kept crashing or hanging")
            return case.unfinished().ended(skip)
        with _watchdog(self._options.impl_timeout), self._no_exit():
            result = judge(case, with_script=bool(self._options.impl_script))
        if self._options.impl_require_gpu and result.skip is SkipKind.NO_HARDWARE:
            return result.ended(Problem("a GPU is required", str(result.reason)))
        return result

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        case = _case_of(item)
        # The setup report describes the case, in case its process dies before the next one.
        if case and call.when != "teardown":
            result = item.stash.get(_RESULT, None) or case.unfinished()
            order = (
                self._ports.index(case.port.having(())),
                *case.check.order,
                self._positions[case],
            )
            transport.attach(replace(result, order=order, reproduce=self._command(case)), report)
            report.optconform_all_cases = self._all_cases

    def _command(self, case: Case) -> str:
        names = ("rule", "arg", "variant", "unsupported", "strict", "seed", "require-gpu")
        words = ["optconform", "check", case.port.target, *options.spell(self._options, "", *names)]
        return " ".join(map(shlex.quote, [*words, "-k", f"test_{case.check.name}[{case.id}]"]))


def _case_of(item: Any) -> Case | None:
    case = getattr(getattr(item, "callspec", None), "params", {}).get("case")
    return case if isinstance(case, Case) else None


@contextlib.contextmanager
def _watchdog(seconds: float | None) -> Iterator[None]:
    """End the process after `seconds`. Nothing gentler interrupts a hang in native code."""
    if not seconds:
        yield
        return
    with open(os.devnull, "w") as nowhere:
        faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()


@contextlib.contextmanager
def _exit_raises() -> Iterator[None]:
    """Without workers, a port's `os._exit(0)` would end pytest itself, as a success."""
    own, really_exit = os.getpid(), os._exit

    def exit(code: int) -> None:
        if os.getpid() != own:
            really_exit(code)
        raise SystemExit(f"os._exit({code})")

    with mock.patch.object(os, "_exit", exit):
        yield
