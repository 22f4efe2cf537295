"""The side of a pytest run that loads the ports and runs their cases."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import platform
import shlex
from typing import Any, Generator, Iterator

import pytest

from optconform.conformance.harness import options
from optconform.conformance.harness.case import Case
from optconform.conformance.harness.constructor import Constructor
from optconform.conformance.harness.identification import variants_for
from optconform.conformance.harness.judge import Result, findings_so_far, judge
from optconform.conformance.harness.matrix import Check, require_known_words
from optconform.conformance.harness.outcomes import TargetError
from optconform.conformance.harness.registry import version_of
from optconform.conformance.harness.targets import Selection, load_ports
from optconform.conformance.report.terminal import printable
from optconform.reference.fields import variants_of

# Beyond the timeout of a case, for importing a framework.
_SECONDS_TO_IMPORT = 30
_RESULT = pytest.StashKey[Result]()


class Runner:
    def __init__(self, config: pytest.Config) -> None:
        self._options = option = config.option
        self._abandoned = getattr(config, "workerinput", {}).get("optconform_abandoned", [])
        self._positions: dict[Case, int] = {}
        self._error = None
        selection = Selection.of(option)
        try:
            with _watchdog(option.impl_timeout and option.impl_timeout + _SECONDS_TO_IMPORT):
                self._ports = load_ports(option.impl or ["fused"], selection)
            for port in self._ports:
                require_known_words(port)
        except TargetError as error:
            self._ports, self._error = [], printable(str(error))
        # A framework is millions of objects, which every full collection would walk again.
        gc.freeze()

    def parametrize(self, metafunc: pytest.Metafunc, check: Check) -> None:
        cases = [
            case for port in self._ports for case in check.cases(port, self._options.impl_seed)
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
        # Plain checks first, so that -x stops at the plainest failure.
        items.sort(key=lambda item: [case.check.order for case in [_case_of(item)] if case])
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
        result.update(findings_so_far(variants_for(case.port), case.port.rule))
        outcome = result["outcome"]
        if outcome == "passed":
            return True
        if outcome == "skipped":
            pytest.skip(printable(result["reason"]))
        if outcome == "known_failure":
            pytest.xfail(printable(result["reason"]))
        keys = ("headline", "place", "detail", "raised", "remedy", "traceback")
        lines = [*filter(None, map(result.get, keys)), *result.get("causes", [])[:1]]
        text = printable("\n".join([*lines, f"seed {case.seed}: {self._command(case)}"]))
        if outcome == "hazard" and not self._options.impl_strict:
            pytest.skip(f"hazard: {text}")
        pytest.fail(text, pytrace=False)

    def _judge(self, case: Case) -> Result:
        if (
            case.port.name in self._abandoned
            or f"{case.port.name} {case.check.name}" in self._abandoned
        ):
            return {"outcome": "skipped", "reason": "abandoned: the port kept crashing or hanging"}
        with _watchdog(self._options.impl_timeout):
            result = judge(case, with_script=bool(self._options.impl_script))
        if self._options.impl_require_gpu and result.get("reason", "").startswith("no hardware"):
            return {
                "outcome": "failed",
                "headline": "a GPU is required",
                "detail": result["reason"],
            }
        return result

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        case = _case_of(item)
        # The setup report describes the case, in case its process dies before the next one.
        if case and call.when != "teardown":
            result = item.stash.get(_RESULT, {})
            report.optconform = _encodable({**self._describe(case), **result})

    def _describe(self, case: Case) -> dict[str, Any]:
        port, build = case.port, case.port.implementation.build
        versions = {name: version_of(name) for name in ("numpy", *port.api.packages)}
        return {
            "id": case.id,
            "check": case.check.name,
            "axes": case.axes,
            "order": [*case.check.order, self._positions[case]],
            "reproduce": self._command(case),
            "port": {
                "name": port.name,
                "order": self._ports.index(port),
                "target": port.target,
                "rule": port.rule_name,
                "api": port.api.name,
                "arguments": str(build) if isinstance(build, Constructor) else None,
                "variant_names": list(variants_of(port.rule)),
                "versions": {
                    "python": platform.python_version(),
                    **{name: version for name, version in versions.items() if version},
                },
            },
        }

    def _command(self, case: Case) -> str:
        names = ("rule", "arg", "variant", "unsupported", "strict", "seed", "require-gpu")
        words = ["optconform", "check", case.port.target, *options.spell(self._options, "", *names)]
        return " ".join(map(shlex.quote, [*words, "-k", f"test_{case.check.name}[{case.id}]"]))


def _case_of(item: Any) -> Case | None:
    case = getattr(getattr(item, "callspec", None), "params", {}).get("case")
    return case if isinstance(case, Case) else None


def _encodable(data: Any) -> Any:
    """xdist cannot send a lone surrogate, which a port's exception may hold."""
    if isinstance(data, dict):
        return {key: _encodable(value) for key, value in data.items()}
    return data.encode("utf-8", "backslashreplace").decode() if isinstance(data, str) else data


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
