"""The side of a pytest run that loads the optimizers and runs their cases."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import math
import os
import shlex
import sys
import threading
import time
from typing import Any, Generator, Iterator
from unittest import mock

import pytest

from ..adapters.calls import DEVICE_ERRORS, OBSERVERS
from ..errors import ABANDONED, Inconclusive, TargetError
from ..port.loading import load
from ..port.registry import is_pattern
from ..port.selection import Selection
from ..processes import SECONDS_TO_IMPORT, collect_less_often, spare_the_gpu
from ..report import indented
from ..results import CaseResult, LeftOut
from ..runner.declaration import Check
from ..runner.plan import Plan
from ..suite import Run
from . import OPTIONS, outputs, spell

_SLACK = 0.02
_NOT_REPEATED = ("baseline", "quick", "timeout", "json", "html", "script")
# Of a case's output, in bytes.
_MOST_OUTPUT = 1 << 20
_RESULT = pytest.StashKey[CaseResult]()


class Worker:
    """The pytest plugin that makes a test of each planned case, and runs it."""

    def __init__(self, config: pytest.Config) -> None:
        self._options = option = config.option
        told = getattr(config, "workerinput", {})
        self._abandoned = told.get("optconform_abandoned", [])
        self._error, self._is_replaceable = None, bool(told)
        collect_less_often()
        spare_the_gpu()
        if option.capture != "no":
            threading.Thread(target=_keep_output_short, daemon=True).start()
        if told:
            # Nobody reads it here, and pytest would look through all cases for each that failed.
            option.no_summary = True
        self._no_exit = contextlib.nullcontext if told else _exit_raises
        targets = option.impl or ["fused"]
        known, recognised = outputs.unpacked(option.impl_surveyed or outputs.packed(([], {})))
        self.left_out: list[LeftOut] = []
        # A library takes as long to load as it has classes.
        patience = None if any(map(is_pattern, targets)) else option.impl_timeout
        try:
            with _watchdog(patience and patience + SECONDS_TO_IMPORT), self._no_exit():
                ports, self.left_out = load(targets, Selection.of(option, recognised), known)
            more = option.impl_seed, option.impl_require_gpu, bool(option.impl_script)
            # A terminal lists the lines of several optimizers only under -v.
            is_listed = len(ports) == 1 or option.verbose > 0 or option.impl_in_full
            with_lines = (
                bool(is_listed or option.impl_json or option.impl_html) and not option.keyword
            )
            self._run = Run(
                ports,
                self._command,
                *more,
                option.impl_quick,
                with_lines,
                outputs.baseline_in(option, targets),
            )
            self.left_out += self._run.rows
        except TargetError as error:
            self._run, self._error = Run([], self._command), indented(str(error))
        self.pytest_runtest_teardown()

    def pytest_runtest_teardown(self) -> None:
        """End a worker whose device is unusable, once it has reported. pytest-xdist replaces it."""
        if DEVICE_ERRORS and self._is_replaceable:
            os._exit(1)

    def parametrize(self, metafunc: pytest.Metafunc, check: Check) -> None:
        metafunc.parametrize(
            ["case", *check.extras],
            [
                pytest.param(plan, *plan.extras.values(), id=plan.id)
                for plan in self._run.plans_of(check)
            ],
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[Any]) -> None:
        # pytest leaves a skipped stand-in for a check that has no case for these optimizers.
        items[:] = [
            item
            for item in items
            if _plan_of(item) or not hasattr(getattr(item, "function", None), "optconform_check")
        ]
        for item in items:
            plan = _plan_of(item)
            if plan:
                item.extra_keyword_matches.update(
                    [*plan.mode.aliases, *(f"test_{x}" for x in plan.aliases)]
                )
        # The likeliest failures first, and the plainest of those, where -x then stops.
        items.sort(
            key=lambda item: [(not x.is_quick, x.check.order) for x in [_plan_of(item)] if x]
        )
        # A framework is millions of objects, which every full collection would walk again.
        gc.freeze()
        if hasattr(config, "workeroutput"):
            config.workeroutput["optconform"] = outputs.packed((self._error, self.left_out))
        elif self._error:
            raise pytest.UsageError(self._error)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        plan = _plan_of(pyfuncitem)
        if plan is None:
            return None
        result = pyfuncitem.stash[_RESULT] = self._judge(plan)
        how_to_repeat = f"seed {plan.seed}: {result.reproduce}"
        outputs.conclude(result, self._options.impl_strict, how_to_repeat, outputs.in_pytest())
        return True

    def _judge(self, plan: Plan) -> CaseResult:
        if {plan.subject.name, f"{plan.subject.name} {plan.check.name}"} & set(self._abandoned):
            return self._run.unfinished(plan).ended(
                Inconclusive("the port kept crashing or hanging", ABANDONED)
            )
        # Half of a library's cases never reach their optimizer, and a watchdog takes a thread.
        with _watchdog(None if plan.obstacle else self._timeout(plan)), self._no_exit():
            result = self._run.judge(plan)
        # A case's arrays hang in a few cycles, too few to start a collection by themselves.
        gc.collect(1)
        _drop_long_output()
        return result

    def _timeout(self, plan: Plan) -> float:
        return float(self._options.impl_timeout or 0) * plan.check.patience

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        plan = _plan_of(item)
        # The setup report describes the case, in case its process dies before the next one.
        if plan and call.when != "teardown":
            report.optconform = outputs.packed(
                item.stash.get(_RESULT, None) or self._run.unfinished(plan)
            )
            report.optconform_limits = len(self._run.plans), self._timeout(plan)

    def _command(self, plan: Plan) -> str:
        names = [x for x in OPTIONS if x not in _NOT_REPEATED]
        # Optimizers of one name are told apart by their modules, but only in a run that has both.
        short = {x.target: x.name.rpartition(".")[2] for x in self._run.rows}
        target, name = plan.port.target, plan.subject.name.rpartition(".")[2]
        targets = dict.fromkeys([target, *(x for x in short if short[x] == name)])
        words = ["optconform", "check", *targets, *spell(self._options, "", *names)]
        return " ".join(map(shlex.quote, [*words, "-k", f"test_{plan.check.name}[{plan.id}]"]))


def _plan_of(item: Any) -> Plan | None:
    plan = getattr(getattr(item, "callspec", None), "params", {}).get("case")
    return plan if isinstance(plan, Plan) else None


@contextlib.contextmanager
def _watchdog(seconds: float | None) -> Iterator[None]:
    """End the process if one call takes `seconds`. Nothing gentler interrupts native code."""
    if not seconds:
        yield
        return
    wound = -math.inf

    def wind(_: str = "") -> None:
        nonlocal wound
        # Each winding starts a thread, which would take longer than most steps do.
        if time.monotonic() - wound > _SLACK * seconds:
            wound = time.monotonic()
            faulthandler.dump_traceback_later((1 + _SLACK) * seconds, exit=True, file=nowhere)

    with open(os.devnull, "w") as nowhere:
        wind()
        OBSERVERS.append(wind)
        try:
            yield
        finally:
            OBSERVERS.remove(wind)
            faulthandler.cancel_dump_traceback_later()


def _keep_output_short() -> None:
    """Keep trimming pytest's capture files, or an optimizer that prints for ever fills the disk."""
    while True:
        time.sleep(0.2)
        _drop_long_output()


def _drop_long_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            if type(stream).__module__ == "_pytest.capture" and stream.tell() > _MOST_OUTPUT:
                stream.seek(0)
                stream.truncate()


@contextlib.contextmanager
def _exit_raises() -> Iterator[None]:
    """Make `os._exit` raise. Without workers, it could end pytest itself as a success."""
    own, really_exit = os.getpid(), os._exit

    def exit(code: int) -> None:
        if os.getpid() != own:
            really_exit(code)
        raise SystemExit(f"os._exit({code})")

    with mock.patch.object(os, "_exit", exit):
        yield
