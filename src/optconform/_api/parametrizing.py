"""`optconform.parametrize_with_checks`."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import pytest

from optconform.analysis.errors import TargetError
from optconform.analysis.results import NO_RULE, CaseResult, LeftOut
from optconform.harness.case import Case
from optconform.plugin import transport
from optconform.plugin.endings import conclude
from optconform.plugin.summary import Run
from optconform.ports.targets import Selection, load, name_apart, name_of
from optconform.reference import Rule
from optconform.report.text import indented

from .checking import all_cases, judged
from .visiting import listed, visiting


class Item:
    """One case of the suite, as a test receives it."""

    def __init__(self, case: Case, position: int, run: Run) -> None:
        self._case, self._position, self._run = case, position, run
        self._result: CaseResult | None = None

    def run(self) -> None:
        """Fail or skip the test, unless the case passes."""
        __tracebackhide__ = True
        self._result = judged(self._case, self._position, f"pytest -k '{self}'")
        conclude(self._result, self._run.strict, f"seed {self._run.seed}")

    def packed(self) -> str | None:
        return transport.packed((self._run, self._result)) if self._result else None

    def __repr__(self) -> str:
        return f"{self._case.check.name}-{self._case.id}"


class _Unjudged:
    """An optimizer that cannot be judged fails one test, and leaves the others to run.

    Where a pattern has matched another algorithm, that test is skipped.
    """

    def __init__(self, name: str, why: str, fails: bool = True) -> None:
        self._name, self._why, self._fails = name, indented(why), fails

    def run(self) -> None:
        if self._fails:
            pytest.fail(self._why, pytrace=False)
        pytest.skip(self._why)

    @classmethod
    def of(cls, member: LeftOut) -> _Unjudged:
        why = ": ".join(filter(None, [member.name, member.result, member.reason]))
        return cls(member.name, why, fails=member.result != NO_RULE)

    def packed(self) -> None:
        return None

    def __repr__(self) -> str:
        return f"not_judged-{self._name}"


def parametrize_with_checks(
    optimizers: Sequence[Any],
    rule: str | type[Rule] | None = None,
    *,
    arguments: Mapping[str, Any] | None = None,
    variants: Mapping[str, Any] | None = None,
    unsupported: Mapping[str, str] | None = None,
    strict: bool = False,
    seed: int = 0,
) -> pytest.MarkDecorator:
    """Give a test the argument `case`, once for each case of these optimizers. Call `case.run()`.

    The optimizers and the options are as for `check`.
    """
    selection = Selection(rule, arguments or {}, variants or {}, unsupported or {})
    ports = []
    unjudged: list[_Unjudged] = []
    with visiting():
        for optimizer in listed(optimizers):
            try:
                found, left_out = load([optimizer], selection)
                unjudged += map(_Unjudged.of, left_out or ())
                if not found:
                    raise TargetError(f"no member of {optimizer} can be judged")
                ports += found
            except TargetError as error:
                unjudged.append(_Unjudged(name_of(optimizer), str(error)))
        name_apart(ports)
        cases = all_cases(ports, seed)
    if not cases and not unjudged:
        raise TargetError("parametrize_with_checks was given no optimizer")
    run = Run(tuple(port.name for port in ports), len(cases), seed, strict)
    checks = [Item(case, position, run) for position, case in enumerate(cases)]
    return pytest.mark.parametrize("case", [*unjudged, *checks], ids=repr)
